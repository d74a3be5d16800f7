package node

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

// A linkSet has the links of all the nodes of a loop.
type linkSet struct {
	mu     sync.Mutex
	links  list.List[link]
	closed bool

	polling atomic.Bool // a reader is polling

	opened, broken    atomic.Uint64
	sent, received    atomic.Uint64
	bytesOut, bytesIn atomic.Uint64
}

func linksOf(l *core.Loop) (*linkSet, error) {
	return core.Local(l, func() (*linkSet, error) { return new(linkSet), nil })
}

func (h *linkSet) add(l *link) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	ok := !h.closed && !l.node.closed.Load()
	if ok {
		h.links.Push(&l.listed, l)
	}
	return ok
}

func (h *linkSet) remove(l *link) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.links.Remove(&l.listed)
}

func (h *linkSet) all() []*link {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(h.links.All)
}

// Close is called after the loop's last process has exited.
func (h *linkSet) Close() {
	h.mu.Lock()
	h.closed = true
	h.mu.Unlock()
	_ = closeAll(context.Background(), h.all()) // each link has its own time limit
}

// Stats are the figures of all the nodes of a loop.
type Stats struct {
	_ struct{}

	Links  int // that are up
	Queued int // bytes that have yet to be written

	Opened uint64 // links
	Broken uint64 // links and dials that have ended, other than by Close on either side

	Sent, Received           uint64 // records: messages, replies and signals
	BytesSent, BytesReceived uint64
}

// StatsOf returns the figures for l, which cover the nodes that packages xproc and cluster
// have made on it. They are zero once l has shut down.
func StatsOf(l *xtc.Loop) (s Stats) {
	h, err := linksOf((*core.Loop)(l))
	if err != nil {
		return s
	}
	for _, l := range h.all() {
		if l.up() {
			s.Links++
		}
		l.route.mu.Lock()
		s.Queued += l.queue.bytes
		l.route.mu.Unlock()
	}
	s.Opened, s.Broken = h.opened.Load(), h.broken.Load()
	s.Sent, s.Received = h.sent.Load(), h.received.Load()
	s.BytesSent, s.BytesReceived = h.bytesOut.Load(), h.bytesIn.Load()
	return s
}
