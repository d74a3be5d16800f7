package xchan

import (
	"context"
	"sync"

	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

// A fifo is the source behind a Queue and a Demand.
type fifo[T any] struct {
	port[T]
	mutex    sync.Mutex
	ring     []T // grows with use; its length is a power of two
	head     uint64
	tail     uint64
	capacity int
	metered  bool // each send spends a credit
	credit   int
	closed   bool
	senders  list.List[waiter[T]]
}

func (f *fifo[T]) init(capacity int, metered bool) {
	f.mu, f.src, f.capacity, f.metered = &f.mutex, f, capacity, metered
}

func (f *fifo[T]) slot(seq uint64) *T { return &f.ring[seq&uint64(len(f.ring)-1)] }

// held counts lent values too, so that there is always room for their return.
func (f *fifo[T]) held() int { return int(f.tail-f.head) + len(f.back) + f.lent }

func (f *fifo[T]) Next() (e entry[T], err error) {
	switch {
	case len(f.back) > 0:
		return f.back.takeOldest(), nil
	case f.head == f.tail:
		return e, f.lack(f.closed)
	}
	slot := f.slot(f.head)
	e.value, *slot = *slot, e.value
	e.seq = f.head
	f.head++
	return e, nil
}

func (f *fifo[T]) put(v T) error {
	switch {
	case f.closed:
		return xtc.ErrClosed
	case f.held() >= f.capacity || f.metered && f.credit == 0:
		return xtc.ErrFull
	case f.metered:
		f.credit--
	}
	if old := f.ring; int(f.tail-f.head) == len(old) {
		f.ring = make([]T, max(1, 2*len(old)))
		for seq := f.head; seq != f.tail; seq++ {
			*f.slot(seq) = old[seq&uint64(len(old)-1)]
		}
	}
	*f.slot(f.tail) = v
	f.tail++
	return nil
}

func (f *fifo[T]) Settle() {
	for {
		f.serve()
		if f.pulls > 0 {
			f.prime()
		}
		w := f.senders.Front()
		if w == nil {
			return
		}
		if w.err = f.put(w.entry.value); w.err == xtc.ErrFull {
			return
		}
		f.senders.Remove(&w.node)
		w.waker.Wake()
	}
}

// prime keeps one unit of demand outstanding, however often it is called.
func (f *fifo[T]) prime() {
	if !f.closed {
		f.credit = max(f.credit, 1)
	}
}

// offer sends without waiting. The lock is held.
func (f *fifo[T]) offer(v T) error {
	err := f.put(v)
	if err == nil && f.takers.Front() != nil {
		f.Settle()
	}
	return err
}

func (f *fifo[T]) trySend(v T) error {
	if err := f.lock(); err != nil {
		return err
	}
	defer f.mu.Unlock()
	return f.offer(v)
}

func (f *fifo[T]) send(ctx context.Context, v T) error {
	self, err := f.enter(ctx)
	if err != nil {
		return err
	}
	defer f.mu.Unlock()
	if err := f.offer(v); err != xtc.ErrFull {
		return err
	}
	return f.await(ctx, self, &f.senders, &waiter[T]{entry: entry[T]{value: v}}, "channel send")
}

func (f *fifo[T]) close() {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.closed, f.credit = true, 0
	f.Settle()
}

func (f *fifo[T]) len() int {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	return f.held()
}
