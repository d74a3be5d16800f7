package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// Mail finds no room while this many bytes wait to be written. Replies and signals
	// cannot wait, so they break the link instead, at the second limit.
	maxQueued  = 256 << 20
	hardQueued = 4 << 30

	// closeGrace is how long a link that is ending may go on delivering.
	closeGrace = 2 * time.Second

	beats = 4 // heartbeats in a timeout
)

// A Link is one connection between two nodes.
type Link link

// Peer returns the node at the other end.
func (l *Link) Peer() Peer { return l.peer.Peer }

// Wait returns once the link has ended and all that were tied across it have been told.
// The error then matches [xtc.ErrNodeDown] and the cause, which is [xtc.ErrClosed] after
// a Close on either side. If ctx ends first the error is its.
func (l *Link) Wait(ctx context.Context) error {
	if err := l.told.wait(ctx, l.node.loop, "the link to end"); err != nil {
		return err
	}
	return l.err
}

// Close refuses new mail, writes what it has, and waits for the peer to close its end.
// After 2 s, or the end of ctx, it breaks the link instead; only the latter is an error.
func (l *Link) Close(ctx context.Context) error {
	l.node.loop.Enter("close a link", nil)
	return closeAll(ctx, []*link{(*link)(l)})
}

// A link has three goroutines: one reads and at the end tears it down, one writes, and
// a keeper watches the clock. Until it is connected, a dialler stands in for the first two.
type link struct {
	node   *Node
	route  *route
	listed list.Node[link]
	after  *latch // the link before
	told   latch
	ended  latch // its goroutines too
	heard  atomic.Bool
	reader

	// Guarded by the route's lock. Those that connect sets are then fixed.
	conn       Conn
	peer       hello
	since      time.Time
	maxFrame   int
	hello      uint64
	cancelDial context.CancelFunc
	goroutines int
	claimed    bool  // somebody has undertaken to tear it down
	err        error // why it takes no more records
	aborted    bool
	writer     core.Waker // set while the writer sleeps
	keeper     core.Waker

	out      batch
	batches  uint64 // that the writer has taken
	queued   int    // bytes in out and in the writer's hands
	crowded  []*remote
	lastFrom *core.Proc // spares most sends the table of exported PIDs
	lastRef  Ref

	lastID    uint64
	held      map[Ref]*remote // that are watched, or have mail outstanding
	calls     map[uint64]*outCall
	serving   map[uint64]*inCall
	watches   map[Ref]*watch
	unlinking map[[2]Ref]uint64
}

// newLink makes the route's link. The lock is held.
func (rt *route) newLink() (*link, error) {
	l := &link{
		node: rt.node, route: rt, after: rt.last, maxFrame: rt.node.cfg.MaxFrame,
		peer: hello{Peer: Peer{ID: rt.id}, timeout: rt.node.cfg.Timeout},
		held: map[Ref]*remote{}, calls: map[uint64]*outCall{}, serving: map[uint64]*inCall{},
		watches: map[Ref]*watch{}, unlinking: map[[2]Ref]uint64{},
	}
	if !rt.node.hub.add(l) {
		return nil, fmt.Errorf("node: %w", xtc.ErrClosed)
	}
	rt.link, rt.last = l, nil
	l.spawn(l.keep)
	return l, nil
}

// spawn starts one of l's goroutines. The lock is held.
func (l *link) spawn(f func()) {
	l.goroutines++
	go l.node.loop.Fork(func() {
		f()
		l.route.mu.Lock()
		l.goroutines--
		last := l.goroutines == 0
		l.route.mu.Unlock()
		if last {
			l.node.hub.remove(l)
			l.ended.set()
		}
	})()
}

