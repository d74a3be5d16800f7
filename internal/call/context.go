package call

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A Frame is a call as its handler sees it: a context that comes from the server
// and has the caller's values. It ends when the caller leaves, the call is answered
// or the server stops; that of a cast, only when the server stops.
type Frame struct {
	core.Edge
	Method *Method
	Ctx    context.Context // the caller's
	end    atomic.Pointer[ending]
}

// An ending is the real context behind a Frame. Most calls never need one.
type ending struct {
	context.Context
	cancel context.CancelCauseFunc
	unhook func() bool
}

func (f *Frame) is(bits uint32) bool { return f.State.Load()&bits != 0 }

// Cast reports whether nobody wants an answer.
func (f *Frame) Cast() bool { return f.is(cast) }

// finish ends the real context, if there is one, for whichever reason holds.
func (f *Frame) finish() {
	e := f.end.Load()
	if e == nil {
		return
	}
	e.unhook()
	switch {
	case f.Ctx.Err() != nil:
		<-e.Done() // the caller's own end is on its way, with the right error
	case f.To.Stopped():
		e.cancel(context.Cause(f.To.StopContext()))
	default:
		e.cancel(nil)
	}
}

func (f *Frame) ended() bool {
	return f.is(core.Resolved) || f.To.Stopped() || !f.Cast() && f.Ctx.Err() != nil
}

func (f *Frame) real() context.Context {
	if f.Cast() {
		return f.To.StopContext()
	}
	if f.end.Load() == nil {
		server := f.To.StopContext()
		ctx, cancel := context.WithCancelCause(f.Ctx)
		e := &ending{ctx, cancel, context.AfterFunc(server, func() { cancel(context.Cause(server)) })}
		if !f.end.CompareAndSwap(nil, e) {
			e.unhook()
			cancel(nil)
		}
	}
	if f.ended() {
		f.finish()
	}
	return f.end.Load().Context
}

// Deadline is context.Context's.
func (f *Frame) Deadline() (time.Time, bool) {
	if f.Cast() {
		return time.Time{}, false
	}
	return f.Ctx.Deadline()
}

// Done is context.Context's.
func (f *Frame) Done() <-chan struct{} { return f.real().Done() }

// Err is context.Context's.
func (f *Frame) Err() error {
	if !f.ended() {
		return nil
	}
	return f.real().Err()
}

// Value is context.Context's.
func (f *Frame) Value(key any) any {
	if _, ok := key.(core.ProcKey); ok {
		return f.To
	}
	// Package context finds the cause, and the parent to join, through Value.
	if f.Cast() || f.end.Load() != nil || f.ended() {
		if v := f.real().Value(key); v != nil {
			return v
		}
	}
	return f.Ctx.Value(key)
}

// PokesOnEnd is core.Poking's. An inline call, which is never marked as started,
// has no waiting caller to notice the end of its own context.
func (f *Frame) PokesOnEnd() bool { return f.is(started) }
