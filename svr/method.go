package svr

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

var (
	// ErrDeadlock means that the server is waiting, perhaps through others, for the caller.
	ErrDeadlock = errs.Deadlock

	// ErrUnhandled means that the process has no handler for the method, or one
	// with other types.
	ErrUnhandled = errs.Unhandled
)

// A Method is one typed operation. Its name labels metrics and identifies it
// across OS processes. Names that begin with "$" are the library's.
type Method[Req, Resp any] call.Opaque

// NewMethod returns the Method with the given name and types.
func NewMethod[Req, Resp any](name string) *Method[Req, Resp] {
	_, reqBuf := any((*Req)(nil)).(*xtc.Buf)
	_, respBuf := any((*Resp)(nil)).(*xtc.Buf)
	m := new(Method[Req, Resp])
	c := m.core()
	c.Label, c.ReqBuf, c.RespBuf = name, call.IsBuf(reqBuf), call.IsBuf(respBuf)
	return m
}

func (m *Method[Req, Resp]) core() *call.Method {
	return (*call.Opaque)(m).Method()
}

// Name returns the method's name.
func (m *Method[Req, Resp]) Name() string { return m.core().Label }

// CallError is the type of every error from a call. It unwraps to Err: the handler's
// error, a [*proc.ExitError] if the server died, or that of the context.
type CallError struct {
	_      struct{}
	To     proc.PID // zero if the address did not resolve
	Method string

	// If Started is false the handler did not run and never will, and the caller
	// still owns the request.
	Started bool

	Err error
}

func (e *CallError) Error() string {
	return fmt.Sprintf("svr: call %q to %v: %v", e.Method, e.To, e.Err)
}

// Unwrap returns Err.
func (e *CallError) Unwrap() error { return e.Err }

// Call sends req and waits for the answer, and first for mailbox room if need be.
// The only timeout is ctx's. A Req or Resp that is an [xtc.Buf] is moved.
func (m *Method[Req, Resp]) Call(ctx context.Context, to proc.Addr, req Req) (resp Resp, err error) {
	p, bare := ctx.(*proc.Proc)
	var server *core.Proc
	var calls *call.Server
	var tried bool
	if pid, ok := to.(proc.PID); ok && bare {
		if server, calls, tried = call.Quick((*core.Proc)(p), core.PID(pid)); tried {
			if resp, done, err := m.inline(ctx, true, (*core.Proc)(p), server, calls, &req); done {
				return resp, err
			}
		}
	}
	a := attempt{ctx: ctx, to: to}
	if calls != nil { // all that aim would do
		a.self, a.server, a.tries = (*core.Proc)(p), server, 1
	} else {
		a.self = core.From(ctx)
		if err := a.aim(); err != nil {
			return resp, a.fail(m.core(), false, err)
		}
		calls = call.ServerOf(a.server)
	}
	if o := a.server.Loop().Observer(); o != nil {
		if t := m.core().Time(a.server.Loop(), o); t != nil {
			defer t.End()
		}
	}
	if calls.Inline && !tried {
		if resp, done, err := m.inline(ctx, bare, a.self, a.server, calls, &req); done {
			return resp, err
		}
	}
	c := m.prepare(&a, &req)
	var errand core.Errand
	if bare && m.plain(calls) {
		errand = c
	}
	for ; ; errand = nil {
		c.Aim(a.server, false)
		w := core.WaiterOf(ctx, a.self, a.server.Loop())
		missed := false
		if err = call.Begin(&w, &c.Call, c, errand, a.size); err != nil {
			missed = errors.Is(err, xtc.ErrNoProc) && core.ErrOf(ctx, a.self) == nil
		}
		for err == nil && !c.Answered() {
			if wake := w.Direct(); wake != nil {
				wake.Wait()
			} else if ended := w.Park(m.Name()); ended != nil && c.Leave() {
				err = ended
			}
		}
		w.Close()
		if err == nil {
			if resp, err = c.Resp, c.Result(); err == nil {
				c.Recycle()
				return resp, nil
			}
			missed = c.Dropped()
		}
		if missed {
			err = a.aim()
		}
		if err != nil {
			return resp, a.fail(c.Method, c.Started(), err)
		}
	}
}

// Cast sends req, waiting for mailbox room, and wants no answer. The handler's
// context has ctx's values but not its end, and its error is logged.
func (m *Method[Req, Resp]) Cast(ctx context.Context, to proc.Addr, req Req) error {
	a := attempt{ctx: ctx, self: core.From(ctx), to: to}
	if err := a.post(m.prepare(&a, &req), true); err != nil {
		return a.fail(m.core(), false, err)
	}
	return nil
}

func (m *Method[Req, Resp]) prepare(a *attempt, req *Req) *call.Of[Req, Resp] {
	c := call.New[Req, Resp](a.ctx, a.self, m.core())
	c.Req = *req
	if b := c.Buf(); b != nil {
		a.size = len(b.Bytes())
		a.lent, *b = *b, b.Move()
	}
	return c
}
