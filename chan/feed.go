package xchan

import (
	"sync"

	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

// A feed keeps the last few values for cursors to read. It is what is behind a
// Broadcast, a Watch and a Oneshot. The zero feed keeps one value.
type feed[T any] struct {
	mu      sync.Mutex
	ring    []T // grows with use to history+1 values
	history int // how many it keeps besides the latest
	tail    uint64
	closed  bool
	waiting list.List[cursor[T]] // the only cursors it knows, so the rest are collected
}

func (f *feed[T]) oldest() uint64 { return f.tail - uint64(len(f.ring)) }

func (f *feed[T]) slot(seq uint64) *T { return &f.ring[seq%uint64(len(f.ring))] }

// send adds v, and closes f in the same step if v is the last.
func (f *feed[T]) send(v T, last bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return xtc.ErrClosed
	}
	if len(f.ring) <= f.history {
		f.ring = append(f.ring, v)
	} else {
		*f.slot(f.tail) = v
	}
	f.tail++
	f.closed = last
	f.notify()
	return nil
}

func (f *feed[T]) close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.closed = true
	f.notify()
}

func (f *feed[T]) notify() {
	waiting := f.waiting
	f.waiting = list.List[cursor[T]]{}
	for c := waiting.Pop(); c != nil; c = waiting.Pop() {
		c.Settle()
	}
}

func (f *feed[T]) latest() (v T, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.tail > 0:
		return *f.slot(f.tail - 1), nil
	case f.closed:
		return v, xtc.ErrClosed
	}
	return v, ErrEmpty
}

// subscribe starts after the latest value, or with replay at the oldest one kept.
func (f *feed[T]) subscribe(replay bool) *Subscription[T] {
	s := new(Subscription[T])
	c := &s.c
	c.mu, c.src, c.feed = &f.mu, c, f
	f.mu.Lock()
	defer f.mu.Unlock()
	if c.seq = f.tail; replay {
		c.seq = f.oldest()
	}
	return s
}

// A cursor is the source behind a Subscription.
type cursor[T any] struct {
	port[T]
	feed *feed[T]
	seq  uint64 // of the next value to read
	node list.Node[cursor[T]]
}

func (c *cursor[T]) Next() (entry[T], error) {
	f := c.feed
	var missed uint64
	for len(c.back) > 0 {
		// A returned value ages like any other, if a newer one can report the loss.
		e := c.back.takeOldest()
		if e.seq >= f.oldest() || len(c.back) == 0 && c.seq == f.tail {
			e.missed += missed
			return e, nil
		}
		missed += e.missed + 1
	}
	if c.seq == f.tail {
		return entry[T]{}, c.lack(f.closed)
	}
	seq := max(c.seq, f.oldest())
	missed += seq - c.seq
	c.seq = seq + 1
	return entry[T]{*f.slot(seq), seq, missed}, nil
}

func (c *cursor[T]) Settle() {
	c.serve()
	switch {
	case c.takers.Front() == nil:
		c.feed.waiting.Remove(&c.node)
	case !c.node.Linked():
		c.feed.waiting.Push(&c.node, c)
	}
}
