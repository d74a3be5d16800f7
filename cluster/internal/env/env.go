// Package env lets package clustertest give a node a store and a network of its own.
package env

import (
	"context"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/node"
)

// A Network is one node's listener and dialler.
type Network interface {
	Addr() string // as peers dial it
	Accept(ctx context.Context) (node.Conn, error)
	Dial(ctx context.Context, addr string) (node.Conn, error)
	Close() error
}

// An Env replaces all that a node has outside its program.
type Env struct {
	Store   store.Store
	Network Network

	// Echo, if set, returns a connection that reads what is written to it. Requests for the
	// node's own holders then cross that.
	Echo func() node.Conn
}

type key struct{}

// With returns a context under which cluster.Join uses e.
func With(ctx context.Context, e *Env) context.Context { return context.WithValue(ctx, key{}, e) }

// From returns the Env of ctx, or nil.
func From(ctx context.Context) *Env {
	e, _ := ctx.Value(key{}).(*Env)
	return e
}
