package mailbox

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/park"
)

// longQueue is the least number of messages at which a Patient sender waits for a batch.
const longQueue = 256

// The results of an Offer.
const (
	waiting = iota
	accepted
	refused
	withdrawn
)

// An Offer is the message of a sender that waits for room. It is in the queue from the
// start, so that a receiver whose mailbox is full of what it has skipped or postponed still
// sees the message that would change that. The sender waits until there is room for it, or
// until the receiver is done with it, and can withdraw it meanwhile.
type Offer[P any] struct {
	Mail  Mail[P] // the receiver may read it between Borrow and Return or Done
	Waker *park.Parker

	// Patient promises a call of Insist if the wait lasts. A long mailbox may then empty by a
	// quarter before the sender is woken, so that it is not woken for each message.
	Patient bool

	box    *Box[P]
	result atomic.Uint32

	// Guarded by the Box's lock.
	node  list.Node[Offer[P]]
	size  uint32
	inUse bool
	seen  bool
}

// Offer is Put for Bounded mail that may wait. If there is no room, it queues standIn, whose
// Value leads the receiver to o, and the Result comes later.
func (b *Box[P]) Offer(o *Offer[P], standIn *Mail[P]) Sleep {
	b.Lock()
	defer b.Unlock()
	if b.Closed() {
		o.result.Store(refused)
		return Awake
	}
	q := b.lockedQueue()
	first := q.offers.Front() == nil
	if first || !o.Patient {
		q.offersDue.Store(q.freed.Load())
	}
	q.hasOffers.Store(true)
	if sleep, err := b.PutLocked(&o.Mail, Bounded); err == nil {
		q.hasOffers.Store(false)
		o.result.Store(accepted)
		return sleep
	}
	if n := (q.added - q.seen) >> byteBits; first && o.Patient && n >= longQueue {
		q.offersDue.Store(q.seen + n/4<<byteBits)
	}
	o.box = b
	o.size, _ = q.charge(&o.Mail)
	q.offers.Push(&o.node, o)
	return b.push(q, standIn, standsIn)
}

// Insist has the waiting senders served as soon as there is room.
func (o *Offer[P]) Insist() {
	if o.result.Load() != waiting {
		return
	}
	o.box.Lock()
	defer o.box.Unlock()
	if q := o.box.queue; o.result.Load() == waiting {
		q.offersDue.Store(q.freed.Load())
		o.box.acceptOffers(q)
	}
}

// Result reports whether the wait is over, and how it ended.
func (o *Offer[P]) Result() (done bool, err error) {
	result := o.result.Load()
	if result == refused {
		err = errs.NoProc
	}
	return result != waiting, err
}

// Withdraw gives the message back to its sender, and reports whether the receiver had
// postponed it. If it is too late, ok is false and o has a Result.
func (o *Offer[P]) Withdraw() (ok, seen bool) {
	o.box.Lock()
	defer o.box.Unlock()
	if o.yield() || o.result.Load() != waiting {
		return false, false
	}
	q := o.box.queue
	q.finish(o, withdrawn)
	o.box.acceptOffers(q) // a smaller message may have waited behind it
	return true, o.seen
}

// Yield accepts o, room or not, if the receiver has it in use.
func (o *Offer[P]) Yield() bool {
	o.box.Lock()
	defer o.box.Unlock()
	return o.yield()
}

func (o *Offer[P]) yield() bool {
	ok := o.inUse && o.result.Load() == waiting
	if ok {
		o.box.queue.accept(o)
	}
	return ok
}

// Withdrawn reports whether the message is its sender's again.
func (o *Offer[P]) Withdrawn() bool { return o.result.Load() >= refused }

// Borrow keeps the sender from withdrawing the message, unless it has.
func (o *Offer[P]) Borrow() bool {
	o.box.Lock()
	defer o.box.Unlock()
	o.inUse = !o.Withdrawn()
	return o.inUse
}

// Return undoes Borrow. Seen says that the message has been to a handler, which postponed it.
func (o *Offer[P]) Return(seen bool) {
	o.box.Lock()
	defer o.box.Unlock()
	o.inUse, o.seen = false, o.seen || seen
}

// Done follows Borrow, when the receiver has taken the message for good.
func (o *Offer[P]) Done() {
	o.box.Lock()
	defer o.box.Unlock()
	q := o.box.queue
	if o.result.Load() == waiting {
		q.finish(o, accepted)
	} else {
		q.added -= loadOf(o.size)
	}
	o.box.acceptOffers(q)
}

// acceptOffers serves the waiting senders in order. Whoever frees the room does this, so
// that nobody can slip in before they have woken.
func (b *Box[P]) acceptOffers(q *queue[P]) {
	for o := q.offers.Front(); o != nil && b.fits(q, o.size); o = q.offers.Front() {
		q.accept(o)
	}
}

func (q *queue[P]) accept(o *Offer[P]) {
	q.added += loadOf(o.size)
	q.finish(o, accepted)
}

func (q *queue[P]) finish(o *Offer[P], result uint32) {
	if q.offers.Remove(&o.node); q.offers.Front() == nil {
		q.hasOffers.Store(false)
	}
	if result != accepted {
		o.Mail = Mail[P]{} // the stand-in may stay queued for long
	}
	o.result.Store(result)
	o.Waker.Wake()
}
