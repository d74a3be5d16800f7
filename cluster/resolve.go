package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// patience is how many leases a Resolve waits for a holder. A hand-over takes one, and
// two if etcd changes its leader meanwhile, since that starts every lease afresh.
const patience = 3

// A finding is a holder that has been resolved. It is forgotten when the holder exits,
// its link breaks or its name changes hands.
type finding struct {
	// A pool of one gives its member only while that takes mail. That shows sooner than
	// the exit, and in time for a call that the holder missed.
	pool    *svr.Pool
	life    *life
	unwatch func()
}

func accepting(pid proc.PID) bool {
	_, err := svr.NewPool(pid).Resolve(context.Background())
	return err == nil
}

// remember and forget are called with the lock held.

func (c *Cluster) remember(lf *life, key string, pid proc.PID) {
	c.forget(key)
	f := &finding{pool: svr.NewPool(pid), life: lf}
	c.found.Store(key, f)
	f.unwatch = c.onExit(pid, func() { c.found.CompareAndDelete(key, f) })
}

func (c *Cluster) forget(key string) {
	if f, ok := c.found.LoadAndDelete(key); ok {
		f.(*finding).unwatch()
	}
}

// notYet marks the error of a search that is worth repeating.
type notYet struct{ error }

// resolve returns the holder of key. If none is known it repeats search, which remembers
// what it finds.
func (c *Cluster) resolve(ctx context.Context, key string, search func(context.Context, *life) (proc.PID, error)) (proc.PID, error) {
	if f, ok := c.found.Load(key); ok && f.(*finding).life == c.life.Load() && c.staying.Err() == nil {
		if pid, err := f.(*finding).pool.Resolve(ctx); err == nil {
			return pid, nil
		}
	}
	waiting, cancel := context.WithTimeout(ctx, patience*max(c.cfg.Lease, c.life.Load().ttl))
	defer cancel()
	last := xtc.ErrTimeout
	for b := (backOff{}); waiting.Err() == nil; {
		lf, err := c.living(waiting)
		if err != nil {
			if c.staying.Err() != nil {
				return proc.PID{}, errLeft
			}
			last = ErrLeaseLost
			break
		}
		before := c.whereabouts(key)
		held, release := within(waiting, lf.holding)
		pid, err := search(held, lf)
		again, ok := errors.AsType[notYet](err)
		if ok && held.Err() == nil {
			last = again.error
			c.pause(held, &b, key, before)
		}
		cut := held.Err() != nil
		release()
		if err == nil || !ok && !cut {
			return pid, err
		}
	}
	if ctx.Err() != nil {
		return proc.PID{}, ended(ctx)
	}
	return proc.PID{}, fmt.Errorf("cluster: no holder answered within %d leases: %w", patience, last)
}

// A position is what the view has that bears on a search.
type position struct {
	claim  entry
	roster <-chan struct{}
}

func (c *Cluster) whereabouts(key string) position {
	c.mu.Lock()
	defer c.mu.Unlock()
	return position{c.view.names[key], c.roster.next()}
}

// pause waits for the next try, or for a change that bears on key.
func (c *Cluster) pause(ctx context.Context, b *backOff, key string, before position) {
	ctx, cancel := context.WithTimeout(ctx, b.next())
	defer cancel()
	if c.await(ctx, func() bool { return before != position{c.view.names[key], c.roster.next()} }) == nil {
		*b = backOff{}
	}
}

// A pinned is a local name on a given node, as seen from each of this node's lives.
type pinned struct {
	c     *Cluster
	id    node.ID
	name  string
	route atomic.Pointer[route]
}

type route struct {
	life *life
	addr proc.Addr
}

func (a *pinned) String() string { return fmt.Sprintf("%s@%v", a.name, a.id) }

func (a *pinned) Resolve(ctx context.Context) (proc.PID, error) {
	r := a.route.Load()
	if lf := a.c.life.Load(); r == nil || r.life != lf {
		r = &route{lf, lf.node.Named(a.id, a.name)}
		a.route.Store(r)
	}
	return r.addr.Resolve(ctx)
}

// badAddr is an address that was made from a bad argument.
type badAddr struct{ err error }

func (a badAddr) Resolve(context.Context) (proc.PID, error) { return proc.PID{}, a.err }
