// Package park puts one goroutine to sleep until another wakes it.
//
// It does the job of a channel with room for one value. Two goroutine switches
// are most of the cost of a call or of a round trip between Funcs, and a third of
// each was the channel's own lock and queue, so the plain wait goes straight to
// the runtime's scheduler. A channel remains for waits with a select, and where
// the wait must be visible: to the race detector, or in a synctest bubble.
// It also serves on the Go releases and architectures where the other is not tested.
package park

import (
	"sync/atomic"
	"time"
)

// A Parker's states. Any other value is the goroutine that is parked there.
const (
	empty = iota
	woken
	onChannel
)

// A Parker is where one goroutine at a time waits. It remembers one wake-up, so none
// is lost; the goroutine tests its condition in a loop, so a spare one does no harm.
// The zero Parker is ready for use.
type Parker struct {
	state atomic.Uintptr
	ch    chan struct{}

	// Quick, which is fixed before the first use, promises that the goroutine is
	// not in a bubble.
	Quick bool
}

// InBubble reports whether the caller is in a testing/synctest bubble, the only
// place where the clock has no monotonic reading.
func InBubble() bool {
	now := time.Now()
	return now == now.Round(0) //nolint:staticcheck // Equal would ignore that reading
}

// Wake never blocks. It does nothing on a nil Parker.
func (s *Parker) Wake() {
	if s == nil {
		return
	}
	switch old := s.state.Swap(woken); old {
	case empty, woken:
	case onChannel:
		s.ch <- struct{}{}
	default:
		goready(old, 0)
	}
}

// Wait returns after a Wake.
func (s *Parker) Wait() {
	if canPark && s.Quick {
		s.Sleep()
		s.state.Store(empty)
	} else {
		s.Select(nil, nil)
	}
}

// Clear forgets a wake-up. The goroutine must test its condition afterwards.
func (s *Parker) Clear() {
	if s.state.Load() != empty {
		s.state.Swap(empty)
	}
}

// Select returns after a Wake, or once a or b, which may be nil, is closed.
func (s *Parker) Select(a, b <-chan struct{}) {
	if s.ch == nil {
		s.ch = make(chan struct{}, 1)
	}
	if s.state.CompareAndSwap(empty, onChannel) {
		woke := false
		select {
		case <-s.ch:
			woke = true
		case <-a:
		case <-b:
		}
		if !woke && !s.state.CompareAndSwap(onChannel, empty) {
			<-s.ch // a Wake has just seen us
		}
	}
	s.state.Swap(empty) // a read too, which orders us after every Wake so far
}
