package node

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/pids"
	"github.com/goxtc/goxtc/xtc"
)

// A Link is one connection between two nodes.
type Link link

// Peer returns the node at the other end.
func (l *Link) Peer() Peer { return l.peer.Peer }

// Wait returns once the link has ended and all with a link or monitor across it have been told.
// The error then matches [xtc.ErrNodeDown] and the cause, which is [xtc.ErrClosed] after
// a Close on either side. If ctx ends first the error is its.
func (l *Link) Wait(ctx context.Context) error {
	if err := l.notified.wait(ctx, l.node.loop, "the link to end"); err != nil {
		return err
	}
	return l.err
}

// Close refuses new mail, writes what it has, and waits for the peer to close its end.
// After 2 s, or the end of ctx, it breaks the link instead; only the latter is an error.
// Mail that this cuts off is logged by its sender's node.
func (l *Link) Close(ctx context.Context) error {
	l.node.loop.SimEnter("close a link", nil)
	return closeAll(ctx, []*link{(*link)(l)})
}

// A link is one connection. It has three goroutines: one reads and at the end tears it down,
// one writes, and one sends heartbeats. Until it is connected, a dialler stands in for the
// first two.
//
// Its parts share the route's lock, so that a change to a table and the record that tells the
// peer of it are one step.
type link struct {
	node     *Node
	route    *route
	listed   list.Node[link]
	after    *latch      // the link before
	notified *latch      // apart from the link, or each would keep all those before it
	ended    latch       // its goroutines too
	heard    atomic.Bool // since the last heartbeat

	reader  reader
	queue   writeQueue
	calls   callTable
	watches watchTable
	windows windowTable

	// Guarded by the route's lock. Those that connect sets are then fixed.
	conn        Conn
	peer        hello
	since       time.Time
	hello       uint64
	cancelDial  context.CancelFunc
	goroutines  int
	claimed     bool  // somebody has undertaken to tear it down
	err         error // why it takes no more records
	aborted     bool
	saidBye     bool
	heartbeater core.Waker
	lastID      uint64 // of a call, an offer or an unlink
}

// newLink makes the route's link. The lock is held.
func (rt *route) newLink() (*link, error) {
	l := &link{
		node: rt.node, route: rt, after: rt.last, notified: new(latch),
		peer: hello{Peer: Peer{ID: rt.id}, timeout: rt.node.cfg.Timeout},
	}
	l.reader.link, l.reader.routed.link, l.reader.routed.window = l, l, maxWindow
	l.queue.link, l.queue.maxFrame = l, rt.node.cfg.MaxFrame
	l.calls = callTable{link: l, out: map[uint64]*outCall{}, in: map[uint64]*inCall{}}
	l.watches = watchTable{link: l, local: map[Ref]*watch{}, unlinking: map[[2]Ref]uint64{}}
	l.windows = windowTable{link: l, remotes: map[Ref]*remote{}, offers: map[uint64]pendingOffer{}, offered: map[uint64]*receipt{}}
	if !rt.node.links.add(l) {
		return nil, fmt.Errorf("node: %w", xtc.ErrClosed)
	}
	rt.link, rt.last = l, nil
	l.spawn(l.heartbeat)
	return l, nil
}

// spawn starts one of l's goroutines. The lock is held.
func (l *link) spawn(f func()) {
	l.goroutines++
	go l.node.loop.SimGo(func() {
		f()
		l.route.mu.Lock()
		l.goroutines--
		last := l.goroutines == 0
		l.route.mu.Unlock()
		if last {
			l.node.links.remove(l)
			l.ended.set()
		}
	})()
}

// connect starts the traffic, with the frame first if that is not nil. The lock is held.
func (l *link) connect(c Conn, peer hello, first []byte) {
	l.conn, l.peer, l.since = c, peer, time.Now()
	l.queue.maxFrame = min(l.queue.maxFrame, peer.maxFrame)
	l.heard.Store(true)
	l.node.links.opened.Add(1)
	if l.cancelDial != nil {
		l.cancelDial()
	}
	l.heartbeater.Wake()
	l.reader.unregister = append(l.reader.unregister, pids.Reach(uint64(peer.ID), l)) // before anyone learns of the link
	if peer.loop != l.node.loop.ID() {
		l.reader.unregister = append(l.reader.unregister, pids.Reach(peer.loop, l))
	}
	l.spawn(func() { l.queue.write(first) })
	l.spawn(l.reader.read)
	if l.aborted { // the heartbeat goroutine may have gone
		l.spawn(func() { _ = c.Close() })
	}
}

func (l *link) up() bool {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	return l.conn != nil && l.err == nil
}

// end makes l take no more records. The first cause stands. The lock is held.
func (l *link) end(cause error) {
	if l.err != nil {
		return
	}
	l.err = fmt.Errorf("%w: %v: %w", xtc.ErrNodeDown, l.peer.Peer, cmp.Or(cause, xtc.ErrClosed))
	l.queue.writer.Wake()
	l.heartbeater.Wake()
}

// abort ends l, and has its connection closed at once.
func (l *link) abort(cause error) {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	l.abortLocked(cause)
}

func (l *link) abortLocked(cause error) {
	l.end(cause)
	l.aborted = true
	l.queue.writer.Wake()
	l.heartbeater.Wake()
}

func closeAll(ctx context.Context, links []*link) (err error) {
	for _, l := range links {
		l.route.mu.Lock()
		l.calls.sendReceipts()
		l.windows.sweepInboxes() // or the peer would report mail that has been handled
		l.push(&record{kind: kindBye})
		l.saidBye = l.saidBye || l.err == nil
		l.end(xtc.ErrClosed)
		l.route.mu.Unlock()
	}
	for _, l := range links {
		if late := l.ended.wait(ctx, l.node.loop, "the link to close"); late != nil {
			l.abort(late)
			err = late
		}
	}
	return err
}
