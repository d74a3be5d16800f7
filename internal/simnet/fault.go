package simnet

import (
	"fmt"
	"time"
)

// Faults says what goes wrong at random. The zero Faults is a perfect network.
type Faults struct {
	MaxLatency    time.Duration
	ShortRate     float64
	ResetRate     float64
	PartitionRate float64
	MaxPartition  time.Duration
}

// The lock is held in each unexported method here.

func (n *Network) chance(stream string, rate float64) bool {
	return rate > 0 && float64(n.draw(stream)>>11)/(1<<53) < rate
}

func (n *Network) upTo(stream string, longest time.Duration) time.Duration {
	return time.Duration(n.draw(stream) % (uint64(longest) + 1))
}

// arrival returns when something that is sent now reaches to.
func (n *Network) arrival(what string, to endpoint) time.Time {
	if n.faults.MaxLatency == 0 {
		return time.Now()
	}
	d := n.upTo("net latency", n.faults.MaxLatency)
	n.note(fmt.Sprintf("%s to %s takes %v", what, to.key(), d))
	return time.Now().Add(d)
}

// shorten returns how many of size bytes a read or a write takes.
func (n *Network) shorten(op string, size int) int {
	const stream = "net short"
	if size < 2 || !n.chance(stream, n.faults.ShortRate) {
		return size
	}
	part := 1 + int(n.draw(stream)%uint64(size-1))
	n.note(fmt.Sprintf("short %s: %d of %d bytes", op, part, size))
	return part
}

// mayReset may break l, as both ends see at once.
func (n *Network) mayReset(l *link) {
	if l.ends[0].broken || l.ends[1].broken || !n.chance("net resets", n.faults.ResetRate) {
		return
	}
	n.note("reset the connection from " + l.ends[0].at.key() + " to " + l.ends[1].at.key())
	l.deliver()
	l.ends[0].reset()
	l.ends[1].reset()
	l.waiters.WakeAll()
}

// mayPartition may cut a route's listener off for a while.
func (n *Network) mayPartition(r route) {
	const stream = "net partitions"
	if !n.chance(stream, n.faults.PartitionRate) {
		return
	}
	key, d := r[1], n.upTo(stream, n.faults.MaxPartition)
	n.note(fmt.Sprintf("partition %s for %v", key, d))
	n.rewire(func() { n.cutUntil[key] = later(n.cutUntil[key], time.Now().Add(d)) })
}

// A route is the keys of the address that was dialled and of the listener that has it.
type route [2]string

// blocked reports whether r is cut, and when that ends, if it does so by itself.
func (n *Network) blocked(r route) (cut bool, until time.Time) {
	if n.cut[r[0]] || n.cut[r[1]] {
		return true, time.Time{}
	}
	until = later(n.cutUntil[r[0]], n.cutUntil[r[1]])
	return until.After(time.Now()), until
}

// rewire changes the partitions, which must not hold back what was due before.
func (n *Network) rewire(change func()) {
	for _, l := range n.links {
		l.deliver()
		l.waiters.WakeAll()
	}
	n.dialers.WakeAll()
	change()
}

// SetCut cuts addr off, or ends that and any random partition of it. An addr that is
// not a host and a port is a Unix socket's.
func (n *Network) SetCut(addr string, cut bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if e, err := n.resolve("tcp", addr); err == nil {
		addr = e.key()
	}
	n.rewire(func() {
		n.cut[addr] = cut
		delete(n.cutUntil, addr)
	})
}

// Calm ends the random faults, and the partitions that they have made.
func (n *Network) Calm() {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.faults = Faults{}
	if len(n.cutUntil) > 0 {
		n.rewire(func() { clear(n.cutUntil) })
	}
}
