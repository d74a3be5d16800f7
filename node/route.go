package node

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

const (
	firstBackOff = 20 * time.Millisecond
	maxBackOff   = time.Second
)

// A route is the way to one node. It outlasts its links, which follow each other.
type route struct {
	node *Node
	id   ID

	// mu also guards the route's links and remotes. It comes before any process's lock,
	// and neither user code nor a simulation's Enter runs under it.
	mu      sync.Mutex
	link    *link
	last    *latch // set once all with a link or monitor across the previous link have been told
	lastErr error
	backOff time.Duration
	retryAt time.Time
}

func (rt *route) current() *link {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.link
}

// open returns a link that takes records, which may still be dialling. The lock is held.
func (rt *route) open() (*link, error) {
	if l := rt.link; l != nil {
		return l, l.err
	}
	if rt.node.cfg.Dial == nil {
		if rt.lastErr == nil {
			rt.lastErr = fmt.Errorf("%w: no link to %v", xtc.ErrNodeDown, rt.id)
		}
		return nil, rt.lastErr
	}
	l, err := rt.newLink()
	if err != nil {
		return nil, fmt.Errorf("%w: %w", xtc.ErrNodeDown, err)
	}
	ctx, cancel := context.WithCancel(context.Background())
	l.cancelDial, l.hello = cancel, rt.node.hellos.Add(1)
	retryAt := rt.retryAt
	l.spawn(func() { l.dial(ctx, retryAt) })
	return l, nil
}

// reachable reports whether open might succeed.
func (rt *route) reachable() bool {
	rt.mu.Lock()
	defer rt.mu.Unlock()
	return rt.node.cfg.Dial != nil || rt.link != nil && rt.link.err == nil
}

// retire makes room for the link after l. One that was short-lived puts that off.
func (rt *route) retire(l *link) {
	rt.link, rt.last, rt.lastErr = nil, l.notified, l.err
	now := time.Now()
	if l.conn != nil && now.Sub(l.since) > maxBackOff {
		rt.backOff, rt.retryAt = 0, now
		return
	}
	rt.backOff = backoff.Next(rt.backOff, firstBackOff, min(maxBackOff, rt.node.cfg.Timeout/4))
	rt.retryAt = now.Add(rt.backOff/2 + time.Duration(rt.node.loop.Rand()%uint64(rt.backOff/2)))
}

// dial connects l, unless the peer's own dial gets there first.
func (l *link) dial(ctx context.Context, retryAt time.Time) {
	n := l.node
	err := l.pause(ctx, time.Until(retryAt))
	if n.loop.Simulator() != nil { // the simulated network is found through a context's process
		ctx = context.WithValue(ctx, core.ProcKey{}, n.remote(Ref{Node: l.route.id}).proxy)
	}
	var c Conn
	if err == nil {
		if c, err = n.cfg.Dial(ctx, l.route.id); c == nil && err == nil {
			err = invalid("Dial gave a nil Conn")
		}
	}
	var peer hello
	if err == nil {
		if peer, err = n.greet(ctx, c, l.hello, l.route.id); err != nil {
			_ = c.Close()
		}
	}
	if errors.Is(err, errCrossed) {
		err = l.pause(ctx, xtc.Forever) // until the peer's arrives, or time is up
	}
	n.loop.SimEnter("", nil)
	l.route.mu.Lock()
	mine := !l.claimed
	if l.claimed = true; mine && err == nil {
		l.connect(c, peer, nil)
	}
	l.route.mu.Unlock()
	switch {
	case mine && err != nil:
		l.abort(err)
		l.tearDown()
	case !mine && err == nil:
		_ = c.Close()
	}
}

func (l *link) pause(ctx context.Context, d time.Duration) error {
	w := core.NewWaiter(ctx, l.node.loop)
	defer w.Close()
	for end := l.node.loop.Deadline(d); d > 0; {
		if w.ParkUntil(end, "the next dial") != nil {
			break
		}
	}
	return ctx.Err()
}
