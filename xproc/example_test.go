package xproc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
)

var greet = svr.NewMethod[string, string]("greet")

// main, or TestMain, begins with xproc.Main(greeter).
var greeter = xproc.NewEntry("greeter", func(greeting string) proc.Spec {
	return svr.Def[string]{
		Init: func(*proc.Proc) (string, error) { return greeting, nil },
		Routes: []svr.Route[string]{
			svr.Handle(greet, func(greeting string, _ context.Context, name string) (string, error) {
				if name == "" {
					os.Exit(3) // as a library might
				}
				return greeting + ", " + name, nil
			}),
		},
	}
})

func Example() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		child, err := greeter.Spec("hello", xproc.Config{}).Start(p)
		if err != nil {
			return err
		}
		fmt.Println(greet.Call(p, child, "parent"))

		_, err = greet.Call(p, child, "")
		if died, ok := errors.AsType[*proc.ExitError](err); ok {
			if exit, ok := errors.AsType[*xproc.ExitError](died.Reason); ok {
				fmt.Println("exit status", exit.Code)
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// hello, parent <nil>
	// exit status 3
}

func ExamplePort() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		upper, err := xproc.Port{
			Command: func() *exec.Cmd { return exec.Command("python3", "testdata/upper.py") },
		}.Start(p, proc.WithLink())
		if err != nil {
			return err
		}
		answer, err := xproc.Exchange.Call(p, upper, xtc.Clone([]byte("hello")))
		if err != nil {
			return err
		}
		defer answer.Release()
		fmt.Printf("%s\n", answer.Bytes())
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
}
