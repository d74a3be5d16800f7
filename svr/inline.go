package svr

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
)

// Any call to an Inline server can run on its caller's goroutine as mail: see
// core.Proc.Request. For a plain handler the mail is over half of the cost, so here the
// caller calls it with its own values.

// contextBatch is how many contexts an Inline server allocates together.
const contextBatch = 16

// errExiting says that the answer will come from the server's exit.
var errExiting = errors.New("exiting")

// An inlineServer is the core.Server of an Inline server, whatever its state.
type inlineServer struct {
	anyServer
	calls *call.Calls
	spare []call.Call

	// A *typedRoute for each method that has been called so, by name and for the latest. An
	// assertion to that costs a fraction of one to typedHandler.
	routes map[string]any
	latest any
}

type anyServer interface {
	call.Server
	core.Resource
	plainHandler(m *call.Method) any
}

// A typedHandler is a returning handler whatever its state.
type typedHandler[Req, Resp any] interface {
	call(s anyServer, c *call.Call, req Req) (Resp, error)
}

type typedRoute[Req, Resp any] struct {
	method  *call.Method
	handler typedHandler[Req, Resp]
}

// inlineRoute returns the route of m on s, or nil if the call must go as mail.
func (m *Method[Req, Resp]) inlineRoute(s *inlineServer) *typedRoute[Req, Resp] {
	r, ok := s.routes[m.Name()].(*typedRoute[Req, Resp])
	if !ok {
		h, ok := s.plainHandler(m.core()).(typedHandler[Req, Resp])
		if !ok {
			return nil
		}
		if r = (&typedRoute[Req, Resp]{handler: h}); s.routes == nil {
			s.routes = map[string]any{}
		}
		s.routes[m.Name()] = r
	}
	r.method, s.latest = m.core(), r
	return r
}

// Release is core.Resource's.
func (s *inlineServer) Release(p *core.Proc) {
	s.anyServer.Release(p)
	s.spare, s.routes, s.latest = nil, nil, nil
}

// plainHandler returns the handler of m, or nil if more than that must run.
func (s *server[S]) plainHandler(m *call.Method) any {
	if r := s.route(m); r != nil && len(s.interceptors()) == 0 && !m.ReqBuf && !m.RespBuf {
		return r.handler
	}
	return nil
}

func (f returning[S, Req, Resp]) call(srv anyServer, c *call.Call, req Req) (Resp, error) {
	s := srv.(*server[S])
	resp, err := f(s.state, c, req)
	s.touch()
	return resp, err
}

// newCall returns a context for a handler, which may keep it. Those of a batch keep each
// other alive, so that is only for callers whose contexts are bare of values.
func (s *inlineServer) newCall(bare bool) *call.Call {
	if !bare {
		return new(call.Call)
	}
	if len(s.spare) == 0 {
		s.spare = make([]call.Call, contextBatch)
	}
	c := &s.spare[0]
	s.spare = s.spare[1:]
	return c
}

// callInline makes a call to p, an Inline server. If it returns no Call it has done nothing.
func (m *Method[Req, Resp]) callInline(ctx context.Context, self, p *core.Proc, req *Req) (c *call.Call, resp Resp, err error) {
	bare := self == nil && ctx == context.Background() || self != nil && self.IsContext(ctx)
	if self != nil && self.Stopped() || !bare && core.ErrOf(ctx, self) != nil {
		return nil, resp, nil //nolint:nilerr // the usual way reports it
	}
	if !p.Claim() {
		return nil, resp, nil
	}
	turn := p.BeginInline(self)
	s := p.Server().(*inlineServer)
	route, ok := s.latest.(*typedRoute[Req, Resp])
	if !ok || route.method != m.core() {
		route = m.inlineRoute(s)
	}
	if route == nil || p.Stopped() {
		turn.End(nil)
		return nil, resp, nil
	}
	var exit error
	returned := false
	defer func() {
		if !returned {
			exit, err = p.Panicked(recover()), errExiting
		}
		turn.End(exit)
	}()
	c = s.newCall(bare)
	s.calls.BeginInline(ctx, c, self, p, m.core())
	resp, err = route.handler.call(s.anyServer, c, *req)
	if returned = true; err != nil && exits.IsStop(err) {
		if exit, err = err, nil; exits.Reason(exit) != nil {
			return c, *new(Resp), errExiting
		}
	}
	s.calls.EndInline(c)
	return c, resp, err
}

// inlineError returns the error of a call from callInline that has failed.
func inlineError(ctx context.Context, c *call.Call, err error) error {
	if errors.Is(err, errExiting) {
		if err = c.Await(ctx, c.From); err == nil {
			err = c.Result()
		}
	}
	return &CallError{To: pidOf(c.To()), Method: c.Method.Label, Started: true, Err: err}
}
