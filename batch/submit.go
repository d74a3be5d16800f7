package batch

import (
	"context"
	"errors"
	"reflect"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Submit lends req to a driver in this program. While admitted, it counts cost
// against [Def.MaxCost]. Any goroutine may submit. The context bounds only the
// wait for a name's new holder: neither its end nor the submitter's exit cancels
// the request.
//
// A refused request has no completion and stays the caller's. The error matches
// [xtc.ErrFull] at Capacity, [xtc.ErrTooLarge] if the cost could never fit,
// [xtc.ErrClosed] after [Drain] or [Close], [xtc.ErrNoProc] if the driver has been
// stopped or has exited, and [xtc.ErrInvalid] if the cost is negative or the process
// is on another node or is not a driver of R.
func Submit[R any](ctx context.Context, to proc.Addr, req R, cost int64) (*Ticket, error) {
	if cost < 0 {
		return nil, errs.Invalidf("negative cost %d", cost)
	}
	var last *core.Proc
	for tries := 0; ; tries++ {
		p, err := resolve(ctx, to)
		if err != nil {
			return nil, err
		}
		if p == last || tries == call.MaxResolves {
			return nil, p.Exited()
		}
		last = p
		if p.Loop().SimEnter("submit", p); isStopping(p) {
			// A name leads to a stopped process for as long as its last step lasts.
			if _, fixed := to.(proc.PID); !fixed && p.Accepting() && !p.Running() {
				if err := p.Wait(ctx); err != nil {
					return nil, err
				}
			}
			continue
		}
		r, ok := p.Server().(*runner[R])
		if !ok && isStopping(p) {
			continue
		}
		if !ok {
			return nil, errs.Invalidf("%v is not a driver of %v", p.PID(), reflect.TypeFor[R]())
		}
		j := &Job[R]{Req: req}
		j.t.g, j.t.job, j.t.cost = &r.group, j, cost
		if err = r.accept(&j.t); err == nil {
			return &j.t, nil
		}
		if !errors.Is(err, xtc.ErrClosed) || !isStopping(p) {
			return nil, err
		}
	}
}

func isStopping(p *core.Proc) bool { return !p.Accepting() || p.Stopped() }

func resolve(ctx context.Context, to proc.Addr) (*core.Proc, error) {
	if to == nil {
		return nil, errs.Invalidf("nil address")
	}
	if err := core.Err(ctx); err != nil {
		return nil, err
	}
	pid, err := to.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	p := core.PID(pid).Proc()
	switch {
	case p == nil:
		return nil, xtc.ErrNoProc
	case p.RemoteState() != nil:
		return nil, errs.Invalidf("batch: %v is on another node, and shares no memory", pid)
	}
	return p, nil
}

// Drain makes a driver refuse new requests, finish the others and exit normally, and
// waits for that. A blocked request holds it up until resumed, finished or canceled.
// If ctx ends first the drain goes on, and [Close] can cut it short.
func Drain(ctx context.Context, to proc.Addr) error { return stopDriver(ctx, to, false) }

// Close is [Drain] that also cancels every request, as [Ticket.Cancel] does.
func Close(ctx context.Context, to proc.Addr) error { return stopDriver(ctx, to, true) }

func stopDriver(ctx context.Context, to proc.Addr, cancel bool) error {
	p, err := resolve(ctx, to)
	if err != nil {
		return err
	}
	p.Loop().SimEnter("close", p)
	r, ok := p.Server().(interface{ shared() *group })
	if !ok && isStopping(p) {
		return p.Wait(ctx)
	}
	if !ok {
		return errs.Invalidf("%v is not a driver", p.PID())
	}
	g := r.shared()
	g.mu.Lock()
	g.closed, g.canceled = true, g.canceled || cancel
	for t := range g.active.All {
		g.wake(t)
	}
	g.mu.Unlock()
	if cancel {
		g.failQueue(ErrCanceled)
	}
	g.wakeDriver()
	return p.Wait(ctx)
}
