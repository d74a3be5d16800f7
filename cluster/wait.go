package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/proc"
)

// This package waits and starts goroutines only through package placement, and ranges over a map
// only where the order does not matter, so that a simulation of it can be replayed. Nothing that
// a simulation may hold up, such as a send or a Stop, happens with a lock held.

const forever = placement.Forever

// await returns once ready, which runs under the lock, is true, or with ErrTimeout after limit.
// It looks again whenever c.changed is broadcast.
func (c *Cluster) await(ctx context.Context, limit time.Duration, what string, ready func() bool) error {
	return c.awaitOn(ctx, &c.changed, limit, what, ready)
}

func (c *Cluster) awaitOn(ctx context.Context, cond *placement.Cond, limit time.Duration, what string, ready func() bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return cond.Wait(ctx, c.loop, &c.mu, limit, what, ready)
}

// update runs f under the lock, and wakes all that wait for a change.
func (c *Cluster) update(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
	c.changed.Broadcast()
}

func (c *Cluster) sleep(ctx context.Context, d time.Duration) { placement.Sleep(ctx, c.loop, d) }

// backOff returns the pause after so many tries: from 2 ms to half a second, with jitter.
func (c *Cluster) backOff(tries int) time.Duration {
	return backoff.Jitter(backoff.After(tries, 2*time.Millisecond, 500*time.Millisecond), c.loop.Rand())
}

// ended returns an error that matches both ctx's error and its cause, as the waits of
// package proc do.
func ended(ctx context.Context) error {
	err, cause := ctx.Err(), context.Cause(ctx)
	if errors.Is(cause, err) {
		return cause
	}
	return fmt.Errorf("%w: %w", err, cause)
}

// within returns a context of ctx that also ends with outer, and then has its cause.
func (c *Cluster) within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if outer.Err() != nil {
		cancel(context.Cause(outer))
	}
	stop := context.AfterFunc(outer, c.loop.SimGo(func() { cancel(context.Cause(outer)) }))
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

func procOf(pid proc.PID) *placement.Proc { return placement.PID(pid).Proc() }
func pidOf(p *placement.Proc) proc.PID    { return proc.PID(p.PID()) }
