package proc

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/xtc"
)

// A Spec starts a process, on the loop of the process that ctx comes from or the
// one given by [WithLoop]. The new process takes neither ctx's end nor its values.
//
// A Spec of your own passes opts on to the Start of the process that it returns.
type Spec interface {
	Start(ctx context.Context, opts ...Option) (PID, error)
}

// A SpecFunc is a [Spec] made from a function, which is called for each start. It suits a
// Spec that cannot be built until the loop is known, or that must be new each time.
type SpecFunc func(ctx context.Context, opts ...Option) (PID, error)

// Start calls f, which passes ctx and opts on to the Start of another Spec.
func (f SpecFunc) Start(ctx context.Context, opts ...Option) (PID, error) {
	if f == nil {
		return PID{}, fmt.Errorf("%w: nil SpecFunc", xtc.ErrInvalid)
	}
	return f(ctx, opts...)
}

// Func is a process with its own goroutine. Its result is its exit reason.
type Func func(p *Proc) error

// Handler is a process that the loop calls once per message and that holds no
// stack while idle. An error ends it; [ErrDone] ends it normally. It may block.
type Handler func(p *Proc, m Msg) error

// ErrDone ends a process with a nil reason, when its code returns it.
var ErrDone = errs.Done

// Init is a process with a set-up phase, run anew for each start.
type Init func(p *Proc) (Body, error)

// A Body is a [Func] or a [Handler].
type Body interface{ body() }

func (Func) body()    {}
func (Handler) body() {}

// Start starts f.
func (f Func) Start(ctx context.Context, opts ...Option) (PID, error) {
	return spawn(ctx, funcBody(f), f == nil, opts)
}

// Start starts h, which stays idle until its first message.
func (h Handler) Start(ctx context.Context, opts ...Option) (PID, error) {
	return spawn(ctx, handlerBody(h), h == nil, opts)
}

// Start returns when set-up has succeeded, or has failed and the process has
// fully exited. If ctx ends first, the process is killed. A failed start leaves
// no name, group, timer, Exit or Down behind; its error matches the exit reason
// by [errors.Is].
func (i Init) Start(ctx context.Context, opts ...Option) (PID, error) {
	return spawn(ctx, initBody(i), i == nil, opts)
}

// Spawn is f.Start.
func Spawn(ctx context.Context, f Func, opts ...Option) (PID, error) { return f.Start(ctx, opts...) }

func spawn(ctx context.Context, body core.Body, isNil bool, opts []Option) (PID, error) {
	if isNil {
		return PID{}, fmt.Errorf("%w: nil process function", xtc.ErrInvalid)
	}
	var o core.Options
	if len(opts) > 0 {
		o = core.NewOptions(opts)
	}
	p, err := core.Spawn(ctx, body, &o)
	return pidOf(p), err
}

// runGrace is how long Run's shutdown may take.
const runGrace = 30 * time.Second

// Run makes a loop, runs root, shuts the loop down and returns root's exit reason.
// The end of ctx stops root with [xtc.ErrShutdown], which Run reports as nil.
// The shutdown gets 30 s; if it needs more, the error names the processes at fault.
func Run(ctx context.Context, root Func, opts ...xtc.Option) error {
	l := xtc.NewLoop(opts...)
	pid, err := root.Start(ctx, WithLoop(l))
	if err != nil {
		return errors.Join(err, l.Shutdown(ctx))
	}
	if pid.Wait(ctx) != nil {
		pid.Stop(nil)
	}
	grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), runGrace)
	defer cancel()
	_ = pid.Wait(grace) // root goes first; if it is late, Shutdown says so
	err = l.Shutdown(grace)
	reason := pid.core().ExitReason()
	if exits.ClassOf(reason).Orderly() || ctx.Err() != nil && errors.Is(reason, ctx.Err()) {
		reason = nil
	}
	if err != nil {
		return errors.Join(reason, err)
	}
	return reason
}
