package durable

import (
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// A lane queues work for the store. Its process takes all that has come while it was busy, so
// requests are grouped under load and never wait for company.
type lane[T any] struct {
	mu      sync.Mutex
	queue   []T
	closed  bool
	waiters core.WaitList
}

// push reports false if the lane's process has exited.
func (l *lane[T]) push(v T) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.closed {
		if l.queue = append(l.queue, v); len(l.queue) == 1 {
			l.waiters.WakeAll()
		}
	}
	return !l.closed
}

// serve gives the queue to do until p is stopped, and what is left to fail.
func (l *lane[T]) serve(p *proc.Proc, do func([]T), fail func(T)) error {
	var taken []T
	defer func() {
		l.mu.Lock()
		taken, l.queue, l.closed = append(taken, l.queue...), nil, true
		l.mu.Unlock()
		for _, v := range taken {
			fail(v)
		}
	}()
	w := core.NewWaiter(p, nil)
	defer w.Close()
	for p.Err() == nil {
		l.mu.Lock()
		if w.Await(&l.mu, &l.waiters, "work for the store", func() bool { return len(l.queue) > 0 }) == nil {
			taken, l.queue = l.queue, taken
		}
		l.mu.Unlock()
		do(taken)
		clear(taken)
		taken = taken[:0]
	}
	return nil
}
