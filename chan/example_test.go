package xchan_test

import (
	"context"
	"fmt"
	"log"

	xchan "github.com/goxtc/goxtc/chan"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func ExampleQueue() {
	q, _ := xchan.NewQueue[string](1)
	fmt.Println(q.TrySend("first"))
	fmt.Println(q.TrySend("second"))
	q.Close()
	fmt.Println(q.Recv(context.Background()))
	_, err := q.Recv(context.Background())
	fmt.Println(err)
	// Output:
	// <nil>
	// xtc: full
	// first <nil>
	// xtc: closed
}

func ExampleQueue_Pump() {
	jobs, _ := xchan.NewQueue[string](64)
	_ = jobs.TrySend("resize")
	_ = jobs.TrySend("upload")
	jobs.Close()

	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		if _, err := jobs.Pump(p.Self(), 8); err != nil {
			return err
		}
		for {
			item, err := proc.RecvAs[xchan.Item[string]](p, xtc.Forever)
			if err != nil {
				return err
			}
			if item.Err != nil {
				return nil // closed and drained
			}
			fmt.Println(item.Value)
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// resize
	// upload
}

func ExampleDemand() {
	rows, _ := xchan.NewDemand[int](16)
	fmt.Println(rows.TrySend(1))
	_ = rows.Grant(1)
	fmt.Println(rows.TrySend(1))
	fmt.Println(rows.TryRecv())
	fmt.Println(rows.TrySend(2))
	// Output:
	// xtc: full
	// <nil>
	// 1 <nil>
	// xtc: full
}

func ExampleOneshot() {
	var answer xchan.Oneshot[int]
	go func() {
		defer answer.Close()
		_ = answer.Send(42)
	}()
	fmt.Println(answer.Recv(context.Background()))
	// Output: 42 <nil>
}

func ExampleWatch() {
	var level xchan.Watch[string]
	_ = level.Send("info")
	_ = level.Send("debug")
	fmt.Println(level.Latest())
	// Output: debug <nil>
}

func ExampleBroadcast() {
	ticks, _ := xchan.NewBroadcast[int](2)
	sub := ticks.Subscribe()
	for i := range 5 {
		_ = ticks.Send(i)
	}
	v, missed, _ := sub.Recv(context.Background())
	fmt.Println("got", v, "after missing", missed)
	// Output: got 3 after missing 3
}
