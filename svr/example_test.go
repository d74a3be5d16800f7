package svr_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

type Counter struct{ n int }

func (c *Counter) Add(_ context.Context, d int) (int, error) {
	c.n += d
	return c.n, nil
}

var add = svr.NewMethod[int, int]("counter.add")

var counterDef = svr.Def[*Counter]{
	Init:   func(*proc.Proc) (*Counter, error) { return new(Counter), nil },
	Routes: []svr.Route[*Counter]{svr.Handle(add, (*Counter).Add)},
}

func Example() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		counter, err := counterDef.Start(p)
		if err != nil {
			return err
		}
		if err := add.Cast(p, counter, 2); err != nil {
			return err
		}
		n, err := add.Call(p, counter, 5)
		fmt.Println(n)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: 7
}

func run(root proc.Func) {
	if err := proc.Run(context.Background(), root); err != nil {
		log.Fatal(err)
	}
}

// A barrier answers its callers when the second has come.
func ExampleHandleDeferred() {
	type barrier struct{ waiting []svr.Reply[int] }
	meet := svr.NewMethod[struct{}, int]("barrier.meet")
	arrive := func(b *barrier, _ context.Context, _ struct{}, r svr.Reply[int]) error {
		if b.waiting = append(b.waiting, r); len(b.waiting) == 2 {
			for i, r := range b.waiting {
				_ = r.Send(i, nil) // fails only if that caller has left
			}
			b.waiting = nil
		}
		return nil
	}
	run(func(p *proc.Proc) error {
		pid, err := svr.Def[*barrier]{
			Init:   func(*proc.Proc) (*barrier, error) { return new(barrier), nil },
			Routes: []svr.Route[*barrier]{svr.HandleDeferred(meet, arrive)},
		}.Start(p)
		if err != nil {
			return err
		}
		first := meet.Go(p, pid, struct{}{})
		fmt.Println(meet.Call(p, pid, struct{}{}))
		fmt.Println(first.Wait(p))
		return nil
	})
	// Output:
	// 1 <nil>
	// 0 <nil>
}

func ExampleInterceptor() {
	type adminKey struct{}
	errDenied := errors.New("denied")
	def := counterDef
	def.Interceptors = []svr.Interceptor{
		func(ctx context.Context, _ svr.Invocation, next func(context.Context) error) error {
			if ctx.Value(adminKey{}) == nil {
				return errDenied
			}
			return next(ctx)
		},
	}
	run(func(p *proc.Proc) error {
		counter, err := def.Start(p)
		if err != nil {
			return err
		}
		_, err = add.Call(p, counter, 1)
		fmt.Println(errors.Is(err, errDenied))
		fmt.Println(add.Call(context.WithValue(p, adminKey{}, true), counter, 1))
		return nil
	})
	// Output:
	// true
	// 1 <nil>
}

func ExamplePool() {
	run(func(p *proc.Proc) error {
		var members []proc.Addr
		for range 2 {
			pid, err := counterDef.Start(p)
			if err != nil {
				return err
			}
			members = append(members, pid)
		}
		pool := svr.NewPool(members...)
		for range 4 {
			n, err := add.Call(p, pool, 1)
			if err != nil {
				return err
			}
			fmt.Print(n, " ")
		}
		return svr.Inspect(p, pool.Key("any key"), func(c *Counter) { fmt.Println(c.n) })
	})
	// Output: 1 1 2 2 2
}
