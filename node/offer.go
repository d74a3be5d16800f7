package node

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/xtc"
)

// A receiver can fill its window with mail that it has skipped or postponed, while the
// message that would change that is with a sender who waits for room. So such a sender asks
// now and then. If the receiver is stalled, the sender's message goes beyond the window, as an
// offer. The sender waits on until the verdict that it has been taken, or until there is room,
// and can withdraw it meanwhile. A call needs no verdict, since its caller waits anyway.

const (
	// A waiting sender asks after firstQuery, and then twice as long each time up to lastQuery.
	firstQuery = 10 * time.Millisecond
	lastQuery  = time.Second

	// A sender that gives up waits this long for the verdict, and then counts as accepted.
	verdictGrace = time.Second
)

// An offer is the sending side of one. It is guarded by the route's lock.
type offer struct {
	link    *link
	id      uint64
	decided bool
	flags   uint8
}

// mayOffer reports whether mail may go beyond the window, by as much again as the largest.
// The lock is held.
func (r *remote) mayOffer(l *link) bool {
	return r.stalled && !r.onHold && l.queue.bytes < maxQueued &&
		r.used.count < r.window.count+maxWindow.count && r.used.bytes < r.window.bytes+maxWindow.bytes
}

// awaitVerdict returns an error only if o has been withdrawn.
func (r *remote) awaitVerdict(ctx context.Context, from *core.Proc, o *offer) error {
	l, loop := o.link, r.route.node.loop
	w := core.WaiterOf(ctx, from, loop)
	w.Depend(roomWait{r, o.id}, waits.First)
	r.route.mu.Lock()
	ended := w.Await(&r.route.mu, &r.offerers, "room in the window", func() bool { return o.decided || r.fits() })
	r.route.mu.Unlock()
	w.Close()

	if ended != nil {
		core.Block(ctx)
		w = core.NewWaiter(context.Background(), loop)
		defer w.Close()
	}
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	if ended != nil {
		l.push(&record{kind: kindCancel, id: o.id})
		_ = w.AwaitUntil(&r.route.mu, &r.offerers, loop.Deadline(verdictGrace), "a verdict", func() bool { return o.decided || l.err != nil })
	}
	if o.flags&flagWithdrawn != 0 {
		delete(l.windows.offers, o.id)
		return ended
	}
	if o.decided || ended == nil {
		delete(l.windows.offers, o.id)
	} else if l.windows.offers != nil {
		l.windows.offers[o.id] = pendingOffer{to: r} // see onVerdict
	}
	return nil
}

// A pendingOffer is an offer in its link's table. It has none if its sender has left.
type pendingOffer struct {
	*offer
	to *remote
}

func (t *windowTable) onVerdict(rec *record) {
	t.link.route.mu.Lock()
	p, ok := t.offers[rec.id]
	if p.offer != nil {
		p.decided, p.flags = true, rec.flags
		p.to.offerers.WakeAll()
	} else {
		delete(t.offers, rec.id)
	}
	t.link.route.mu.Unlock()
	if ok && p.offer == nil && rec.flags&flagWithdrawn != 0 { // too late for its sender to be told
		report := t.link.node.loop.Lost().Open(p.to.proxy.Log)
		report.Add(loss.Message, nil, xtc.ErrTimeout)
		report.Close()
	}
}

// decide sends the verdict on an offer of the peer's, unless there has been one.
func (t *windowTable) decide(id uint64, flags uint8) {
	t.link.route.mu.Lock()
	defer t.link.route.mu.Unlock()
	if t.offered[id] != nil {
		delete(t.offered, id)
		t.link.push(&record{kind: kindVerdict, id: id, flags: flags})
	}
}

// withdraw is the peer's cancel of an offer.
func (r *receipt) withdraw() {
	switch l := r.in.link; {
	case r.change(waiting, withdrawn):
		l.windows.decide(r.offer, flagWithdrawn)
		r.in.to.Withdrawn(false)
	case r.change(postponed, withdrawn):
		l.windows.decide(r.offer, flagWithdrawn)
		r.in.to.Withdrawn(true)
	default:
		l.windows.decide(r.offer, 0)
	}
}
