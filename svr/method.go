package svr

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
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
	m.core().Init(name, call.IsBuf(reqBuf), call.IsBuf(respBuf))
	return m
}

func (m *Method[Req, Resp]) core() *call.Method {
	return (*call.Opaque)(m).Method()
}

// Idempotent returns a method like m whose requests are safe to handle twice. If the link
// breaks under one that was sent to a cluster's name or entity, it is sent again, where any
// other gives [xtc.ErrNodeDown].
func (m *Method[Req, Resp]) Idempotent() *Method[Req, Resp] {
	repeatable := NewMethod[Req, Resp](m.Name())
	repeatable.core().Idempotent = true
	return repeatable
}

// Name returns the method's name.
func (m *Method[Req, Resp]) Name() string { return m.core().Label }

// CallError is the type of every error from a call. It unwraps to Err: the handler's
// error, a [*proc.ExitError] if the server died, or that of the context.
//
// What it wraps is the callee's. So a process that returns it has failed, even if it matches
// [xtc.ErrShutdown] or [proc.ErrDone].
type CallError struct {
	_        struct{}
	boundary          //nolint:unused // package exits looks for its method
	To       proc.PID // zero if the address did not resolve, or is a cluster's and led to another node
	Method   string
	addr     string // in place of To, in the text

	// If Started is false the handler did not run and never will, and the caller
	// still owns the request.
	Started bool

	Err error
}

type boundary = exits.Boundary //nolint:unused // as above

func (e *CallError) Error() string {
	return fmt.Sprintf("svr: call %q to %s: %v", e.Method, cmp.Or(e.addr, e.To.String()), e.Err)
}

// Unwrap returns Err.
func (e *CallError) Unwrap() error { return e.Err }

// Call sends req and waits for the answer. The only timeout is ctx's. A Req or Resp that is
// an [xtc.Buf] is moved.
func (m *Method[Req, Resp]) Call(ctx context.Context, to proc.Addr, req Req) (resp Resp, err error) {
	self, target := core.From(ctx), targetOf(to)
	if target.Proc.IsInline() {
		if c, resp, err := m.callInline(ctx, self, target.Proc, &req); err != nil {
			return resp, inlineError(ctx, c, err)
		} else if c != nil {
			return resp, nil
		}
	}
	c := call.New[Req, Resp](ctx, self, m.core(), target.Addr, false)
	c.Req = req
	s := call.Sending{Call: &c.Call, Sync: true}
	lent := s.Load(c, c.Buf())
	if err = target.Send(ctx, self, &s); err == nil && !c.Answered() {
		err = c.Await(ctx, self)
	}
	if err == nil {
		resp, c.Resp = c.Resp, resp // the handler may keep c, as its context
		if err = c.Result(); err == nil {
			s.Timing.End(&c.Call, nil)
			return resp, nil
		}
	}
	s.Timing.End(&c.Call, err)
	return resp, failed(&s, lent, err)
}

// Cast sends req, waiting for mailbox room, and wants no answer. The handler's context has
// ctx's values but not its end, and its error is logged.
//
// If the server exits before it gets that far, the cast goes, in order, to whoever the
// address leads to next. If there is nobody, it is logged and counted in [xtc.Stats].
func (m *Method[Req, Resp]) Cast(ctx context.Context, to proc.Addr, req Req) error {
	self, target := core.From(ctx), targetOf(to)
	c := call.New[Req, Resp](ctx, self, m.core(), target.Addr, true)
	c.Req = req
	if k, ok := target.Addr.(call.Keeper); ok {
		return keep(ctx, k, c)
	}
	s := call.Sending{Call: &c.Call}
	lent := s.Load(c, c.Buf())
	if err := target.Send(ctx, self, &s); err != nil {
		return failed(&s, lent, err)
	}
	return nil
}

// keep has k store a cast. Whatever k calls to that end is none of the sender's business.
func keep(ctx context.Context, k call.Keeper, cast call.Request) error {
	err := k.Keep(ctx, cast)
	if err == nil {
		return nil
	}
	if inner, ok := errors.AsType[*CallError](err); ok {
		return callError(cast.Header(), procOf(inner.To), inner.Started, inner.Err)
	}
	return callError(cast.Header(), nil, false, err)
}

func targetOf(to proc.Addr) call.Target {
	switch to := to.(type) {
	case proc.PID:
		return call.Target{Proc: procOf(to)}
	case *Pool:
		return call.Target{Addr: (*inTurn)(to)}
	}
	return call.Target{Addr: to}
}

func procOf(pid proc.PID) *core.Proc { return core.PID(pid).Proc() }
func pidOf(p *core.Proc) proc.PID    { return proc.PID(p.PID()) }

// failed makes the error of a call that is over. If it never started, the caller's handle on
// its request is valid again.
func failed(s *call.Sending, lent buf.Buf, err error) error {
	c := s.Call
	started := c.Started()
	if !started {
		lent.Restore()
	}
	return callError(c, cmp.Or(c.To(), s.To), started, err)
}

func callError(c *call.Call, to *core.Proc, started bool, err error) *CallError {
	e := &CallError{To: pidOf(to), Method: c.Method.Label, Started: started, Err: err}
	switch addr := c.Addr.(type) {
	case call.Router:
		if e.addr = addr.String(); to == addr.Gateway() {
			e.To = proc.PID{}
		}
	case call.Keeper:
		e.addr = addr.String()
	}
	return e
}
