package sched

import (
	"sync"
	"sync/atomic"
)

// maxBatch bounds how many tasks one visit to the inbox or to a victim moves.
const maxBatch = 64

type queue struct {
	next atomic.Pointer[Task]
	size atomic.Int32 // of line and fresh together

	mu    sync.Mutex
	line  deque
	fresh deque

	owner  atomic.Pointer[Worker]
	index  int
	poller pollerVisit

	_ [64]byte
}

func (q *queue) busy() bool { return q.next.Load() != nil || q.size.Load() > 0 }

func (q *queue) takeNext() *Task {
	if q.next.Load() == nil {
		return nil
	}
	return q.next.Swap(nil)
}

func (q *queue) push(d *deque, tasks ...*Task) {
	q.mu.Lock()
	for _, t := range tasks {
		d.push(t)
	}
	q.size.Add(int32(len(tasks)))
	q.mu.Unlock()
}

// source names a place to take a task from.
type source int

const (
	anyWaiting source = iota // the line, else the newest spawn
	newestSpawn
	oldestSpawn
)

func (q *queue) take(from source) (t *Task) {
	if q.size.Load() == 0 {
		return nil
	}
	q.mu.Lock()
	switch {
	case from == anyWaiting && q.line.len() > 0:
		t = q.line.popOldest()
	case q.fresh.len() == 0:
	case from == oldestSpawn:
		t = q.fresh.popOldest()
	default:
		t = q.fresh.popNewest()
	}
	if t != nil {
		q.size.Add(-1)
	}
	q.mu.Unlock()
	return t
}

// steal takes half the line, or else the oldest spawn: in a tree that is the
// largest piece of work.
func (q *queue) steal(into []*Task) []*Task {
	if q.size.Load() == 0 {
		return into
	}
	q.mu.Lock()
	for range min((q.line.len()+1)/2, cap(into)) {
		into = append(into, q.line.popOldest())
	}
	if len(into) == 0 && q.fresh.len() > 0 {
		into = append(into, q.fresh.popOldest())
	}
	q.size.Add(int32(-len(into)))
	q.mu.Unlock()
	return into
}

// A deque is a ring whose size follows its contents. It needs no limit of its
// own, since a task is in at most one.
type deque struct {
	ring       []*Task // a power of two long
	head, tail uint
}

// keptRing is the size below which a ring is not worth shrinking.
const keptRing = 2048

func (d *deque) len() int { return int(d.tail - d.head) }

func (d *deque) at(i uint) **Task { return &d.ring[i&uint(len(d.ring)-1)] }

func (d *deque) push(t *Task) {
	if d.len() == len(d.ring) {
		d.resize(max(2*len(d.ring), 16))
	}
	*d.at(d.tail) = t
	d.tail++
}

func (d *deque) popOldest() *Task {
	d.head++
	return d.clear(d.head - 1)
}

func (d *deque) popNewest() *Task {
	d.tail--
	return d.clear(d.tail)
}

func (d *deque) clear(i uint) *Task {
	slot := d.at(i)
	t := *slot
	*slot = nil
	if len(d.ring) > keptRing && d.len() < len(d.ring)/8 {
		d.resize(len(d.ring) / 4)
	}
	return t
}

func (d *deque) resize(size int) {
	ring, n := make([]*Task, size), d.len()
	for i := range n {
		ring[i] = *d.at(d.head + uint(i))
	}
	*d = deque{ring: ring, tail: uint(n)}
}
