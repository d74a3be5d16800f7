package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/proc"
)

// A Route ties a method to its handler on a server with state S.
type Route[S any] struct {
	method *call.Method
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
	return Route[S]{(*call.Method)(m), func(s *server[S], r call.Request) error {
		c, ok := r.(*call.Of[Req, Resp])
		if !ok {
			call.Reject(r, ErrUnhandled)
			return nil
		}
		if !c.Start() {
			return nil
		}
		resp, err := f(s.state, c.Context(), c.Req)
		return conclude(c.Reply(), resp, err)
	}}
}

// conclude answers with what a handler returned, and returns the turn's result.
func conclude[Resp any](r call.Reply[Resp], resp Resp, err error) error {
	if err == nil {
		r.Return(resp, nil)
		return nil
	}
	reason, stop := call.AsExit(err)
	switch c := r.Call(); {
	case stop && reason == proc.ErrDone: //nolint:errorlint // AsExit's own
		r.Return(resp, nil)
		return reason
	case stop:
		r.Discard(resp)
		return reason // the caller learns of it from the exit
	case c.Cast():
		c.To.Log().Warn("cast failed", "method", c.Method.Name(), "reason", err)
	}
	r.Return(resp, err)
	return nil
}

// Stop returns the error with which a handler ends its server. With a nil reason
// the exit is normal and the caller gets the handler's response. With any other the
// caller gets a [*proc.ExitError], as after a panic.
func Stop(reason error) error { return &call.Exit{Reason: reason} }
