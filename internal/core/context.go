package core

import (
	"context"

	"github.com/goxtc/goxtc/internal/errs"
)

// ProcKey is the context key under which a process gives its *Proc.
type ProcKey struct{}

// From returns the process that ctx comes from, or nil.
func From(ctx context.Context) *Proc {
	p, _ := ctx.Value(ProcKey{}).(*Proc)
	return p
}

// A signal is a real cancellable context, made only when someone needs one.
// Delegating to it is what makes context.Cause work, and derived contexts cheap.
type signal struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (s *signal) fire(cause error) {
	if s != nil {
		s.cancel(cause)
	}
}

func newSignal(fired bool, cause error) *signal {
	ctx, cancel := context.WithCancelCause(context.Background())
	if fired {
		cancel(cause)
	}
	return &signal{ctx, cancel}
}

// StopContext returns a context that ends when p is stopped or exits.
func (p *Proc) StopContext() context.Context {
	x := p.lock()
	defer p.unlock()
	if x.stop == nil {
		x.stop = newSignal(p.is(stopped), x.stopCause())
	}
	return x.stop.Context
}

func (p *Proc) killContext() context.Context {
	x := p.lock()
	defer p.unlock()
	if x.kill == nil {
		x.kill = newSignal(p.is(killed), errs.Killed)
	}
	return x.kill.Context
}

// stopCause is the cause of a context that a stop or an exit has ended.
func (x *extras) stopCause() error {
	switch {
	case x.cause != nil:
		return x.cause
	case x.reason != nil:
		return x.reason
	}
	return errs.NoProc
}

// Stopped reports whether p's context has ended.
func (p *Proc) Stopped() bool { return p.is(stopped) }

// Err is context.Context's.
func (p *Proc) Err() error {
	if !p.is(stopped) {
		return nil
	}
	p.box.Lock() // the flag and the Done channel change together under it
	defer p.box.Unlock()
	return context.Canceled
}

// Value is context.Context's.
func (p *Proc) Value(key any) any {
	if _, ok := key.(ProcKey); ok {
		return p
	}
	if p.extras.Load() == nil && !p.is(stopped) {
		return nil
	}
	return p.StopContext().Value(key)
}

// Err returns why a wait under ctx must end, or nil: the end of ctx, or the Kill
// of the process that it comes from.
func Err(ctx context.Context) error { return ErrOf(ctx, From(ctx)) }

// ErrOf is Err for a caller that knows From(ctx).
func ErrOf(ctx context.Context, self *Proc) error {
	if err := ctx.Err(); err != nil {
		return interrupt(context.Cause(ctx), err)
	}
	if self != nil && self.is(killed) {
		return interrupt(errs.Killed, context.Canceled)
	}
	return nil
}

func (p *Proc) stopErr() error {
	x := p.lock()
	defer p.unlock()
	return interrupt(x.stopCause(), context.Canceled)
}

//nolint:errorlint // identity is meant: a cause that only wraps err says more than err does
func interrupt(cause, err error) error {
	timedOut := err == context.DeadlineExceeded
	if timedOut {
		err = errs.Timeout
	}
	if cause == nil || cause == context.Canceled || timedOut && cause == context.DeadlineExceeded {
		return err
	}
	return &interruption{cause, err}
}

// An interruption matches both the cause of a context's end and its Err.
type interruption struct{ cause, err error }

func (e *interruption) Error() string   { return e.cause.Error() }
func (e *interruption) Unwrap() []error { return []error{e.cause, e.err} }

// OnEnd is context.AfterFunc for the condition of Err. f may be called twice.
func OnEnd(ctx context.Context, f func()) (stop func() bool) {
	self := From(ctx)
	if self == nil {
		return context.AfterFunc(ctx, f)
	}
	stopEnd := context.AfterFunc(ctx, self.loop.Fork(f))
	if self.isContext(ctx) {
		return stopEnd
	}
	stopKill := context.AfterFunc(self.killContext(), self.loop.Fork(f))
	return func() bool {
		a, b := stopEnd(), stopKill()
		return a && b
	}
}

// Context returns p as users know it.
func (p *Proc) Context() context.Context { return p.loop.vocab.Context(p) }

func (p *Proc) isContext(ctx context.Context) bool { return ctx == p.Context() }
