// Package simnet is the in-memory network of a simulation. Package sim makes one for
// each run, and package xnet finds it with [Of].
//
// It runs no goroutine. What is under way carries its time of arrival, and whoever
// looks at a connection next delivers what is due. Close and the setting of deadlines
// never hold their caller up, so they may be called with a lock held.
package simnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A Network is one machine that has every address.
type Network struct {
	loop   *core.Loop
	faults Faults
	draw   func(stream string) uint64
	note   func(event string)

	mu        sync.Mutex // guards the listeners and links too; never held across a wait
	listeners []*Listener
	links     []*link
	packets   []*PacketConn
	dialers   core.WaitList
	hosts     map[string]netip.Addr
	ports     int                  // how many it has picked
	cut       map[string]bool      // by endpoint.key, until Heal
	cutUntil  map[string]time.Time // the random partitions
}

// New returns a network for l. It takes random numbers from draw, which has one
// generator for each name, and tells note of each fault.
func New(l *core.Loop, f Faults, draw func(stream string) uint64, note func(event string)) *Network {
	return &Network{
		loop: l, faults: f, draw: draw, note: note,
		hosts: map[string]netip.Addr{}, cut: map[string]bool{}, cutUntil: map[string]time.Time{},
	}
}

// Of returns the network of the simulation that ctx's process is in, or nil.
func Of(ctx context.Context) *Network {
	if p := core.From(ctx); p != nil {
		if d, ok := p.Loop().World().(interface{ Network() *Network }); ok {
			return d.Network()
		}
	}
	return nil
}

// wait returns when q is woken, at until unless that is zero, or for no reason. The
// lock is held, except meanwhile.
func (n *Network) wait(ctx context.Context, q *core.WaitList, until time.Time, what string) error {
	w := core.NewWaiter(ctx, n.loop)
	defer w.Close()
	if !until.IsZero() {
		defer time.AfterFunc(time.Until(until), w.Waker().Wake).Stop()
	}
	w.Join(q)
	n.mu.Unlock()
	err := w.Park(what)
	n.mu.Lock()
	w.Leave(q)
	return err
}

func without[S ~[]E, E comparable](s S, e E) S {
	return slices.DeleteFunc(s, func(x E) bool { return x == e })
}

// earlier takes the zero time as never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

func passed(t time.Time) bool { return !t.IsZero() && !t.After(time.Now()) }

// A socket is what listeners and connections share.
type socket struct {
	closed bool
}

// check returns why an operation with this deadline cannot go on, or nil.
func (s *socket) check(deadline time.Time) error {
	switch {
	case s.closed:
		return net.ErrClosed
	case passed(deadline):
		return os.ErrDeadlineExceeded
	}
	return nil
}
