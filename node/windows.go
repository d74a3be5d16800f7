package node

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/xtc"
)

// A node that passes mail on may overfill a window, by those of its own senders. Only
// this many times over is a violation.
const windowSlack = 64

// A windowTable is a link's flow control, both ways. The route's lock guards it.
type windowTable struct {
	link    *link
	remotes map[Ref]*remote // that are watched, or have mail outstanding
	inboxes map[Ref]*inbox
	offers  map[uint64]pendingOffer // this node's
	offered map[uint64]*receipt     // the peer's
}

// unconfirmed returns how many messages and casts the peer may not have received.
func (t *windowTable) unconfirmed() (n int) {
	for _, r := range t.remotes {
		n += int(r.unconfirmed)
	}
	return n
}

// close empties t. Once the lock has been released, the dependents are to be notified and
// the functions called.
func (t *windowTable) close() (dependents []core.Dependents, admitted []func()) {
	for _, ref := range slices.SortedFunc(maps.Keys(t.remotes), compareRefs) {
		r := t.remotes[ref]
		if r.watched {
			dependents = append(dependents, r.proxy.RemoteState().TakeDependents(t.link.err, false))
		}
		admitted = append(admitted, r.forget()...)
	}
	*t = windowTable{link: t.link}
	return dependents, admitted
}

// An inbox is the receiving side of one window. Credit goes back when a quarter of the
// window has been received, and otherwise with the next heartbeat.
type inbox struct {
	link   *link
	ref    Ref
	to     *core.Proc
	window load
	step   load          // credit goes back once more than this is owed
	owed   atomic.Uint64 // a count above a count of bytes

	pinned    atomic.Int64 // bytes of the frames that its mail keeps alive
	postponed atomic.Int64 // messages
	frame     uint64       // the reader's: the last that was counted in pinned
	follows   bool         // the reader's: it has had a cast that may be returned

	// Guarded by the route's lock.
	used   load      // admitted and not yet credited
	active bool      // since the last heartbeat
	late   []*inCall // see refuseLate
}

const countShift = 40

func windowOf(p *core.Proc) load {
	if p == nil || p.IsProxy() {
		return maxWindow
	}
	count, bytes := p.Limits()
	return load{min(int64(count), maxWindow.count), min(int64(bytes), maxWindow.bytes)}
}

// admit counts rec against its receiver's window, until the receipt r is done. Offer is rec's
// ID if its sender waits for that.
func (t *windowTable) admit(rec *record, r *receipt, offer uint64) error {
	l := t.link
	var in *inbox
	size := len(rec.value) + len(rec.body)
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	if in = t.inboxes[rec.to]; in == nil {
		l.route.mu.Unlock()
		in = &inbox{link: l, ref: rec.to, to: l.target(rec.to)}
		in.window = windowOf(in.to)
		in.step = load{in.window.count / 4, in.window.bytes / 4}
		_, local := l.node.localKey(rec.to)
		l.route.mu.Lock()
		switch {
		case in.to == nil && (rec.to.Serial != 0 || !local):
			in.step = load{} // nothing is kept for it, so its credit goes back at once
		case t.inboxes == nil:
			t.inboxes = map[Ref]*inbox{rec.to: in}
		default:
			t.inboxes[rec.to] = in
		}
		if in.to != nil && in.window != maxWindow {
			in.sendCredit()
		}
	}
	if in.used.count >= windowSlack*maxWindow.count || in.used.bytes >= windowSlack*maxWindow.bytes {
		return fmt.Errorf("%w: the window of %v is overrun: %w", ErrProtocol, rec.to, xtc.ErrLimit)
	}
	in.used.count++
	in.used.bytes += int64(size)
	in.active = true
	r.in, r.size, r.offer = in, size, offer
	if offer != 0 {
		if t.offered[offer] != nil {
			return violation("offer %d is open already", offer)
		}
		t.offered[offer] = r
	}
	return nil
}

// free notes that a message has been received for good.
func (in *inbox) free(size int) {
	owed := unpack(in.owed.Add(1<<countShift | uint64(size)))
	if owed.count > in.step.count || owed.bytes > in.step.bytes {
		in.link.route.mu.Lock()
		defer in.link.route.mu.Unlock()
		in.sendCredit()
	}
}

func unpack(owed uint64) load {
	return load{int64(owed >> countShift), int64(owed & (1<<countShift - 1))}
}

func (in *inbox) sendCredit() { in.sendCreditWith(0) }

func (in *inbox) sendCreditWith(flags uint8) {
	owed := unpack(in.owed.Swap(0))
	in.used.count -= owed.count
	in.used.bytes -= owed.bytes
	in.link.push(&record{kind: kindCredit, flags: flags, from: in.ref, credit: owed, window: in.window})
}

// sweepInboxes returns all credit, and forgets the receivers that have had no mail for a
// heartbeat. The lock is held.
func (t *windowTable) sweepInboxes() {
	for _, ref := range slices.SortedFunc(maps.Keys(t.inboxes), compareRefs) {
		in := t.inboxes[ref]
		if in.owed.Load() != 0 {
			in.sendCredit()
		}
		if !in.active && in.used.count == 0 {
			delete(t.inboxes, ref)
		}
		in.active = false
	}
	if len(t.inboxes) == 0 {
		t.inboxes = nil
	}
}

// full reports whether the peer has no room, once it has all the credit that is owed. The
// lock is held.
func (in *inbox) full() bool {
	owed := unpack(in.owed.Load())
	return in.used.count-owed.count >= in.window.count || in.used.bytes-owed.bytes >= in.window.bytes
}

// onQuery answers a peer whose senders have waited a while for room.
func (t *windowTable) onQuery(rec *record) {
	t.link.route.mu.Lock()
	defer t.link.route.mu.Unlock()
	switch in := t.inboxes[rec.to]; {
	case in == nil:
	case in.full() && (in.to.Asleep() || in.postponed.Load() >= in.used.count-unpack(in.owed.Load()).count):
		in.sendCreditWith(flagStalled)
	case in.owed.Load() != 0:
		in.sendCredit()
	}
}

// maxLostLabel keeps the names in a record of lost mail within the limit of its field.
const maxLostLabel = 256

// Lost is loss.Source's.
func (in *inbox) Lost(counts loss.Counts) {
	rec := record{kind: kindLost, from: in.ref}
	for _, c := range counts {
		rec.meta = append(rec.meta, c.Method[:min(len(c.Method), maxLostLabel)], strconv.Itoa(c.N))
	}
	in.link.signal(&rec)
}

// onLost reports mail from this node that the peer had nobody to give to.
func (t *windowTable) onLost(rec *record) error {
	var counts loss.Counts
	for m := rec.meta; len(m) > 0; m = m[2:] {
		n, err := strconv.ParseUint(m[1], 10, 26)
		if err != nil {
			return violation("a count of lost mail: %v", err)
		}
		counts = counts.Add(m[0], int(n))
	}
	loop := t.link.node.loop
	loop.Lost().Count(counts.Total())
	loop.Lost().Write(loop.Logger, "mail dropped by another node", counts, "node", t.link.peer.String(), "to", rec.from.String())
	return nil
}

func (t *windowTable) onCredit(rec *record) {
	var admitted []func()
	t.link.route.mu.Lock()
	if r := t.remotes[rec.from]; r != nil {
		admitted = r.credit(t.link, rec)
	}
	t.link.route.mu.Unlock()
	for _, f := range admitted {
		f()
	}
}
