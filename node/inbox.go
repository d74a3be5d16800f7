package node

import (
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// A node that passes mail on may overfill a window, by those of its own senders. Only
// this many times over is a violation.
const windowSlack = 64

// An inbox is the receiving side of one window. Credit goes back when a quarter of the
// window has been received, and otherwise with the next heartbeat.
type inbox struct {
	link   *link
	ref    Ref
	to     *core.Proc
	window load
	step   load          // credit goes back once more than this is owed
	owed   atomic.Uint64 // a count above a count of bytes

	// Guarded by the route's lock.
	used   load // admitted and not yet credited
	active bool // since the last heartbeat
}

const countShift = 40

func windowOf(p *core.Proc) load {
	if p == nil || p.IsProxy() {
		return maxWindow
	}
	count, bytes := p.Limits()
	return load{min(int64(count), maxWindow.count), min(int64(bytes), maxWindow.bytes)}
}

// admit counts rec against its receiver's window. Its size must be given to free.
func (l *link) admit(rec *record) (in *inbox, size int, err error) {
	size = len(rec.value) + len(rec.body)
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	if in = l.inboxes[rec.to]; in == nil {
		l.route.mu.Unlock()
		in = &inbox{link: l, ref: rec.to, to: l.target(rec.to)}
		in.window = windowOf(in.to)
		in.step = load{in.window.count / 4, in.window.bytes / 4}
		_, local := l.node.localKey(rec.to)
		l.route.mu.Lock()
		switch {
		case in.to == nil && (rec.to.Serial != 0 || !local):
			in.step = load{} // nothing is kept for it, so its credit goes back at once
		case l.inboxes == nil:
			l.inboxes = map[Ref]*inbox{rec.to: in}
		default:
			l.inboxes[rec.to] = in
		}
		if in.to != nil && in.window != maxWindow {
			in.repay()
		}
	}
	if in.used.count >= windowSlack*maxWindow.count || in.used.bytes >= windowSlack*maxWindow.bytes {
		return nil, 0, fmt.Errorf("%w: the window of %v is overrun: %w", ErrProtocol, rec.to, xtc.ErrLimit)
	}
	in.used.count++
	in.used.bytes += int64(size)
	in.active = true
	return in, size, nil
}

// free notes that a message has left the mailbox.
func (in *inbox) free(size int) {
	owed := unpack(in.owed.Add(1<<countShift | uint64(size)))
	if owed.count > in.step.count || owed.bytes > in.step.bytes {
		in.link.route.mu.Lock()
		defer in.link.route.mu.Unlock()
		in.repay()
	}
}

func unpack(owed uint64) load {
	return load{int64(owed >> countShift), int64(owed & (1<<countShift - 1))}
}

func (in *inbox) repay() {
	owed := unpack(in.owed.Swap(0))
	in.used.count -= owed.count
	in.used.bytes -= owed.bytes
	in.link.push(&record{kind: kindCredit, from: in.ref, credit: owed, window: in.window})
}

// sweepInboxes returns all credit, and forgets the receivers that have had no mail for a
// heartbeat. The lock is held.
func (l *link) sweepInboxes() {
	for _, ref := range slices.SortedFunc(maps.Keys(l.inboxes), compareRefs) {
		in := l.inboxes[ref]
		if in.owed.Load() != 0 {
			in.repay()
		}
		if !in.active && in.used.count == 0 {
			delete(l.inboxes, ref)
		}
		in.active = false
	}
	if len(l.inboxes) == 0 {
		l.inboxes = nil
	}
}

// A delivery is a message from another node, as a core.Parcel.
type delivery struct {
	in    *inbox
	size  int
	value any
}

func (d *delivery) Peek() (any, bool) { return d.value, true }

func (d *delivery) Take() (any, bool) {
	d.in.free(d.size)
	return d.value, true
}

func (d *delivery) Drop() { d.in.free(d.size) }
