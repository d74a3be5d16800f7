package sched

import (
	"sync"
	"sync/atomic"
)

// maxBatch bounds how many tasks one visit to the inbox or to a victim moves.
const maxBatch = 64

// A queue is the tasks that wait for one worker. Every part is safe for any goroutine.
type queue struct {
	next atomic.Pointer[Task]
	size atomic.Int32 // of line

	mu    sync.Mutex
	line  deque // a nil entry stands for one task of stack
	stack deque

	owner atomic.Pointer[Worker]
	index int

	slots atomic.Pointer[[]*directSlot] // for callers on the core with this index

	_ [64]byte
}

func (q *queue) busy() bool { return q.next.Load() != nil || q.size.Load() > 0 }

func (q *queue) takeNext() *Task {
	if q.next.Load() == nil {
		return nil
	}
	return q.next.Swap(nil)
}

// push adds t, which has just become runnable, to the back of the line.
func (q *queue) push(t *Task) {
	stacked := t.stacked // once it is marked, a caller may take it
	if !t.markQueued() {
		return
	}
	q.mu.Lock()
	if stacked {
		q.stack.push(t)
		t = nil
	}
	q.line.push(t)
	q.size.Add(1)
	q.mu.Unlock()
}

// moveIn adds tasks that come from another queue or from the inbox.
func (q *queue) moveIn(tasks []*Task) {
	q.mu.Lock()
	for _, t := range tasks {
		q.line.push(t)
	}
	q.size.Add(int32(len(tasks)))
	q.mu.Unlock()
}

// take returns the task at the front of the line, or nil. For an entry of the stack that
// is its newest task, or its oldest if *oldest is set, which take then clears.
func (q *queue) take(oldest *bool) (t *Task) {
	for q.size.Load() > 0 {
		q.mu.Lock()
		if q.line.len() == 0 {
			q.mu.Unlock()
			break
		}
		switch t = q.line.popOldest(); {
		case t != nil:
		case *oldest:
			t, *oldest = q.stack.popOldest(), false
		default:
			t = q.stack.popNewest()
		}
		q.size.Add(-1)
		q.mu.Unlock()
		if t.markTaken() {
			return t
		}
	}
	return nil
}

// steal takes half the line, but of the stack only its oldest task: in a tree that is the
// largest piece of work.
func (q *queue) steal(into []*Task) []*Task {
	q.mu.Lock()
	for range min((q.line.len()+1)/2, cap(into)) {
		t := q.line.popOldest()
		if t == nil {
			into = append(into, q.stack.popOldest())
			break
		}
		into = append(into, t)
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
