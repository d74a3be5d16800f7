package call

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A handlerContext is a Call as its handler sees it. It comes from the server and
// has the caller's values. It ends when the caller leaves, the call is answered or
// the server stops; that of a cast, only when the server stops.
type handlerContext Call

// Context returns the context for c's handler.
func (c *Call) Context() context.Context { return (*handlerContext)(c) }

// An ending is the real context behind a handlerContext. Most calls never need one.
type ending struct {
	context.Context
	cancel context.CancelCauseFunc
	unhook func() bool
}

// finish ends e for whichever reason holds.
func (e *ending) finish(c *Call) {
	e.unhook()
	switch {
	case c.Ctx.Err() != nil:
		<-e.Done() // the caller's own end is on its way, with the right error
	case c.To.Stopped():
		e.cancel(context.Cause(c.To.StopContext()))
	default:
		e.cancel(nil)
	}
}

func (h *handlerContext) ended() bool {
	return h.State.Load()&core.Resolved != 0 || h.To.Stopped() || !(*Call)(h).Cast() && h.Ctx.Err() != nil
}

func (h *handlerContext) real() context.Context {
	c := (*Call)(h)
	if c.Cast() {
		return c.To.StopContext()
	}
	e := c.end.Load()
	if e == nil {
		server := c.To.StopContext()
		ctx, cancel := context.WithCancelCause(c.Ctx)
		e = &ending{ctx, cancel, context.AfterFunc(server, func() { cancel(context.Cause(server)) })}
		if !c.end.CompareAndSwap(nil, e) {
			e.unhook()
			cancel(nil)
			e = c.end.Load()
		}
	}
	if h.ended() {
		e.finish(c)
	}
	return e.Context
}

func (h *handlerContext) Deadline() (time.Time, bool) {
	if (*Call)(h).Cast() {
		return time.Time{}, false
	}
	return h.Ctx.Deadline()
}

func (h *handlerContext) Done() <-chan struct{} { return h.real().Done() }

func (h *handlerContext) Err() error {
	if !h.ended() {
		return nil
	}
	return h.real().Err()
}

func (h *handlerContext) Value(key any) any {
	if _, ok := key.(core.ProcKey); ok {
		return h.To
	}
	// Package context finds the cause, and the parent to join, through Value.
	if (*Call)(h).Cast() || h.end.Load() != nil || h.ended() {
		if v := h.real().Value(key); v != nil {
			return v
		}
	}
	return h.Ctx.Value(key)
}

// PokesOnEnd is core.Poking's. A caller that runs the handler itself cannot leave.
func (h *handlerContext) PokesOnEnd() bool { return !(*Call)(h).is(inline) }
