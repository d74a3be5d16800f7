package call

import (
	"context"
	"fmt"
	"reflect"

	"github.com/goxtc/goxtc/internal/core"
)

// This file has what package durable needs of calls and routes.

// A Keeper is an Addr that stores a cast, where others give it to a mailbox.
type Keeper interface {
	fmt.Stringer
	Keep(ctx context.Context, cast Request) error
}

// A Gate is the Server of a process that was started with Options.Gated. Whatever is sent to
// a Target under a context of that process first waits in PassGate.
type Gate interface {
	PassGate(ctx context.Context) error
}

func passGate(ctx context.Context, self *core.Proc) error { return self.Server().(Gate).PassGate(ctx) }

// A Handler is a route's function, for a server that package svr does not run.
type Handler interface {
	Types() (req, resp reflect.Type)
	// Open is the function Open, after which r's Slots have the Handler's types.
	Open(r Request, m *Method) error
	// Invoke takes the state, and pointers to the request and the response.
	Invoke(ctx context.Context, state, req, resp any) error
}

// HandlerOf takes an svr.Route apart. The Handler is nil unless the route is from svr.Handle.
// Package svr sets it.
var HandlerOf func(route any) (*Method, Handler)
