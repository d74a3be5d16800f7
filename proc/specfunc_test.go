package proc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/goxtc/goxtc/proc"
)

func ExampleSpecFunc() {
	starts := 0
	numbered := proc.SpecFunc(func(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
		starts++
		n := starts
		return proc.Func(func(*proc.Proc) error { fmt.Println("start", n); return nil }).Start(ctx, opts...)
	})
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		for range 2 {
			pid, err := numbered.Start(p)
			if err != nil {
				return err
			}
			if err := pid.Wait(p); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// start 1
	// start 2
}
