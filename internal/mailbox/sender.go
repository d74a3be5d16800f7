package mailbox

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/park"
)

const (
	waiting = iota
	admitted
	refused
)

// A Sender is a place in the queue for room. Whoever frees the room also admits
// the message, so nobody can slip in before the sender has woken.
type Sender struct {
	node  list.Node[Sender]
	cell  *buf.Cell
	load  uint64
	waker *park.Spot
	state atomic.Uint32
}

// Result reports whether the wait is over, and how it ended.
func (s *Sender) Result() (done bool, err error) {
	state := s.state.Load()
	if state == refused {
		err = errs.NoProc
	}
	return state != waiting, err
}

func (s *Sender) finish(state uint32) *park.Spot {
	w := s.waker
	s.cell = nil
	s.state.Store(state)
	return w
}

// Enqueue admits c as soon as it is first in line and fits, and then wakes w.
func (b *Box) Enqueue(s *Sender, c *buf.Cell, load uint64, w *park.Spot) Sleep {
	b.Lock()
	defer b.Unlock()
	if b.Closed() {
		s.finish(refused)
		return Awake
	}
	if b.annexed().senders.Front() == nil {
		b.crowded.Store(true)
		if b.fits(load) {
			b.crowded.Store(false)
			s.finish(admitted)
			return b.push(c, load, true)
		}
	}
	s.cell, s.load, s.waker = c, load, w
	s.state.Store(waiting)
	b.annex.senders.Push(&s.node, s)
	return Awake
}

// Withdraw takes s out of the queue. If it is too late, s has a Result.
func (b *Box) Withdraw(s *Sender) Sleep {
	b.Lock()
	b.annex.senders.Remove(&s.node)
	s.cell = nil
	b.Unlock()
	return b.admit() // a smaller message may have waited behind it
}

func (b *Box) admit() (sleep Sleep) {
	var few [4]*park.Spot
	wakers := few[:0]
	b.Lock()
	s := b.annex.senders.Front()
	for ; s != nil && b.fits(s.load); s = b.annex.senders.Front() {
		b.annex.senders.Remove(&s.node)
		sleep |= b.push(s.cell, s.load, false)
		wakers = append(wakers, s.finish(admitted))
	}
	if s == nil {
		b.crowded.Store(false)
	}
	b.Unlock()
	for _, w := range wakers {
		w.Wake()
	}
	return sleep
}
