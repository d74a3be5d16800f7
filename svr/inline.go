package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// An invoker runs a Handle route on a server. Its type leaves out the server's
// state, which a caller does not know.
type invoker[Req, Resp any] func(s call.Plain, f *call.Frame, from *core.Proc, req Req) (Resp, error)

// plain reports whether m's handler on a server answers by returning.
func (m *Method[Req, Resp]) plain(s *call.Server) (ok bool) {
	if s.Plain != nil {
		_, ok = s.Plain.Invoker(m.core()).(invoker[Req, Resp])
	}
	return ok
}

// inline makes a call as a plain function call, unless the server is busy.
func (m *Method[Req, Resp]) inline(ctx context.Context, bare bool, self, server *core.Proc, s *call.Server, req *Req) (resp Resp, done bool, err error) {
	if lent, ok := any(req).(*xtc.Buf); ok {
		lent.Bytes() // a stale handle must panic before the server is claimed
	}
	var c call.Inline
	invoke, ok := c.Begin(ctx, bare, self, server, s, (*call.Opaque)(m)).(invoker[Req, Resp])
	if !ok {
		if c.Frame != nil { // the route has other types
			c.End(nil)
		}
		return resp, false, nil
	}
	defer func() {
		if c.Frame != nil {
			var none Resp
			resp, done, err = none, true, failInline(&c, server.Panicked(recover()), nil)
		}
	}()
	call.Move(m.core().ReqBuf, req)
	resp, err = invoke(c.Plain, c.Frame, self, *req)
	call.Move(m.core().RespBuf, &resp)
	if err == nil {
		c.End(nil)
		return resp, true, nil
	}
	exit, stop := call.AsExit(err)
	switch {
	case !stop:
		return resp, true, failInline(&c, nil, err)
	case exit == proc.ErrDone: //nolint:errorlint // AsExit's own
		c.End(exit)
		return resp, true, nil
	}
	call.Release(m.core().RespBuf, &resp)
	var none Resp
	return none, true, failInline(&c, exit, nil)
}

// failInline ends a call that gives err, or whose server exits.
func failInline(c *call.Inline, exit, err error) error {
	pid, method := proc.PID(c.Frame.To.PID()), c.Frame.Method.Label
	if c.End(exit); exit != nil {
		err = &proc.ExitError{PID: pid, Reason: exit}
	}
	return &CallError{To: pid, Method: method, Started: true, Err: err}
}
