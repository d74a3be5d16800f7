package node

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// Mail finds no room while this many bytes wait to be written. Replies and signals
// cannot wait, so they break the link instead, at the second limit.
const (
	maxQueued  = 256 << 20
	hardQueued = 4 << 30
)

// A batch under smallBatch bytes is worth a yield, if other calls may add to it.
const smallBatch = 4 << 10

// A writeQueue is the records that a link has yet to write. The route's lock guards it.
type writeQueue struct {
	link     *link
	maxFrame int
	next     batch
	batches  uint64      // that the writer has taken
	bytes    int         // in next, and in the writer's hands
	writer   core.Waker  // set while the writer sleeps
	blocked  []*remote   // whose senders wait for it to shrink
	tookTurn atomic.Bool // the last batch looked like one side of a conversation

	lastFrom *core.Proc // spares most sends the table of exported PIDs
	lastRef  Ref
}

// discard empties the queue of a link that has ended, and returns the number of the batch
// that was never written.
func (q *writeQueue) discard() (unwritten uint64) {
	q.next.reset()
	q.bytes, q.lastFrom = 0, nil
	q.wakeBlocked()
	return q.batches
}

// push queues a signal, unless l has ended. The lock is held.
func (l *link) push(r *record) { _ = l.queue.pushMail(r, buf.Buf{}) } // any MaxFrame has room for one

// signal is push for a caller without the lock.
func (l *link) signal(r *record) {
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	l.push(r)
}

// pushMail queues r and consumes owner, which holds its body, unless it gives an error.
func (q *writeQueue) pushMail(r *record, owner buf.Buf) error {
	l := q.link
	if l.err != nil {
		return l.err
	}
	size, ok := q.next.add(ends{l.node.cfg.ID, l.route.id}, r, owner, q.maxFrame)
	if !ok {
		return fmt.Errorf("node: message of %d bytes, limit %d: %w", size, q.maxFrame, xtc.ErrTooLarge)
	}
	if q.bytes += size; int64(q.bytes) > hardQueued {
		l.abortLocked(fmt.Errorf("%w: the peer does not read", xtc.ErrLimit))
	}
	if w := q.writer; w != nil {
		q.writer = nil
		w.Wake()
	}
	return nil
}

// write takes whatever has been queued since its last write, so that records share a
// system call exactly when there is reason to.
func (q *writeQueue) write(first []byte) {
	l := q.link
	rt, stats := l.route, l.node.links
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
	for err == nil && !l.aborted && (q.next.size > 0 || l.err == nil) {
		if q.next.size == 0 {
			q.writer = w.Waker()
			rt.mu.Unlock()
			_ = w.Park("records to write") // cannot fail under this context
			rt.mu.Lock()
			q.writer = nil
			continue
		}
		// Go runs the writer as soon as its waker waits, ahead of other callers that are ready.
		if q.next.size < smallBatch && len(l.calls.out)+len(l.calls.in) > q.next.records {
			rt.mu.Unlock()
			runtime.Gosched()
			rt.mu.Lock()
			if l.aborted {
				break
			}
		}
		b, q.next = q.next, b
		q.batches++
		q.tookTurn.Store(b.records <= pollRecords && len(l.calls.out) <= 1 && len(l.calls.in) <= 1)
		rt.mu.Unlock()
		size := b.size
		stats.sent.Add(uint64(b.records))
		stats.bytesOut.Add(uint64(size))
		pieces, err = b.write(l.conn, pieces)
		b.reset()
		rt.mu.Lock()
		q.bytes = max(q.bytes-size, 0) // it may have been torn down meanwhile
		q.wakeBlocked()
	}
	if err != nil {
		l.end(err) // the reader may yet have frames to deliver
	}
}

func (q *writeQueue) wakeBlocked() {
	for _, r := range q.blocked {
		r.blocked = false
		r.wake()
	}
	q.blocked = nil
}

func (q *writeQueue) export(p *core.Proc) Ref {
	if p != q.lastFrom {
		q.lastFrom, q.lastRef = p, q.link.node.export(p)
	}
	return q.lastRef
}
