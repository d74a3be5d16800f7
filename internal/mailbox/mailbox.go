// Package mailbox is a bounded queue with many senders and one receiver, and
// the protocol by which that receiver sleeps without missing a message.
//
// Senders append to a shared list under a lock. The receiver takes that whole
// list at once and works through it alone, so the two sides meet once per batch
// and otherwise keep to a cache line each. Room is the difference between two
// running totals, one written by each side.
//
// The receiver sleeps by one compare-and-swap, which fails if anything came
// since it last looked. Whoever ends a sleep is told, and must wake it. A sender
// that finds it [Idle] takes no lock: it claims the receiver and hands the
// message over, as a channel does to a goroutine that is already receiving. So
// does one that finds it [Parked] and ready for any message.
package mailbox

import (
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
)

// Sleep says how the receiver sleeps, and so how to wake it.
type Sleep uint32

// The receiver's states.
const (
	Awake  Sleep = 0
	Idle   Sleep = 1 // it has no mail and no goroutine: schedule it
	Parked Sleep = 2 // its goroutine waits for new mail

	// High is added to one of those, for the sender that has reached the mark.
	High Sleep = 4
)

const (
	asleep  = uint64(Idle | Parked)
	holding = 1 << 2 // asleep with room held or mail to skip, so a hand-over could pass the limit
	pending = 1 << 3 // the receiver must look again before it sleeps
	closed  = 1 << 4 // only signals are admitted
	sealed  = 1 << 5 // nothing is admitted
	handing = 1 << 6 // a sender is writing to a parked receiver's list
	watched = 1 << 7 // see Watch

	// The rest of the word counts the claims of a watched Box, in the write that a claim
	// makes anyway.
	oneClaim = watched << 1
)

// A load is a count of messages above a count of bytes, so that one atomic store
// frees both. The limits leave each field room for the overshoot of one message.
const (
	byteBits = 36
	byteMask = 1<<byteBits - 1
	MaxCount = 1 << 27
	MaxBytes = 1 << 34
)

// Load returns the room that a message of n bytes takes.
func Load(n int) uint64 { return 1<<byteBits | min(uint64(n), MaxBytes) }

// A Box is a mailbox. Its lock is exported so that the owner can guard state of
// its own with it; only the methods named Locked are called with it held.
type Box struct {
	sync.Mutex
	head, tail *buf.Cell
	in         uint64 // load ever admitted
	seen       uint64 // a recent value of out
	state      atomic.Uint64
	limit      uint64 // a load
	annex      *annex

	first, last *buf.Cell     // the receiver's list
	out         atomic.Uint64 // load ever received
	crowded     atomic.Bool   // senders wait
	held        uint32
}

// SetLimits sets the bounds of a Box that is not yet shared.
func (b *Box) SetLimits(count, bytes int) {
	b.limit = uint64(min(count, MaxCount))<<byteBits | min(uint64(bytes), MaxBytes)
}

// Limits returns the bounds.
func (b *Box) Limits() (count, bytes int) { return int(b.limit >> byteBits), int(b.limit & byteMask) }

// Put admits c, which takes load of the room; zero needs none.
func (b *Box) Put(c *buf.Cell, load uint64) (Sleep, error) {
	if b.Hand(c) {
		return Idle, nil
	}
	return b.Queue(c, load)
}

// Queue is Put for a sender that has just tried Hand.
func (b *Box) Queue(c *buf.Cell, load uint64) (Sleep, error) {
	if s := b.state.Load(); s&(watched-1) == uint64(Parked) && b.state.CompareAndSwap(s, s-uint64(Parked)+handing+s&watched<<1) {
		b.first, b.last = c, c
		b.state.Add(^uint64(handing - 1))
		return Parked, nil
	}
	if !b.TryLock() {
		b.backOff()
	}
	if err := b.check(load); err != nil {
		b.Unlock()
		return Awake, err
	}
	s := b.push(c, load, true)
	b.Unlock()
	return s, nil
}

// backOff takes the lock after leaving it alone for a microsecond or two. Two cores
// that take turns move its cache line for each message; this gives each a run.
func (b *Box) backOff() {
	var idle atomic.Bool
	for range 4 {
		for range 4000 {
			idle.Load()
		}
		if b.TryLock() {
			return
		}
	}
	b.Lock()
}

