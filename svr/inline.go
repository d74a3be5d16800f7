package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// An inliner is a server whose Def is Inline.
type inliner interface {
	// invoker returns the invoker for m, if it has one.
	invoker(m *call.Method) any
}

// An invoker runs a Handle route on a server. Its type leaves out the server's
// state, which a caller does not know.
type invoker[Req, Resp any] func(s inliner, f *call.Frame, from *core.Proc, req Req) (Resp, error)

// claim takes hold of the server for one call of m, if it is inline and idle.
func (m *Method[Req, Resp]) claim(server *core.Proc) (inliner, invoker[Req, Resp]) {
	calls := call.ServerOf(server)
	if calls == nil || calls.Inline == nil {
		return nil, nil
	}
	s := calls.Inline.(inliner)
	if invoke, ok := s.invoker(m.core()).(invoker[Req, Resp]); ok && server.Claim() {
		return s, invoke
	}
	return nil, nil
}

// runInline makes a call to a claimed server as a plain function call.
func (m *Method[Req, Resp]) runInline(ctx context.Context, self, server *core.Proc, s inliner, invoke invoker[Req, Resp], req *Req) (resp Resp, err error) {
	f := call.NewInline(ctx, m.core(), server)
	var exit error
	returned := false
	server.EnterInline()
	defer func() {
		if !returned {
			exit = server.Panicked(recover())
		}
		f.EndInline()
		server.LeaveInline(self, exit)
		pid := proc.PID(server.PID())
		if exit != nil && exit != proc.ErrDone { //nolint:errorlint // AsExit's own
			call.Release(f.Method.RespBuf, &resp)
			var none Resp
			resp, err = none, &proc.ExitError{PID: pid, Reason: exit}
		}
		if err != nil {
			err = &CallError{To: pid, Method: m.Name(), Started: true, Err: err}
		}
	}()
	resp, err = invoke(s, f, self, *req)
	call.Move(f.Method.RespBuf, &resp)
	if reason, stop := call.AsExit(err); stop {
		exit, err = reason, nil
	}
	returned = true
	return resp, err
}
