// Adder is a child that shares no code with the tests that start it.
package main

import (
	"context"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
)

type settings struct{ Step int }

func main() {
	xproc.Main(xproc.NewEntry("adder", func(s settings) proc.Spec {
		return svr.Def[int]{
			Init: func(*proc.Proc) (int, error) { return s.Step, nil },
			Routes: []svr.Route[int]{
				svr.Handle(svr.NewMethod[int, int]("add"), func(step int, _ context.Context, n int) (int, error) { return n + step, nil }),
			},
		}
	}))
}
