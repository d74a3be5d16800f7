package core

import (
	"context"

	"github.com/goxtc/goxtc/internal/ctxwatch"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
)

// ProcKey is the context key under which a process gives its *Proc.
type ProcKey struct{}

// From returns the process that ctx comes from, or nil.
func From(ctx context.Context) *Proc {
	p, _ := ctx.Value(ProcKey{}).(*Proc)
	return p
}

// A cancelable is a real cancellable context, made only when someone needs one.
// Delegating to it is what makes context.Cause work, and derived contexts cheap.
type cancelable struct {
	context.Context
	cancel context.CancelCauseFunc
}

func (c *cancelable) end(cause error) {
	if c != nil {
		c.cancel(cause)
	}
}

func newCancelable(ended bool, cause error) *cancelable {
	ctx, cancel := context.WithCancelCause(context.Background())
	if ended {
		cancel(cause)
	}
	return &cancelable{ctx, cancel}
}

// StopContext returns a context that ends when p is stopped or exits.
func (p *Proc) StopContext() context.Context {
	x := p.needExtras()
	if x.stop.Load() == nil {
		p.lock()
		x.stop.CompareAndSwap(nil, newCancelable(p.is(ctxCanceled), x.stopCause()))
		p.unlock()
	}
	return x.stop.Load().Context
}

func (p *Proc) killContext() context.Context {
	x := p.needExtras()
	if x.kill.Load() == nil {
		p.lock()
		x.kill.CompareAndSwap(nil, newCancelable(p.is(killed), errs.Killed))
		p.unlock()
	}
	return x.kill.Load().Context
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

// cancel ends p's context. The lock is held, and checkWatches must follow its release.
func (p *Proc) cancel(x *extras) {
	if watches := x.watches.Load(); watches != nil {
		watches.Suspend()
	}
	p.flags.Or(ctxCanceled)
	x.stop.Load().end(x.stopCause())
}

// Watches returns the watchers of contexts that come from p. They are all checked when p is
// stopped or killed, or exits.
func (p *Proc) Watches() *ctxwatch.Set {
	x := p.needExtras()
	if x.watches.Load() == nil {
		x.watches.CompareAndSwap(nil, new(ctxwatch.Set))
	}
	return x.watches.Load()
}

func (x *extras) checkWatches() {
	if watches := x.watches.Load(); watches != nil {
		watches.CheckAll()
	}
}

// Stopped reports whether p's context has ended.
func (p *Proc) Stopped() bool { return p.is(ctxCanceled) }

// Err is context.Context's.
func (p *Proc) Err() error {
	if !p.is(ctxCanceled) {
		return nil
	}
	<-p.StopContext().Done() // which is closed a moment after the flag is set
	return context.Canceled
}

// Value is context.Context's. Package context asks it for the real context only after Done
// or Err, which have then made that.
func (p *Proc) Value(key any) any {
	if _, ok := key.(ProcKey); ok {
		return p
	}
	if x := p.extras.Load(); x != nil {
		if stop := x.stop.Load(); stop != nil {
			return stop.Value(key)
		}
	}
	return nil
}

// Err returns why a wait under ctx must end, or nil: the end of ctx, or the Kill
// of the process that it comes from.
func Err(ctx context.Context) error { return ErrOf(ctx, From(ctx)) }

// ErrOf is Err for a caller that knows From(ctx).
func ErrOf(ctx context.Context, self *Proc) error {
	if err := ctx.Err(); err != nil {
		return exits.Interrupted(context.Cause(ctx), err)
	}
	if self != nil && self.is(killed) {
		return exits.Interrupted(errs.Killed, context.Canceled)
	}
	return nil
}

func (p *Proc) stopErr() error {
	x := p.lock()
	defer p.unlock()
	return exits.Interrupted(x.stopCause(), context.Canceled)
}

// OnEnd is context.AfterFunc for the condition of Err. f may be called twice.
func OnEnd(ctx context.Context, f func()) (stop func() bool) {
	self := From(ctx)
	if self == nil {
		return context.AfterFunc(ctx, f)
	}
	stopEnd := context.AfterFunc(ctx, self.loop.SimGo(f))
	if self.IsContext(ctx) {
		return stopEnd
	}
	stopKill := context.AfterFunc(self.killContext(), self.loop.SimGo(f))
	return func() bool {
		a, b := stopEnd(), stopKill()
		return a && b
	}
}

// Context returns p as users know it.
func (p *Proc) Context() context.Context { return Public.Context(p) }

// IsContext reports whether ctx is p and no more.
func (p *Proc) IsContext(ctx context.Context) bool { return ctx == p.Context() }
