package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// A Route ties a method to its handler on a server with state S.
type Route[S any] struct {
	method *call.Method
	invoke any // an invoker, if the handler answers by returning
	serve  func(s *server[S], r call.Request) error
}

// Handle routes m to f.
//
// A handler's ctx comes from the server ([proc.From]), has the caller's values and
// deadline, and ends when the caller leaves, the call is answered or the server
// stops. Its error goes to the caller and the server lives on; a panic or
// [Stop] ends it.
func Handle[S, Req, Resp any](m *Method[Req, Resp], f func(S, context.Context, Req) (Resp, error)) Route[S] {
	if f == nil {
		return Route[S]{}
	}
	invoke := func(in call.Plain, frame *call.Frame, from *core.Proc, req Req) (resp Resp, err error) {
		s := in.(*server[S])
		if len(s.def.Interceptors) == 0 {
			resp, err = f(s.state, frame, req)
		} else {
			resp, err = intercepted(s, frame, from, req, f)
		}
		s.touch()
		return resp, err
	}
	return Route[S]{m.core(), invoker[Req, Resp](invoke), func(s *server[S], r call.Request) error {
		req, reply := m.begin(r)
		if req == nil {
			return nil
		}
		c := reply.Call()
		resp, err := invoke(s, c.Frame, c.From, *req)
		return conclude(reply, &resp, err)
	}}
}

// begin starts r, or returns nil if it has other types or its caller has left.
func (m *Method[Req, Resp]) begin(r call.Request) (*Req, call.Reply[Resp]) {
	req, reply, err := call.Open[Req, Resp](r, m.core())
	if err != nil {
		call.Reject(r, err)
	}
	if err != nil || !reply.Call().Start() {
		return nil, reply
	}
	return req, reply
}

// conclude answers with what a handler returned, and returns the turn's result.
func conclude[Resp any](r call.Reply[Resp], resp *Resp, err error) (exit error) {
	if reason, stop := call.AsExit(err); stop {
		if exit, err = reason, nil; exit != proc.ErrDone { //nolint:errorlint // AsExit's own
			call.Release(r.Call().Method.RespBuf, resp)
			return exit // the caller learns of it from the exit
		}
	} else if c := r.Call(); err != nil && c.Cast() {
		c.To.Log().Warn("cast failed", "method", c.Method.Label, "reason", err)
	}
	if r.Send(resp, err) != nil {
		call.Release(r.Call().Method.RespBuf, resp)
	}
	return exit
}

// Stop returns the error with which a handler ends its server. With a nil reason
// the exit is normal and the caller gets the handler's response. With any other the
// caller gets a [*proc.ExitError], as after a panic.
func Stop(reason error) error { return &call.Exit{Reason: reason} }
