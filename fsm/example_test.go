package fsm_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

var pass = svr.NewMethod[string, int]("gate.pass")

// A gate lets one caller pass, and makes the next wait until it has opened again.
var gate = fsm.Def[string, int]{
	Init: func(*fsm.Machine[string, int]) (string, int, error) { return "open", 0, nil },
	Handle: func(m *fsm.Machine[string, int], ev fsm.Event) error {
		switch {
		case ev.Kind == fsm.StateTimeout:
			m.Goto("open")
		case m.State() == "shut":
			m.Postpone()
		default:
			if who, reply, ok := fsm.Match(ev, pass); ok {
				fmt.Println(who, "passes")
				m.Data++
				m.Goto("shut")
				m.SetStateTimeout(10 * time.Millisecond)
				_ = reply.Send(m.Data, nil) // fails only if the caller has left
			}
		}
		return nil
	},
}

func Example() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		pid, err := gate.Start(p)
		if err != nil {
			return err
		}
		if err := pass.Cast(p, pid, "first"); err != nil {
			return err
		}
		n, err := pass.Call(p, pid, "second")
		fmt.Println(n)
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// first passes
	// second passes
	// 2
}
