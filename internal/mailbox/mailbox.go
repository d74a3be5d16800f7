// Package mailbox is a bounded queue with many senders and one receiver, and the
// protocol by which that receiver sleeps without missing a message.
//
// Senders append to a slice under a lock. The receiver swaps that whole slice for its own
// empty one and works through it alone, so the two sides meet once for each batch. Room is
// the difference between two running totals, one written by each side. The slices and the
// totals are in a pooled queue, which a Box has only while it has mail.
//
// The receiver sleeps by one compare-and-swap, which fails if anything came since it last
// looked. Whoever ends a sleep is told, and must wake it. A sender that finds it asleep and
// ready for any message takes no lock: it hands the message over, as a channel does to a
// goroutine that is already receiving.
package mailbox

import (
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
)

// Mail is a message from a sender of type P. It is set and copied field by field, because a
// copy of the whole reads wider than it was just written, which stalls a core.
type Mail[P any] struct {
	From  *P
	Value any
	Cell  *buf.Cell // its bytes, if it has any
	Size  uint32    // what it counts against the limit on bytes; see SizeOf
	Kind  uint8     // for the owner's use
	slot  slotState
	Tag   uint16 // for the owner's use
}

// Load takes b for a message. It panics, before anything has changed, if b is stale. If the
// mail is then not delivered, b.Restore gives it back.
func (m *Mail[P]) Load(from *P, b buf.Buf, v any) {
	c := b.Take()
	m.From, m.Value, m.Cell, m.Size = from, v, c, SizeOf(c.Len())
}

// SizeOf returns the Size of mail of n bytes.
func SizeOf(n int) uint32 { return uint32(min(uint64(n), 1<<32-1)) }

type slotState uint8

const (
	vacant slotState = iota
	takesRoom
	takesNoRoom
	copied   // it takes room, and its bytes are in the queue: see PutCopy
	standsIn // for an Offer, which is counted only once it is accepted
)

// A Policy says what a message needs in order to be admitted.
type Policy uint8

// The policies.
const (
	Bounded   Policy = iota // room, and no waiting sender ahead of it
	Forced                  // nothing, though it takes room
	Unmetered               // nothing, and it takes no room: its sender has a bound of its own
	Signal                  // as Unmetered, and it passes a close too
)

// Sleep says how the receiver sleeps, and so how to wake it.
type Sleep uint32

// The receiver's states.
const (
	Awake  Sleep = 0
	Idle   Sleep = 1 // it has no mail and no goroutine: schedule it
	Parked Sleep = 2 // its goroutine waits for new mail

	// Selective is Parked, for a receiver that may skip what comes.
	Selective = Parked | noHandoff

	// High is added to one of those, for the sender that has reached the mark.
	High Sleep = 1 << 7
)

// The bits of a Box's state.
const (
	asleep    = uint32(Idle | Parked)
	noHandoff = 1 << 2 // asleep with room held or mail to skip, so a hand-off could pass the limit
	pending   = 1 << 3 // the receiver must look again before it sleeps
	closed    = 1 << 4 // only signals are admitted
	sealed    = 1 << 5 // nothing is admitted
	handing   = 1 << 6 // a sender is writing to a parked receiver's slot
)

// A load is a count of messages above a count of bytes, so that one atomic write frees both.
type load = uint64

const (
	byteBits = 36
	byteMask = 1<<byteBits - 1

	// These limits leave each field of a load room for an overshoot.
	MaxCount = 1 << 27
	MaxBytes = 1 << 34
)

func loadOf(size uint32) load { return 1<<byteBits | load(size) }

// A Box is a mailbox. Its lock is exported so that the owner can guard state of its own
// with it; only the methods named Locked are called with it held.
type Box[P any] struct {
	// Each sender writes the lock. It is far from the fields that a receiver in a stream
	// reads for each message, or the two would fight over a cache line.
	sync.Mutex
	limit load
	queue *queue[P] // guarded by the lock
	gauge *gauge    // likewise

	// The receiver's, or the sender's that has just ended its sleep.
	handed Mail[P]
	mine   *queue[P] // queue, once the receiver has seen it

	state   atomic.Uint32
	watched bool // guarded by the lock
}

// SetLimits sets the bounds of a Box that is not yet shared.
func (b *Box[P]) SetLimits(count, bytes int) {
	b.limit = load(min(count, MaxCount))<<byteBits | min(load(bytes), MaxBytes)
}

// Limits returns the bounds.
func (b *Box[P]) Limits() (count, bytes int) {
	return int(b.limit >> byteBits), int(b.limit & byteMask)
}

