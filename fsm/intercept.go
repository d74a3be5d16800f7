package fsm

import (
	"cmp"
	"context"
	"reflect"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// intercept gives the current request to Handle inside the interceptors, and returns the
// error, if any, to end the process with.
func (m *Machine[S, D]) intercept() error {
	e, chain := &m.current, m.def.Interceptors
	c := e.req.Header()
	in := svr.Invocation{Method: e.Name, From: proc.PID(c.From.PID()), Cast: c.IsCast}
	if _, remote := e.req.(*call.RemoteRequest); !remote {
		req, _ := e.req.Slots()
		in.Req = reflect.ValueOf(req).Elem().Interface()
	}
	var fatal error
	var step func(ctx context.Context, i int) error
	step = func(ctx context.Context, i int) error {
		if i < len(chain) {
			return chain[i](ctx, in, func(ctx context.Context) error { return step(ctx, i+1) })
		}
		m.ctx = ctx
		if fatal = cmp.Or(fatal, m.def.Handle(m, e.Event)); fatal == nil && !m.matched && !m.postponing {
			return svr.ErrUnhandled
		}
		return fatal
	}
	switch err := step(c, 0); {
	case fatal != nil:
		return fatal
	case exits.IsStop(err):
		return err
	case err != nil && (err != svr.ErrUnhandled || m.matched || m.postponing): // else handle refuses it
		m.failRequest(err)
	}
	return nil
}

// failRequest ends the current request with an interceptor's error.
func (m *Machine[S, D]) failRequest(err error) {
	c := m.current.req.Header()
	if !m.matched || m.postponing { // else Handle owns the request
		m.current.release()
	}
	m.matched, m.postponing = true, false
	if c.IsCast {
		m.p.Log().Warn("cast failed", "method", c.Method.Label, "reason", err)
	}
	c.Fail(err)
}
