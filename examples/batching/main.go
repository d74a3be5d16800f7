// Batching generates tokens for several prompts at once on a pretend accelerator. A
// short prompt that comes late finishes before a long one that came early. The device
// then crashes, and its supervisor brings it back under the same name.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/goxtc/goxtc/batch"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const stepTime = 10 * time.Millisecond

type prompt struct {
	name         string
	want, tokens int
}

// step makes one token for each prompt, in the time that one prompt alone would take.
func step(ctx context.Context, jobs []*batch.Job[*prompt]) error {
	if err := batch.Call(ctx, func() error { time.Sleep(stepTime); return nil }); err != nil {
		return err
	}
	for _, j := range jobs {
		if j.Req.name == "poison" {
			panic("device fault")
		}
		if j.Req.tokens++; j.Req.tokens == j.Req.want {
			j.Finish(nil)
		}
	}
	return nil
}

var model = batch.Def[*prompt]{
	Capacity:  64,
	MaxActive: 4,
	MaxCost:   1024, // tokens that the device can hold
	Init: func(*proc.Proc) (batch.Driver[*prompt], error) {
		return batch.Driver[*prompt]{Step: step}, nil
	},
}

// generate submits the prompts three steps apart, and reports each as it completes.
func generate(p *proc.Proc, out io.Writer, prompts ...*prompt) error {
	gpu := proc.Named(p.Loop(), "gpu")
	for _, req := range prompts {
		ticket, err := batch.Submit(p, gpu, req, int64(req.want))
		if err != nil {
			return err
		}
		ticket.Then(p, func(err error) error { return p.SendValue(p.Self(), describe(req, err)) })
		if err := p.Sleep(3 * stepTime); err != nil {
			return err
		}
	}
	for range prompts {
		line, err := proc.RecvAs[string](p, time.Minute)
		if err != nil {
			return err
		}
		fmt.Fprintln(out, line)
	}
	return nil
}

func describe(req *prompt, err error) string {
	switch {
	case errors.Is(err, batch.ErrInUse):
		return req.name + ": failed, and the device may still hold its memory"
	case err != nil:
		return fmt.Sprintf("%s: %v", req.name, err)
	}
	return fmt.Sprintf("%s: %d tokens", req.name, req.tokens)
}

func run(ctx context.Context, out io.Writer) error {
	return proc.Run(ctx, func(p *proc.Proc) error {
		if _, err := (sup.Tree{Children: []sup.Child{{Name: "gpu", Spec: model}}}).Start(p); err != nil {
			return err
		}
		return errors.Join(
			generate(p, out, &prompt{name: "early and long", want: 50}, &prompt{name: "late and short", want: 2}),
			generate(p, out, &prompt{name: "poison", want: 1}),
			generate(p, out, &prompt{name: "after the restart", want: 3}),
		)
	}, xtc.WithLogger(slog.New(slog.DiscardHandler))) // the crash is meant
}

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}
