package svr_test

import (
	"context"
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
