package svr

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/proc"
)

// An Interceptor runs around a server's handlers, for tracing or authorisation. It
// calls next, on the same goroutine and with ctx or a context made from it, or else
// refuses the call by returning an error. What it returns takes the place of the
// handler's error. Around a deferred handler, next returns when the handler does.
type Interceptor func(ctx context.Context, in Invocation, next func(context.Context) error) error

// An Invocation describes a call or cast to an [Interceptor].
type Invocation struct {
	_      struct{}
	Method string
	From   proc.PID // zero if the caller is not a process
	Cast   bool
	Req    any // lent: the handler owns it, and if that does not run, a Buf is released
}

// intercept runs handler inside the server's interceptors.
func intercept[S, Req any](s *server[S], c *call.Call, req *Req, handler func(context.Context) error) error {
	chain := s.interceptors()
	if len(chain) == 0 {
		return handler(c)
	}
	in := Invocation{Method: c.Method.Label, From: pidOf(c.From), Cast: c.IsCast, Req: *req}
	ran := false
	var step func(ctx context.Context, i int) error
	step = func(ctx context.Context, i int) error {
		if i == len(chain) {
			ran = true
			return handler(ctx)
		}
		return chain[i](ctx, in, func(ctx context.Context) error { return step(ctx, i+1) })
	}
	err := step(c, 0)
	if !ran {
		call.Release(c.Method.ReqBuf, req)
		if err == nil {
			return ErrUnhandled // a zero response would pass for an answer
		}
	}
	return err
}

// intercepted is apart from the plain path, whose values must stay on the stack.
func intercepted[S, Req, Resp any](s *server[S], c *call.Call, req Req, f func(S, context.Context, Req) (Resp, error)) (resp Resp, err error) {
	err = intercept(s, c, &req, func(ctx context.Context) (err error) {
		resp, err = f(s.state, ctx, req)
		return err
	})
	return resp, err
}