// Check returns the error that Put would return now.
func (b *Box) Check(load uint64) error {
	b.Lock()
	defer b.Unlock()
	return b.check(load)
}

// SignalLocked admits c without room, even after a close.
func (b *Box) SignalLocked(c *buf.Cell) (Sleep, error) {
	if b.state.Load()&sealed != 0 {
		return Awake, errs.NoProc
	}
	return b.push(c, 0, false), nil
}

// Claim makes the caller the receiver, if that is idle and the Box open and empty.
func (b *Box) Claim() bool {
	s := b.state.Load()
	return s&(watched-1) == uint64(Idle) && b.state.CompareAndSwap(s, s-uint64(Idle)+s&watched<<1)
}

// Hand is Claim that also delivers c.
func (b *Box) Hand(c *buf.Cell) bool {
	if !b.Claim() {
		return false
	}
	b.first, b.last = c, c
	return true
}

// Rouse ends the receiver's sleep, or makes its next attempt to sleep fail.
func (b *Box) Rouse() Sleep {
	for {
		s := b.state.Load()
		next := s&^(asleep|holding) | pending
		if s == next || b.state.CompareAndSwap(s, next) {
			return Sleep(s & asleep)
		}
	}
}

// Closed reports whether the Box has been closed or sealed.
func (b *Box) Closed() bool { return b.state.Load()&closed != 0 }

// CloseLocked refuses all further mail but signals, and fails the waiting senders.
func (b *Box) CloseLocked() { b.shut(closed) }

// CloseIfEmpty is CloseLocked, if there is no mail. Only the receiver calls it.
func (b *Box) CloseIfEmpty() bool {
	b.Lock()
	defer b.Unlock()
	empty := b.first == nil && b.head == nil
	if empty {
		b.shut(closed)
	}
	return empty
}

// Backlog returns the number of messages that take room, plus one unless the
// receiver is asleep.
func (b *Box) Backlog() int {
	b.Lock()
	n := int(b.depth())
	b.Unlock()
	if b.state.Load()&asleep == 0 {
		n++
	}
	return n
}

// Seal refuses everything. Only the receiver calls it.
func (b *Box) Seal() {
	b.Lock()
	b.shut(closed | sealed)
	b.Unlock()
}

// SealIfEmptyLocked is Seal, if there is no mail.
func (b *Box) SealIfEmptyLocked() bool {
	empty := b.first == nil && b.head == nil
	if empty {
		b.shut(closed | sealed)
	}
	return empty
}

func (b *Box) shut(bits uint64) {
	b.state.Or(bits)
	if a := b.annex; a != nil {
		for s := a.senders.Pop(); s != nil; s = a.senders.Pop() {
			s.finish(refused).Wake()
		}
		b.crowded.Store(false)
	}
}

func (b *Box) check(load uint64) error {
	switch {
	case b.state.Load()&closed != 0:
		return errs.NoProc
	case load != 0 && (b.annex != nil && b.annex.senders.Front() != nil || !b.fits(load)):
		return errs.Full
	}
	return nil
}

// fits reads the receiver's total only if its last known value says no.
func (b *Box) fits(load uint64) bool {
	if b.within(load) {
		return true
	}
	b.seen = b.out.Load()
	return b.in == b.seen || b.within(load)
}

func (b *Box) within(load uint64) bool {
	used := b.in - b.seen + load
	return used>>byteBits <= b.limit>>byteBits && used&byteMask <= b.limit&byteMask
}

// push queues c. If bySender is set, the result may have High.
func (b *Box) push(c *buf.Cell, load uint64, bySender bool) (high Sleep) {
	c.Load = load
	b.in += load
	// Until a cell's Ahead is set, it names the oldest cell whose Ahead is not.
	if last := b.tail; last == nil {
		b.head, c.Ahead, c.Place = c, c, 0
	} else if last.Next = c; last.Place < buf.Lookahead {
		c.Ahead, c.Place = last.Ahead, last.Place+1
	} else {
		behind := last.Ahead
		behind.Ahead, c.Ahead, c.Place = c, behind.Next, buf.Lookahead
	}
	b.tail = c
	if b.state.Load()&watched != 0 {
		if b.gauge(); bySender && load != 0 {
			high = b.crossed()
		}
	}
	return high | b.Rouse()
}
