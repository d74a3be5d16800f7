package svr

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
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
type Method[Req, Resp any] call.Method

// NewMethod returns the Method with the given name and types.
func NewMethod[Req, Resp any](name string) *Method[Req, Resp] {
	return (*Method[Req, Resp])(call.NewMethod(name))
}

// Name returns the method's name.
func (m *Method[Req, Resp]) Name() string { return (*call.Method)(m).Name() }

// Every error from a call is a *CallError that unwraps to Err: the handler's error,
// a [*proc.ExitError] if the server died, or that of the context.
type CallError struct { //nolint:revive // the first sentence matters more than its form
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
func (m *Method[Req, Resp]) Call(ctx context.Context, to proc.Addr, req Req) (Resp, error) {
	c, a := m.prepare(ctx, to, req)
	for {
		if err := a.aim(&c.Call, false); err != nil {
			return c.Resp, a.fail(&c.Call, err)
		}
		err := call.Do(c)
		switch {
		case err == nil:
			return c.Resp, nil
		case a.missed(&c.Call, err):
		case c.Answered():
			return c.Resp, a.fail(&c.Call, err)
		default:
			var none Resp
			return none, a.fail(&c.Call, err)
		}
	}
}

// Cast sends req, waiting for mailbox room, and wants no answer. The handler's
// context has ctx's values but not its end, and its error is logged.
func (m *Method[Req, Resp]) Cast(ctx context.Context, to proc.Addr, req Req) error {
	c, a := m.prepare(ctx, to, req)
	if err := a.post(c, true); err != nil {
		return a.fail(&c.Call, err)
	}
	return nil
}

func (m *Method[Req, Resp]) prepare(ctx context.Context, to proc.Addr, req Req) (*call.Of[Req, Resp], attempt) {
	c := &call.Of[Req, Resp]{Req: req}
	c.Method, c.From, c.Ctx = (*call.Method)(m), core.From(ctx), ctx
	a := attempt{ctx: ctx, to: to}
	if b := c.Buf(); b != nil {
		a.lent, *b = *b, b.Move()
	}
	return c, a
}

// An attempt is the caller's side of a call, across the servers that it tries.
type attempt struct {
	ctx  context.Context
	to   proc.Addr
	last *core.Proc
	lent buf.Buf // the caller's handle on the request, restored if it never starts
}

// aim points c at the server that the address gives now.
func (a *attempt) aim(c *call.Call, cast bool) error {
	if err := core.ErrOf(a.ctx, c.From); err != nil {
		return err
	}
	for {
		pid, ok := a.to.(proc.PID)
		if !ok && a.to != nil {
			var err error
			if pid, err = a.to.Resolve(a.ctx); err != nil {
				if a.last != nil && errors.Is(err, xtc.ErrNoProc) {
					return a.exited()
				}
				return err
			}
		}
		server := core.PID(pid).Proc()
		if server == a.last {
			return a.exited()
		}
		a.last = server
		err := call.Target(server)
		if err == nil {
			c.Aim(server, cast)
			return nil
		}
		if !errors.Is(err, xtc.ErrNoProc) {
			return err
		}
	}
}

func (a *attempt) pid() proc.PID { return proc.PID(a.last.PID()) }

func (a *attempt) exited() error { return &proc.ExitError{PID: a.pid(), Reason: a.last.Fate()} }

// missed reports whether err means only that the server went before c started.
func (a *attempt) missed(c *call.Call, err error) bool {
	return c.Dropped() || err == xtc.ErrNoProc && !c.Answered() && !c.Left() //nolint:errorlint // the mailbox's own
}

// post queues r at the first server that takes it.
func (a *attempt) post(r call.Request, cast bool) error {
	for {
		if err := a.aim(r.Header(), cast); err != nil {
			return err
		}
		if err := call.Post(a.ctx, r); err != xtc.ErrNoProc { //nolint:errorlint // the mailbox's own
			return err
		}
	}
}

// fail makes the error of a call that is over.
func (a *attempt) fail(c *call.Call, err error) error {
	started := c.Started()
	if !started {
		a.lent.Restore()
	}
	return &CallError{To: a.pid(), Method: c.Method.Name(), Started: started, Err: err}
}
