package node

import (
	"context"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// closeGrace is how long a link that is ending may go on delivering.
	closeGrace = 2 * time.Second

	beats = 4 // heartbeats in a timeout
)

// A byteCounter is a Conn that shows the progress of an unfinished frame. The peer's
// heartbeats wait behind that frame, so its bytes have to stand in for them.
type byteCounter interface{ Received() uint64 }

// heartbeat sends pings, finds a silent peer, and closes the connection. It counts beats
// rather than read the clock, so that a pause of this program is not blamed on the peer.
func (l *link) heartbeat() {
	rt, loop, timeout := l.route, l.node.loop, l.node.cfg.Timeout
	w := core.NewWaiter(context.Background(), loop)
	defer w.Close()
	park := func(until core.Deadline) (due bool) {
		rt.mu.Unlock()
		defer rt.mu.Lock()
		return w.ParkUntil(until, "the next heartbeat") != nil
	}
	rt.mu.Lock()
	l.heartbeater = w.Waker()
	var received uint64
	for silent := time.Duration(0); l.err == nil; {
		beat, connected := min(timeout, l.peer.timeout)/beats, l.conn != nil
		for next := loop.Deadline(beat); l.err == nil && connected == (l.conn != nil) && !park(next); {
		}
		before := received
		if c, ok := l.conn.(byteCounter); ok {
			received = c.Received()
		}
		if silent += beat; l.heard.Swap(false) || received != before {
			silent = 0
		} else if silent >= timeout && l.err == nil {
			l.abortLocked(fmt.Errorf("silent for %v: %w", timeout, xtc.ErrTimeout))
		}
		if l.conn != nil {
			l.push(&record{kind: kindPing})
			l.windows.sweepInboxes()
			l.calls.sendReceipts()
		}
	}
	for end := loop.Deadline(min(closeGrace, timeout)); !l.aborted && !park(end); {
	}
	l.abortLocked(nil)
	c, cancel := l.conn, l.cancelDial
	l.heartbeater = nil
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