// connect starts the traffic, with the frame first if that is not nil. The lock is held.
func (l *link) connect(c Conn, peer hello, first []byte) {
	l.conn, l.peer, l.since = c, peer, time.Now()
	l.maxFrame = min(l.maxFrame, peer.maxFrame)
	l.heard.Store(true)
	l.node.hub.opened.Add(1)
	if l.cancelDial != nil {
		l.cancelDial()
	}
	l.keeper.Wake()
	l.spawn(func() { l.write(first) })
	l.spawn(l.read)
	if l.aborted { // the keeper may have gone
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
	l.writer.Wake()
	l.keeper.Wake()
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
	l.writer.Wake()
	l.keeper.Wake()
}

func closeAll(ctx context.Context, links []*link) (err error) {
	for _, l := range links {
		l.route.mu.Lock()
		l.push(&record{kind: kindBye})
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

// push queues a signal, unless l has ended. The lock is held.
func (l *link) push(r *record) { _ = l.pushMail(r, buf.Buf{}) } // any MaxFrame has room for one

// signal is push for a caller without the lock.
func (l *link) signal(r *record) {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	l.push(r)
}

// pushMail queues r and consumes owner, which holds its body, unless it gives an error.
func (l *link) pushMail(r *record, owner buf.Buf) error {
	if l.err != nil {
		return l.err
	}
	size, ok := l.out.add(ends{l.node.cfg.ID, l.route.id}, r, owner, l.maxFrame)
	if !ok {
		return fmt.Errorf("node: message of %d bytes, limit %d: %w", size, l.maxFrame, xtc.ErrTooLarge)
	}
	if l.queued += size; int64(l.queued) > hardQueued {
		l.abortLocked(fmt.Errorf("%w: the peer does not read", xtc.ErrLimit))
	}
	if w := l.writer; w != nil {
		l.writer = nil
		w.Wake()
	}
	return nil
}

// write takes whatever has been queued since its last write, so that records share a
// system call exactly when there is reason to.
func (l *link) write(first []byte) {
	rt, hub := l.route, l.node.hub
	w := core.NewWaiter(context.Background(), l.node.loop)
	defer w.Close()
	var (
		b      batch
		pieces [][]byte
		err    error
	)
	if first != nil {
		err = l.conn.SendFramev(context.Background(), first)
	}
	_ = l.after.wait(context.Background(), l.node.loop, "the old link to end")
	rt.mu.Lock()
	defer rt.mu.Unlock()
	for err == nil && !l.aborted && (l.out.size > 0 || l.err == nil) {
		if l.out.size == 0 {
			l.writer = w.Waker()
			rt.mu.Unlock()
			_ = w.Park("records to write") // cannot fail under this context
			rt.mu.Lock()
			l.writer = nil
			continue
		}
		b, l.out = l.out, b
		l.batches++
		rt.mu.Unlock()
		size := b.size
		hub.sent.Add(uint64(b.records))
		hub.bytesOut.Add(uint64(size))
		pieces, err = b.write(l.conn, pieces)
		b.reset()
		rt.mu.Lock()
		l.queued -= size
		l.uncrowd()
	}
	if err != nil {
		l.end(err) // the reader may yet have frames to deliver
	}
}

// keep sends heartbeats, finds a silent peer, and closes the connection. It counts beats
// rather than read the clock, so that a pause of this program is not blamed on the peer.
func (l *link) keep() {
	rt, loop, timeout := l.route, l.node.loop, l.node.cfg.Timeout
	w := core.NewWaiter(context.Background(), loop)
	defer w.Close()
	park := func(until core.Deadline) (due bool) {
		rt.mu.Unlock()
		defer rt.mu.Lock()
		return w.ParkUntil(until, "the next heartbeat") != nil
	}
	rt.mu.Lock()
	l.keeper = w.Waker()
	for silent := time.Duration(0); l.err == nil; {
		beat, connected := min(timeout, l.peer.timeout)/beats, l.conn != nil
		for next := loop.Deadline(beat); l.err == nil && connected == (l.conn != nil) && !park(next); {
		}
		if silent += beat; l.heard.Swap(false) {
			silent = 0
		} else if silent >= timeout && l.err == nil {
			l.abortLocked(fmt.Errorf("silent for %v: %w", timeout, xtc.ErrTimeout))
		}
		if l.conn != nil {
			l.push(&record{kind: kindPing})
			l.sweepInboxes()
		}
	}
	for end := loop.Deadline(min(closeGrace, timeout)); !l.aborted && !park(end); {
	}
	l.abortLocked(nil)
	c, cancel := l.conn, l.cancelDial
	l.keeper = nil
	rt.mu.Unlock()
	if cancel != nil {
		cancel()
	}
	if d, ok := c.(interface{ SetReadDeadline(time.Time) error }); ok {
		_ = d.SetReadDeadline(time.Unix(1, 0)) // TLS can take seconds to close
	}
	if c != nil {
		_ = c.Close()
	}
}

// tearDown tells all that depend on l. Nothing is delivered from it any more.
func (l *link) tearDown() {
	rt := l.route
	_ = l.after.wait(context.Background(), l.node.loop, "the old link to end")
	rt.mu.Lock()
	rt.retire(l)
	l.out.reset()
	var ties []core.Ties
	var admitted []func()
	for _, ref := range slices.SortedFunc(maps.Keys(l.held), compareRefs) {
		r := l.held[ref]
		if r.watched {
			ties = append(ties, r.proxy.Sever(l.err, false))
		}
		admitted = append(admitted, r.forget()...)
	}
	l.queued = 0
	l.uncrowd()
	calls, serving, unwritten := l.calls, l.serving, l.batches
	var monitors []*core.Monitor
	for _, w := range l.watches {
		if w.monitor != nil {
			monitors = append(monitors, w.monitor)
		}
	}
	for _, c := range calls {
		c.to.open--
	}
	l.held, l.calls, l.serving, l.watches, l.unlinking, l.inboxes, l.lastFrom = nil, nil, nil, nil, nil, nil, nil
	rt.mu.Unlock()

	if !errors.Is(l.err, xtc.ErrClosed) {
		l.node.hub.broken.Add(1)
	}
	for _, m := range monitors {
		m.Unwatch()
	}
	for _, id := range slices.Sorted(maps.Keys(serving)) {
		serving[id].leave()
	}
	for _, id := range slices.Sorted(maps.Keys(calls)) {
		calls[id].lose(l.err, calls[id].batch != unwritten)
	}
	for _, t := range ties {
		t.Tell()
	}
	for _, f := range admitted {
		f()
	}
	l.told.set()
}

func compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Serial, b.Serial))
}
