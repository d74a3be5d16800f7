// Breaker is a circuit breaker written as a state machine. It shows itself in front
// of a service that is down for a while and then recovers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"time"

	"github.com/goxtc/goxtc/proc"
)

var errDown = errors.New("service is down")

func main() {
	if err := proc.Run(context.Background(), func(p *proc.Proc) error { return demo(p, os.Stdout) }); err != nil {
		log.Fatal(err)
	}
}

func demo(p *proc.Proc, out io.Writer) error {
	breaker, err := Breaker{Failures: 2, Cooldown: 150 * time.Millisecond}.Start(p)
	if err != nil {
		return err
	}
	for i := range 7 {
		result := "ok"
		err := Do(p, breaker, func() error {
			if i < 4 {
				return errDown
			}
			return nil
		})
		switch {
		case errors.Is(err, ErrOpen):
			result = "refused"
		case err != nil:
			result = err.Error()
		}
		fmt.Fprintf(out, "request %d: %s\n", i+1, result)
		if err := p.Sleep(100 * time.Millisecond); err != nil {
			return err
		}
	}
	return nil
}
