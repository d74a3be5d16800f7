package proc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"log/slog"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func Example() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		greeter, err := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			return p.SendValue(m.From, "hello, "+string(m.Bytes()))
		}).Start(p)
		if err != nil {
			return err
		}
		if err := p.Send(greeter, []byte("world")); err != nil {
			return err
		}
		greeting, err := proc.RecvAs[string](p, time.Minute)
		fmt.Println(greeting)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello, world
}

func ExampleInit() {
	adder := proc.Init(func(p *proc.Proc) (proc.Body, error) {
		sum := 0
		p.AtExit(func(reason error) { fmt.Println(sum, reason) })
		return proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
			sum += m.Value.(int)
			return nil
		}), nil
	})
	fmt.Println(proc.Run(context.Background(), func(p *proc.Proc) error {
		if _, err := adder.Start(p, proc.WithName("adder"), proc.WithMailboxCap(8)); err != nil {
			return err
		}
		for n := range 101 {
			if err := proc.SendWait(p, proc.Named(p.Loop(), "adder"), proc.Msg{Value: n}); err != nil {
				return err
			}
		}
		return nil // the shutdown lets the adder drain its mailbox
	}))
	// Output:
	// 5050 xtc: shutdown
	// <nil>
}

func ExampleProc_SendOwned() {
	_ = proc.Run(context.Background(), func(p *proc.Proc) error {
		b := xtc.Alloc(1 << 20)
		defer b.Release() // does nothing once b has moved
		first := &b.Bytes()[0]
		if err := p.SendOwned(p.Self(), b); err != nil {
			return err
		}
		m, err := p.Recv()
		if err != nil {
			return err
		}
		defer m.Release()
		fmt.Println("same memory:", first == &m.Bytes()[0])
		return nil
	})
	// Output: same memory: true
}

func ExampleProc_RecvMatch() {
	_ = proc.Run(context.Background(), func(p *proc.Proc) error {
		for _, text := range []string{"routine", "!urgent"} {
			if err := p.Send(p.Self(), []byte(text)); err != nil {
				return err
			}
		}
		m, err := p.RecvMatch(p, func(m proc.Msg) bool { return m.Bytes()[0] == '!' })
		defer m.Release()
		fmt.Printf("%s\n", m.Bytes())
		return err
	})
	// Output: !urgent
}

func ExampleProc_StartMonitor() {
	_ = proc.Run(context.Background(), func(p *proc.Proc) error {
		if _, _, err := p.StartMonitor(proc.Func(func(*proc.Proc) error { panic("out of cheese") })); err != nil {
			return err
		}
		down, err := proc.RecvAs[proc.Down](p, xtc.Forever)
		if crash, ok := errors.AsType[*proc.PanicError](down.Reason); ok {
			fmt.Println("crashed:", crash.Value)
		}
		return err
	}, xtc.WithLogger(slog.New(slog.DiscardHandler)))
	// Output: crashed: out of cheese
}

func ExampleProc_TrapExits() {
	_ = proc.Run(context.Background(), func(p *proc.Proc) error {
		p.TrapExits(true)
		child, err := proc.Spawn(p, func(p *proc.Proc) error { return p.Sleep(time.Hour) }, proc.WithLink())
		if err != nil {
			return err
		}
		child.Stop(nil)
		exit, err := proc.RecvAs[proc.Exit](p, xtc.Forever)
		fmt.Println(exit.PID == child, exit.Reason)
		return err
	})
	// Output: true xtc: shutdown
}

func ExampleProc_Every() {
	_ = proc.Run(context.Background(), func(p *proc.Proc) error {
		defer p.Every(time.Millisecond, "tick").Stop()
		for range 2 {
			m, err := p.Recv()
			if err != nil {
				return err
			}
			fmt.Println(m.Value)
		}
		return nil
	})
	// Output:
	// tick
	// tick
}
