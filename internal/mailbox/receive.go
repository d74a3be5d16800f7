package mailbox

import (
	"runtime"

	"github.com/goxtc/goxtc/internal/buf"
)

// The methods in this file are the receiver's alone.

// Pop removes and returns the oldest message, or nil.
func (b *Box) Pop() *buf.Cell {
	if b.first == nil && (b.state.Load()&pending == 0 || !b.refill()) {
		return nil
	}
	c := b.first
	b.Remove(nil, c)
	return c
}

// First returns the oldest message that the receiver has already fetched, or nil.
func (b *Box) First() *buf.Cell { return b.first }

// Handed removes and returns the one message, if that is all that the receiver has
// fetched and it takes no room, as after a hand-over.
func (b *Box) Handed() *buf.Cell {
	c := b.first
	if c == nil || c.Load != 0 || c.Next != nil || c.Ahead != nil {
		return nil
	}
	b.first, b.last = nil, nil
	return c
}

// Ready reports whether there may be mail.
func (b *Box) Ready() bool { return b.first != nil || b.state.Load()&pending != 0 }

// After returns the message after prev, or the oldest if prev is nil.
func (b *Box) After(prev *buf.Cell) *buf.Cell {
	if prev == b.last && b.state.Load()&pending != 0 {
		b.refill()
	}
	if prev == nil {
		return b.first
	}
	return prev.Next
}

// Remove takes out c, which After(prev) returned, and frees its room.
func (b *Box) Remove(prev, c *buf.Cell) {
	if prev == nil {
		b.first = c.Next
	} else {
		prev.Next = c.Next
	}
	if c.Next == nil {
		b.last = prev
	} else {
		buf.Prefetch(c.Ahead)
	}
	c.Next, c.Ahead = nil, nil
	if load := c.Load; load != 0 {
		c.Load = 0
		b.free(load)
	}
}

// Hold takes load of the room for a message that the receiver keeps for later.
func (b *Box) Hold(load uint64) {
	b.held++
	b.Lock()
	b.in += load
	b.Unlock()
}

// Unhold undoes Hold.
func (b *Box) Unhold(load uint64) {
	b.held--
	b.free(load)
}

// Sleep reports whether the receiver now sleeps. If not, it must look again.
// Only a receiver with no mail may sleep Idle; it then touches the Box no more.
func (b *Box) Sleep(how Sleep) bool { return b.sleep(uint64(how)) }

// SleepSelective is a Parked sleep of a receiver that may skip what comes.
func (b *Box) SleepSelective() bool { return b.sleep(uint64(Parked) | holding) }

func (b *Box) sleep(bits uint64) bool {
	if b.held != 0 {
		bits |= holding
	}
	s := b.state.Load()
	return s&pending == 0 && b.state.CompareAndSwap(s, s|bits)
}

// Unpark follows a Parked sleep, and ends it if no sender has.
func (b *Box) Unpark() {
	if b.state.Load()&(asleep|handing) != 0 {
		b.unpark()
	}
}

func (b *Box) unpark() {
	for b.state.And(^(asleep|holding))&handing != 0 {
		runtime.Gosched() // the sender is two writes from done
	}
}

func (b *Box) refill() bool {
	if !b.TryLock() {
		b.backOff()
	}
	head, tail := b.head, b.tail
	b.head, b.tail = nil, nil
	b.state.And(^uint64(pending))
	b.Unlock()
	if head == nil {
		return false
	}
	if b.last == nil {
		b.first = head
	} else {
		b.last.Next = head
	}
	b.last = tail
	return true
}

// free writes out and then reads crowded, and a sender about to wait does the
// reverse, so one of them sees the other.
func (b *Box) free(load uint64) {
	b.out.Add(load)
	if b.crowded.Load() {
		b.admit()
	}
}
