package mailbox

import "runtime"

// The methods in this file are the receiver's alone.

// Pop moves the oldest message to m, if there is one.
func (b *Box[P]) Pop(m *Mail[P]) bool {
	if b.Handed() {
		b.PopHanded(m)
		return true
	}
	if (b.mine == nil || len(b.mine.out) == 0) && (b.state.Load()&pending == 0 || !b.fetch()) {
		return false
	}
	b.take(b.mine, b.mine.head, m)
	return true
}

// Handed, PopHanded and SleepAtOnce are the parts of Pop and Sleep that a hop needs. They are
// small enough to be inlined, and each call is a thirtieth of a hop.

// Handed reports whether a sender has handed a message over.
func (b *Box[P]) Handed() bool { return b.handed.slot != vacant }

// PopHanded moves that message to m.
func (b *Box[P]) PopHanded(m *Mail[P]) {
	m.set(&b.handed, takesNoRoom)
	b.handed = Mail[P]{}
}

// SleepAtOnce is Sleep for an open Box with no queue. If it fails, Sleep may not.
func (b *Box[P]) SleepAtOnce(how Sleep) bool {
	return b.mine == nil && b.state.CompareAndSwap(0, uint32(how))
}

// Ready reports whether there may be mail.
func (b *Box[P]) Ready() bool {
	return b.handed.slot != vacant || b.mine != nil && len(b.mine.out) != 0 || b.state.Load()&pending != 0
}

// A selective receive moves a cursor over the mail with Rewind, Peek, Skip and Take.

// Rewind puts the cursor before the oldest message.
func (b *Box[P]) Rewind() {
	if b.mine != nil {
		b.mine.cursor = 0
	}
}

// Peek returns the message at the cursor, or nil. It is valid until the next call.
func (b *Box[P]) Peek() *Mail[P] {
	if b.handed.slot != vacant {
		return &b.handed
	}
	for {
		if q := b.mine; q != nil {
			for q.cursor = max(q.cursor, q.head); q.cursor < len(q.out); q.cursor++ {
				if m := &q.out[q.cursor]; m.slot != vacant {
					if m.slot == copied {
						m.fill()
					}
					return m
				}
			}
		}
		if b.state.Load()&pending == 0 || !b.fetch() {
			return nil
		}
	}
}

// Skip moves the cursor past what Peek returned.
func (b *Box[P]) Skip() {
	if b.handed.slot != vacant {
		b.fetch()
	}
	b.mine.cursor++
}

// Take moves what Peek returned to m.
func (b *Box[P]) Take(m *Mail[P]) {
	if b.handed.slot != vacant {
		b.Pop(m)
	} else {
		b.take(b.mine, b.mine.cursor, m)
	}
}

// Skipped reports whether there is mail before the cursor, when Peek has found none at it.
func (b *Box[P]) Skipped() bool { return b.mine != nil && len(b.mine.out) != 0 }

// take moves slot i of out to m.
func (b *Box[P]) take(q *queue[P], i int, m *Mail[P]) {
	slot := &q.out[i]
	m.set(slot, slot.slot)
	*slot = Mail[P]{}
	if m.slot == copied {
		m.fill()
	}
	if i == q.head && q.vacancies == 0 && i+1 < len(q.out) {
		q.head++
	} else {
		q.vacated(i)
	}
	if q.free(m) {
		b.serveOffers(q)
	}
}

// free counts m out, and reports whether senders wait for its room. It writes the total and
// then reads hasOffers, and a sender about to wait does the reverse, so one sees the other.
func (q *queue[P]) free(m *Mail[P]) bool {
	switch m.slot {
	case takesNoRoom:
		q.freedOther.Add(loadOf(m.Size))
	case takesRoom:
		freed := q.freed.Add(loadOf(m.Size))
		return q.hasOffers.Load() && int64(freed-q.offersDue.Load()) >= 0
	}
	return false
}

func (b *Box[P]) serveOffers(q *queue[P]) {
	b.Lock()
	defer b.Unlock()
	b.acceptOffers(q)
}

// fetch moves the mail that has come to the receiver's side, and reports whether any had.
func (b *Box[P]) fetch() bool {
	paused := b.mine != nil && b.mine.pace.pause()
	b.Lock()
	b.state.And(^uint32(pending))
	if b.handed.slot != vacant { // it is the oldest, as the receiver had no mail
		q := b.lockedQueue()
		q.addedOther += loadOf(b.handed.Size)
		q.out, b.handed = append(q.out, b.handed), Mail[P]{}
	}
	q := b.queue
	if b.mine = q; q == nil || len(q.in) == 0 {
		b.Unlock()
		return false
	}
	q.withdrawnIn = 0
	q.pace.fetched(len(q.in), paused)
	if len(q.out) == 0 {
		q.in, q.out = q.out, q.in
		q.bytesIn, q.bytesOut = q.bytesOut[:0], q.bytesIn
	} else {
		if q.head > len(q.out)/2 {
			q.compact()
		}
		q.out = append(q.out, q.in...)
		clear(q.in)
		q.in = q.in[:0] // bytesIn goes on, and is reused only once out has been empty
	}
	b.Unlock()
	return true
}

// Hold counts a message that the receiver keeps for later. It takes room if metered is set.
func (b *Box[P]) Hold(size uint32, metered bool) {
	b.Lock()
	defer b.Unlock()
	b.mine = b.lockedQueue()
	if b.mine.held++; metered {
		b.mine.added += loadOf(size)
	}
}

// Unhold undoes Hold.
func (b *Box[P]) Unhold(size uint32, metered bool) {
	if b.mine.held--; metered && b.mine.free(&Mail[P]{Size: size, slot: takesRoom}) {
		b.serveOffers(b.mine)
	}
}

// Sleep reports whether the receiver now sleeps. If not, it must look again. Only a
// Selective one may have mail. If Idle, it then touches the Box no more.
func (b *Box[P]) Sleep(how Sleep) bool {
	bits := uint32(how)
	if b.mine != nil && b.state.Load()&pending == 0 {
		if b.releaseQueue(); b.mine != nil {
			bits |= noHandoff
		}
	}
	s := b.state.Load()
	return s&pending == 0 && b.state.CompareAndSwap(s, s|bits)
}

// NeedsUnpark reports whether Unpark has anything to do.
func (b *Box[P]) NeedsUnpark() bool { return b.state.Load()&(asleep|handing) != 0 }

// Unpark follows a Parked sleep, and ends it if no sender has.
func (b *Box[P]) Unpark() {
	for b.state.And(^(asleep|noHandoff))&handing != 0 {
		runtime.Gosched() // the sender is a few writes from done
	}
}

// Close lets go of the memory of a sealed Box whose mail has all been taken.
func (b *Box[P]) Close() {
	if b.mine != nil {
		b.releaseQueue()
	}
}
