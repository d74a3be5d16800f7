package mailbox

import "github.com/goxtc/goxtc/internal/buf"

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
func (b *Box) Sleep(how Sleep) bool {
	bits := uint64(how)
	if b.held != 0 {
		bits |= holding
	}
	s := b.state.Load()
	return s&pending == 0 && b.state.CompareAndSwap(s, s|bits)
}

// Unpark ends a Parked sleep that no sender has ended.
func (b *Box) Unpark() {
	if b.state.Load()&asleep != 0 {
		b.state.And(^(asleep | holding))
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
