package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/exits"
)

// HandleDeferred routes m to f, which answers through the [Reply], now or later.
// If f returns an error and has not answered, that is the answer; a panic or
// [Stop] ends the server. Its ctx is the Reply's Context.
func HandleDeferred[S, Req, Resp any](m *Method[Req, Resp], f func(S, context.Context, Req, Reply[Resp]) error) Route[S] {
	if f == nil {
		return Route[S]{}
	}
	return Route[S]{method: m.core(), handler: deferring[S, Req, Resp](f)}
}

// A deferring handler answers through a Reply.
type deferring[S, Req, Resp any] func(S, context.Context, Req, Reply[Resp]) error

func (f deferring[S, Req, Resp]) Serve(s *server[S], m *call.Method, r call.Request) error {
	req, reply, ok := begin[Req, Resp](m, r)
	if !ok {
		return nil
	}
	c := reply.Call()
	s.calls.Begin(c)
	err := intercept(s, c, &req, func(ctx context.Context) error { return f(s.state, ctx, req, Reply[Resp](reply)) })
	s.touch()
	if err != nil && !exits.IsStop(err) {
		err = finish(reply, new(Resp), err)
	}
	s.calls.End(c, true)
	return err
}

// A Reply answers one call, once, from any goroutine. Those still open when the
// server exits fail their callers.
type Reply[T any] call.Reply[T]

// Send answers the call with v and err. A v that is an [xtc.Buf] is moved. If the
// call has been answered or its caller has left, the error matches [xtc.ErrClosed]
// and the sender keeps v. The answer to a cast is accepted and discarded.
func (r Reply[T]) Send(v T, err error) error {
	refused := call.Reply[T](r).Send(&v, err)
	if refused == nil {
		call.Reply[T](r).Call().To().Unpark() // it may be waiting under the context that has just ended
	}
	return refused
}

// Context returns the call's context, as [Handle] describes it. Its end means that
// there is no more need to work on the answer.
func (r Reply[T]) Context() context.Context { return call.Reply[T](r).Call() }
