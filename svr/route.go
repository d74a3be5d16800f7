package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/exits"
)

// A Route ties a method to its handler on a server with state S.
type Route[S any] struct {
	_       [0]func() // a handler cannot be compared
	method  *call.Method
	handler handler[S]
}

// A handler is a user's function. Its type holds all else, so a Route allocates nothing.
type handler[S any] interface {
	Serve(s *server[S], m *call.Method, r call.Request) error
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
	return Route[S]{method: m.core(), handler: returning[S, Req, Resp](f)}
}

// A returning handler answers with its results.
type returning[S, Req, Resp any] func(S, context.Context, Req) (Resp, error)

func (f returning[S, Req, Resp]) Serve(s *server[S], m *call.Method, r call.Request) error {
	req, reply, ok := begin[Req, Resp](m, r)
	if !ok {
		return nil
	}
	var resp Resp
	var err error
	c := reply.Call()
	s.calls.Begin(c)
	if len(s.interceptors()) == 0 {
		resp, err = f(s.state, c, req)
	} else {
		resp, err = intercepted(s, c, req, f)
	}
	s.touch()
	if err == nil && c.IsCast && !bool(m.RespBuf) { // there is nothing to answer
		s.calls.Begin(nil)
		return nil
	}
	exit := finish(reply, &resp, err)
	s.calls.End(c, false)
	return exit
}

// begin starts r and takes its request, unless it has other types or its caller has left.
func begin[Req, Resp any](m *call.Method, r call.Request) (req Req, reply call.Reply[Resp], ok bool) {
	slot, reply, err := call.Open[Req, Resp](r, m)
	if err != nil {
		call.Reject(r, err)
	} else if ok = reply.Call().Start(); ok {
		req, *slot = *slot, req // the handler may keep the call, as its context
	}
	return req, reply, ok
}

// finish answers with what a handler returned, and returns the turn's result.
func finish[Resp any](r call.Reply[Resp], resp *Resp, err error) (exit error) {
	c := r.Call()
	switch {
	case err == nil:
	case exits.IsStop(err) && exits.Reason(err) != nil:
		call.Release(c.Method.RespBuf, resp)
		return err // the caller learns of it from the exit
	case exits.IsStop(err):
		exit, err = err, nil
	case c.IsCast:
		c.To().Log().Warn("cast failed", "method", c.Method.Label, "reason", err)
	}
	if r.Send(resp, err) != nil {
		call.Release(c.Method.RespBuf, resp)
	}
	return exit
}

// Stop returns the error with which a handler ends its server. With a nil reason
// the exit is normal and the caller gets the handler's response. With any other the
// caller gets a [*proc.ExitError], as after a panic.
func Stop(reason error) error { return &exits.Stop{Reason: reason} }
