package call

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A Call is also its handler's context, which comes from the server and has the caller's
// values. It ends when the caller leaves, the call is answered or the server stops; that of
// a cast, only when the server stops.
//
// In a chain of calls each context is the parent of the next. So each method here asks its
// parent at most once, and not at all once it has ended.

// An ending is the real context behind a Call. Most calls never need one.
type ending struct {
	context.Context
	cancel context.CancelCauseFunc
	unhook func() bool
}

func (c *Call) ending() *ending {
	if cold := c.cold.Load(); cold != nil {
		return cold.end.Load()
	}
	return nil
}

// endContext ends the real context, if there is one, for whichever reason holds.
func (c *Call) endContext() {
	e := c.ending()
	if e == nil {
		return
	}
	e.unhook()
	switch to := c.To(); {
	case c.Ctx.Err() != nil:
		<-e.Done() // the caller's own end is on its way, with the right error
	case to.Stopped():
		e.cancel(context.Cause(to.Context()))
	default:
		e.cancel(nil)
	}
}

func (c *Call) over() bool { return c.is(answered|left) || c.To().Stopped() }

func (c *Call) realContext() context.Context {
	if c.ending() == nil {
		server := c.To().StopContext()
		ctx, cancel := context.WithCancelCause(c.Ctx)
		e := &ending{ctx, cancel, context.AfterFunc(server, c.To().Loop().SimGo(func() { cancel(context.Cause(server)) }))}
		if !c.needCold().end.CompareAndSwap(nil, e) {
			e.unhook()
			cancel(nil)
		}
	}
	e := c.ending()
	if e.Err() == nil && c.over() {
		c.endContext()
	}
	return e.Context
}

// Deadline is context.Context's.
func (c *Call) Deadline() (time.Time, bool) {
	if c.IsCast {
		return time.Time{}, false
	}
	return c.Ctx.Deadline()
}

// Done is context.Context's.
func (c *Call) Done() <-chan struct{} {
	if c.IsCast {
		return c.To().StopContext().Done()
	}
	return c.realContext().Done()
}

// Err is context.Context's.
func (c *Call) Err() error {
	if c.IsCast {
		return c.To().Err()
	}
	if e := c.ending(); e != nil && e.Err() != nil {
		return e.Err()
	}
	if !c.over() && c.Ctx.Err() == nil {
		return nil
	}
	c.realContext()
	c.endContext()
	return c.ending().Err()
}

// Value is context.Context's. Package context finds the cause, and the parent to join,
// through it, but only after Done or Err has made the real context.
func (c *Call) Value(key any) any {
	if _, ok := key.(core.ProcKey); ok {
		return c.To()
	}
	if c.IsCast {
		if v := c.To().Value(key); v != nil {
			return v
		}
	} else if e := c.ending(); e != nil {
		return e.Value(key)
	}
	return c.Ctx.Value(key)
}

// UnparksOnEnd is core.Unparking's: a caller that leaves unparks the server.
func (c *Call) UnparksOnEnd() bool { return true }

// A chain of casts has no end, and each handler may wrap its context before it casts again.
// So a cast keeps the values that were added in the chain's first keptHops wrappings and in
// at least its last keptHops, and all metadata.
const keptHops = 32

// A hop is one such wrapping, as the values of a cast.
type hop struct {
	context.Context // Background, for all but Value
	values          atomic.Pointer[context.Context]
	depth           int
	start           *hop // the one at the depth keptHops, once the chain is that long
}

type hopKey struct{}

func (h *hop) Value(key any) any {
	if _, ok := key.(hopKey); ok {
		return h
	}
	return (*h.values.Load()).Value(key)
}

func (h *hop) previous() *hop {
	previous, _ := (*h.values.Load()).Value(hopKey{}).(*hop)
	return previous
}

// castValues returns what a cast by self under ctx is to keep of that.
func castValues(ctx context.Context, self *core.Proc) context.Context {
	if self == nil { // so ctx comes from no handler
		return ctx
	}
	for c, ok := ctx.(*Call); ok; c, ok = ctx.(*Call) {
		ctx = c.Ctx
	}
	if _, ok := ctx.(*hop); ok {
		return ctx
	}
	if p := core.From(ctx); p == nil || p.IsContext(ctx) {
		return ctx
	}
	return newHop(ctx)
}

// Detached returns what a call by self is to keep of ctx, which never ends. Such calls can
// form a chain with no end, as casts can.
func Detached(ctx context.Context, self *core.Proc) context.Context { return castValues(ctx, self) }

func newHop(ctx context.Context) *hop {
	h := &hop{Context: context.Background(), depth: 1}
	h.values.Store(&ctx)
	if previous := h.previous(); previous != nil {
		h.depth, h.start = previous.depth+1, previous.start
	}
	if h.depth == keptHops {
		h.start = h
	}
	if h.depth > 2*keptHops && h.depth%keptHops == 0 {
		old := h
		for old != nil && old.depth > h.depth-keptHops {
			old = old.previous()
		}
		if old != nil && old != h.start { // a context of the user's may hide the hops before it
			old.values.Store(new(context.WithValue(h.start, MetadataKey{}, MetadataOf(old))))
		}
	}
	return h
}
