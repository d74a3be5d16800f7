package cluster

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"
)

// A signal wakes all that wait for a change. Its owner's lock guards it.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// await returns once ready, which runs under the lock, is true.
func (c *Cluster) await(ctx context.Context, ready func() bool) error {
	for {
		c.mu.Lock()
		ok, changed := ready(), c.changed.next()
		c.mu.Unlock()
		if ok {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ended(ctx)
		}
	}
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
func within(ctx, outer context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if outer.Err() != nil {
		cancel(context.Cause(outer))
	}
	stop := context.AfterFunc(outer, func() { cancel(context.Cause(outer)) })
	return ctx, func() {
		stop()
		cancel(nil)
	}
}

// A backOff spaces out tries, from 2 ms to half a second.
type backOff struct{ d time.Duration }

func (b *backOff) first() bool { return b.d == 0 }

func (b *backOff) next() time.Duration {
	b.d = min(max(2*b.d, 2*time.Millisecond), 500*time.Millisecond)
	return b.d/2 + rand.N(b.d/2)
}

func (b *backOff) sleep(ctx context.Context) {
	select {
	case <-time.After(b.next()):
	case <-ctx.Done():
	}
}
