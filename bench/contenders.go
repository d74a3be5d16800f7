package main

import (
	"context"
	"errors"
	"log/slog"

	"github.com/asynkron/protoactor-go/actor"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// onLoop makes an entry of f, which runs as the root process of a new loop.
func onLoop(f func(p *proc.Proc, r *round) error, opts ...xtc.Option) func(*round) error {
	return func(r *round) error {
		return proc.Run(context.Background(), func(p *proc.Proc) error {
			if r.attach != nil {
				r.attach(p.Loop())
			}
			return f(p, r)
		}, opts...)
	}
}

// onActors makes an entry of f, which gets a new protoactor system.
func onActors(f func(root *actor.RootContext, r *round) error) func(*round) error {
	return func(r *round) error {
		system := actor.NewActorSystem(actor.WithLoggerFactory(func(*actor.ActorSystem) *slog.Logger {
			return slog.New(slog.DiscardHandler)
		}))
		defer system.Shutdown()
		return f(system.Root, r)
	}
}

// startAll fills pids with processes started from spec.
func startAll(p *proc.Proc, pids []proc.PID, spec proc.Spec) (err error) {
	for i := range pids {
		if pids[i], err = spec.Start(p); err != nil {
			return err
		}
	}
	return nil
}

// startAndWake starts h and sends it an empty message.
func startAndWake(p *proc.Proc, h proc.Handler) error {
	pid, err := h.Start(p)
	if err != nil {
		return err
	}
	return p.Send(pid, nil)
}

// sendAll sends data to each of pids.
func sendAll(p *proc.Proc, pids []proc.PID, data []byte) error {
	for _, pid := range pids {
		if err := p.Send(pid, data); err != nil {
			return err
		}
	}
	return nil
}

// finish ends a Handler normally, once it has put its outcome on done.
func finish(done chan<- error, outcome error) error {
	done <- outcome
	return proc.ErrDone
}

// await collects n outcomes and stops the clock at ops operations. It gives up
// when ctx ends, which for a root process means that a linked one has failed.
func (r *round) await(ctx context.Context, done <-chan error, n, ops int) error {
	var errs []error
	for range n {
		select {
		case err := <-done:
			if err != nil {
				errs = append(errs, err)
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	r.stop(ops)
	return errors.Join(errs...)
}