// Put admits a copy of m.
func (b *Box[P]) Put(m *Mail[P], policy Policy) (Sleep, error) {
	switch s := b.state.Load(); {
	case s == uint32(Idle) && b.state.CompareAndSwap(s, 0):
		b.handed.set(m, takesNoRoom)
		return Idle, nil
	case s == uint32(Parked) && b.state.CompareAndSwap(s, handing):
		b.handed.set(m, takesNoRoom)
		b.state.And(^uint32(handing))
		return Parked, nil
	}
	b.Lock()
	sleep, err := b.PutLocked(m, policy)
	b.Unlock()
	return sleep, err
}

// Claim makes the caller the receiver of a Box that is open and Idle, with no mail at all.
func (b *Box[P]) Claim() bool {
	return b.state.Load() == uint32(Idle) && b.state.CompareAndSwap(uint32(Idle), 0)
}

// Hand follows Claim, and completes what Put does for an Idle Box.
func (b *Box[P]) Hand(m *Mail[P]) { b.handed.set(m, takesNoRoom) }

func (m *Mail[P]) set(from *Mail[P], slot slotState) {
	m.From, m.Value, m.Cell, m.Size, m.Kind, m.slot, m.Tag = from.From, from.Value, from.Cell, from.Size, from.Kind, slot, from.Tag
}

// PutLocked is Put.
func (b *Box[P]) PutLocked(m *Mail[P], policy Policy) (Sleep, error) {
	if s := b.state.Load(); s&sealed != 0 || s&closed != 0 && policy != Signal {
		return Awake, errs.NoProc
	}
	q := b.lockedQueue()
	if policy >= Unmetered {
		q.addedOther += loadOf(m.Size)
		return b.push(q, m, takesNoRoom), nil
	}
	size, block := q.charge(m)
	if policy == Bounded && (q.offers.Front() != nil || !b.fits(q, size)) {
		return Awake, errs.Full
	}
	m.Size, q.block = size, block
	q.added += loadOf(size)
	return b.push(q, m, takesRoom), nil
}

// Check returns the error that Put would return now for Bounded mail of a size.
func (b *Box[P]) Check(size uint32) error {
	b.Lock()
	defer b.Unlock()
	switch q := b.queue; {
	case b.Closed():
		return errs.NoProc
	case q != nil && (q.offers.Front() != nil || !b.fits(q, size)):
		return errs.Full
	}
	return nil
}

// fits reads the receiver's total only if its last known value says no.
func (b *Box[P]) fits(q *queue[P], size uint32) bool {
	return within(q.added-q.seen+loadOf(size), b.limit) || b.fitsNow(q, size)
}

// fitsNow reads the total afresh. An empty mailbox takes a message of any size.
func (b *Box[P]) fitsNow(q *queue[P], size uint32) bool {
	q.seen = q.freed.Load()
	return q.added == q.seen || within(q.added-q.seen+loadOf(size), b.limit)
}

func within(used, limit load) bool {
	return used>>byteBits <= limit>>byteBits && used&byteMask <= limit&byteMask
}

func (b *Box[P]) push(q *queue[P], m *Mail[P], slot slotState) (high Sleep) {
	n := len(q.in)
	if n == cap(q.in) {
		q.in = append(q.in, Mail[P]{})
	}
	q.in = q.in[:n+1]
	q.in[n].set(m, slot)
	if b.watched {
		high = b.measure(q, slot == takesRoom || slot == copied)
	}
	return high | b.Interrupt()
}

// Interrupt ends the receiver's sleep, or makes its next attempt to sleep fail.
func (b *Box[P]) Interrupt() Sleep {
	for {
		s := b.state.Load()
		next := s&^(asleep|noHandoff) | pending
		if s == next || b.state.CompareAndSwap(s, next) {
			return Sleep(s & asleep)
		}
	}
}

// Asleep reports whether the receiver sleeps.
func (b *Box[P]) Asleep() bool { return b.state.Load()&asleep != 0 }

// Sleeping returns how the receiver sleeps: Awake, Idle or Parked.
func (b *Box[P]) Sleeping() Sleep { return Sleep(b.state.Load() & asleep) }

// Closed reports whether the Box has been closed or sealed.
func (b *Box[P]) Closed() bool { return b.state.Load()&closed != 0 }

// CloseLocked refuses all further mail but signals, and fails the waiting senders.
func (b *Box[P]) CloseLocked() { b.shut(closed) }

// SealLocked refuses everything. Only the receiver calls it.
func (b *Box[P]) SealLocked() { b.shut(closed | sealed) }

func (b *Box[P]) shut(bits uint32) {
	b.state.Or(bits)
	if q := b.queue; q != nil {
		for o := q.offers.Front(); o != nil; o = q.offers.Front() {
			if o.inUse || o.seen {
				q.accept(o)
			} else {
				q.finish(o, refused)
			}
		}
	}
}

// EmptyLocked reports whether there is no mail. Only the receiver calls it.
func (b *Box[P]) EmptyLocked() bool {
	q := b.queue
	return b.handed.slot == vacant && (q == nil || len(q.in) == 0 && len(q.out) == 0)
}
