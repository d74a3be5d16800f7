package svr

import (
	"context"
	"reflect"

	"github.com/goxtc/goxtc/internal/call"
)

// Package durable runs routes itself, and reaches their handlers through package call.
func init() {
	call.HandlerOf = func(route any) (*call.Method, call.Handler) {
		return route.(interface {
			parts() (*call.Method, call.Handler)
		}).parts()
	}
}

func (r Route[S]) parts() (*call.Method, call.Handler) {
	h, _ := r.handler.(call.Handler)
	return r.method, h
}

func (returning[S, Req, Resp]) Types() (req, resp reflect.Type) {
	return reflect.TypeFor[Req](), reflect.TypeFor[Resp]()
}

func (returning[S, Req, Resp]) Open(r call.Request, m *call.Method) error {
	_, _, err := call.Open[Req, Resp](r, m)
	return err
}

func (f returning[S, Req, Resp]) Invoke(ctx context.Context, state, req, resp any) (err error) {
	*resp.(*Resp), err = f(state.(S), ctx, *req.(*Req))
	return err
}
