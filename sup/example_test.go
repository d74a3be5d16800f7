package sup_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var (
	divide = svr.NewMethod[int, int]("divide")

	// divider starts from 100, and panics on a division by zero.
	divider = svr.Def[*int]{
		Init: func(*proc.Proc) (*int, error) { return new(100), nil },
		Routes: []svr.Route[*int]{svr.Handle(divide, func(n *int, _ context.Context, by int) (int, error) {
			*n /= by
			return *n, nil
		})},
	}
)

func ExampleTree() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		tree := sup.Tree{Children: []sup.Child{{Name: "divider", Spec: divider}}}
		if _, err := tree.Start(p); err != nil {
			return err
		}
		for _, by := range []int{2, 0, 4} {
			n, err := divide.Call(p, proc.Named(p.Loop(), "divider"), by)
			fmt.Println(n, err == nil)
		}
		return nil
	}, xtc.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 50 true
	// 0 false
	// 25 true
}

func ExampleRun() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	client := proc.Func(func(p *proc.Proc) error {
		fmt.Println(divide.Call(p, proc.Named(p.Loop(), "divider"), 5))
		stop() // as a signal would
		return p.Sleep(xtc.Forever)
	})
	err := sup.Run(ctx, sup.Tree{
		Strategy:   sup.RestForOne,
		MinBackoff: 100 * time.Millisecond,
		Children: []sup.Child{
			{Name: "divider", Spec: divider},
			{ID: "client", Spec: client, Shutdown: time.Second},
		},
	})
	fmt.Println(err)
	// Output:
	// 20 <nil>
	// <nil>
}

func ExampleOnDemand() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		tree, err := sup.Tree{}.Start(p)
		if err != nil {
			return err
		}
		for _, name := range []string{"a", "b", "a"} {
			fmt.Println(divide.Call(p, sup.OnDemand(tree, name, divider), 2))
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 50 <nil>
	// 50 <nil>
	// 25 <nil>
}
