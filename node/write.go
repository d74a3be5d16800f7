package node

import (
	"context"
	"fmt"
	"runtime"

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
		// Go runs the writer as soon as its waker waits, ahead of other callers that are ready.
		if l.out.size < smallBatch && len(l.calls)+len(l.serving) > l.out.records {
			rt.mu.Unlock()
			runtime.Gosched()
			rt.mu.Lock()
			if l.aborted {
				break
			}
		}
		b, l.out = l.out, b
		l.batches++
		l.spoke.Store(b.records <= vigilRecords && len(l.calls) <= 1 && len(l.serving) <= 1)
		rt.mu.Unlock()
		size := b.size
		hub.sent.Add(uint64(b.records))
		hub.bytesOut.Add(uint64(size))
		pieces, err = b.write(l.conn, pieces)
		b.reset()
		rt.mu.Lock()
		l.queued = max(l.queued-size, 0) // it may have been torn down meanwhile
		l.uncrowd()
	}
	if err != nil {
		l.end(err) // the reader may yet have frames to deliver
	}
}
