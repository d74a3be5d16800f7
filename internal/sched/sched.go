// Package sched runs opaque tasks as plain calls on a few goroutines.
//
// # The model
//
// A scheduler has a fixed number of queues and any number of workers. A worker
// is a goroutine, and runs tasks only while it owns a queue. A queue has a run-next
// slot for the task that the running one woke last, and a line for those it displaced.
// New tasks that other new tasks have woken take their places in the line newest
// first, from a stack, so that a tree of spawns unfolds depth first. Work from outside
// goes straight to an idle queue's new worker, or else waits in a shared inbox. A worker
// with nothing to do steals, then gives up its queue and parks as a spare.
//
// A goroutine that has nothing to do but wait for a task can lend it its core instead of
// queueing it: see [Scheduler.RunDirect].
//
// # Fairness
//
// Whatever runs, a worker serves the front of its line at least once in 128 turns, and
// moves the task in its run-next slot to the back. It serves the bottom of the stack once in
// 256 turns for each task in its queue, or in 32,768 if that is sooner. So a task waits for at
// most [MaxWait] turns of its worker for each task that was runnable before it, and for that
// many more. One that is not on the stack waits for 128 each.
//
// A task may block. If it says so ([Worker.Handover]) its queue passes to another
// worker at once. If not, the watcher finds out: it marks the owner of each queue
// that holds work, and takes the queue from one that does not reach the end of a
// turn and clear the mark. The old owner finishes its task and becomes a spare.
//
// # The invariant
//
// While any queue or the inbox holds a task, or a direct run is under way, a watcher
// exists. Whoever adds a
// task then reads the watching flag; the watcher clears the flag and then reads
// the queues; so one sees the other. Every other wake-up serves speed alone, and
// every part of a queue is safe for any goroutine, so that a worker that has not
// yet noticed its eviction does no harm.
//
// # Rejected
//
// A goroutine and a channel per task: a hop through Go's scheduler costs several
// times a call, and an idle goroutine keeps a stack. Waking a second worker for
// the run-next slot, or letting thieves take it: a chain of hops would bounce
// between cores. Spinning before parking: the goroutine that a worker has just
// woken usually waits for that very core. A progress counter: it costs an atomic
// write per turn, where the mark costs a read.
package sched

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/labels"
	"github.com/goxtc/goxtc/internal/park"
)

// maxSpares bounds the parked workers beyond one per queue. They keep their grown
// stacks for the next hand-over.
const maxSpares = 128

// A Runner is the code of a Task.
type Runner interface{ Run(w *Worker) }

// A Task is a unit of work. It may be queued again once it has begun to run.
type Task struct {
	Runner Runner

	state   atomic.Uint32
	stacked bool // see Place.Ready
}

// The states of a Task. The run-next slot does not count as a queue.
const (
	unqueued = iota
	queued
	takenEarly // it has run out of turn, and its entry is still in a queue
)

// markQueued reports whether t needs an entry, or can use the one that it left behind.
func (t *Task) markQueued() bool { return t.state.Swap(queued) == unqueued }

// markTaken follows the removal of t's entry, and reports whether t is to run.
func (t *Task) markTaken() bool { return t.state.Swap(unqueued) == queued }

// TakeEarly reports whether t was waiting in a line, or in the run-next slot of from. The
// caller must then run it or queue it again.
func (t *Task) TakeEarly(from Place) bool {
	return t.state.Load() == queued && t.state.CompareAndSwap(queued, takenEarly) ||
		from.q != nil && from.q.next.Load() == t && from.q.next.CompareAndSwap(t, nil)
}

// A Scheduler runs tasks. An idle one has no running goroutine and no timer.
type Scheduler struct {
	queues  []queue
	epoch   time.Time
	poller  pollerVisit
	virtual bool // in a testing/synctest bubble
	cores   int

	watching  atomic.Bool
	growing   atomic.Bool // a slot for direct runs is being made
	searching atomic.Bool // a worker has been woken to steal
	idleLen   atomic.Int32
	inboxLen  atomic.Int32
	handovers atomic.Uint64

	_ [64]byte // the flags above are read at every hop

	watcherState watcherState

	mu      sync.Mutex
	idle    []*queue
	spares  []*Worker
	inbox   deque
	running int // goroutines
	closed  bool
	closing chan struct{}
	done    chan struct{}
}

// New returns a Scheduler with n queues.
func New(n int) *Scheduler {
	s := &Scheduler{
		queues:  make([]queue, n),
		epoch:   time.Now(),
		virtual: park.InBubble(),
		cores:   runtime.GOMAXPROCS(0),
		closing: make(chan struct{}),
		done:    make(chan struct{}),
	}
	for i := range s.queues {
		q := &s.queues[n-1-i]
		q.index = n - 1 - i
		s.idle = append(s.idle, q)
	}
	s.watcherState.main = s.watcher
	s.idleLen.Store(int32(n))
	return s
}

// Submit queues t from outside any worker.
func (s *Scheduler) Submit(t *Task) {
	s.mu.Lock()
	if q := s.takeIdle(); q != nil {
		s.startAndUnlock(q, t, false)
		return
	}
	if t.markQueued() {
		s.inbox.push(t)
		s.inboxLen.Add(1)
	}
	s.mu.Unlock()
	s.watch()
}

// Handovers returns how many times a queue has left a blocked worker.
func (s *Scheduler) Handovers() uint64 { return s.handovers.Load() }

// Close makes workers end, rather than park, when they run out of work. Tasks
// that are submitted later still run.
func (s *Scheduler) Close() {
	s.mu.Lock()
	s.closed = true
	close(s.closing)
	for _, w := range s.spares {
		w.wake.Wake()
	}
	s.spares = nil
	s.running++
	s.mu.Unlock()
	s.ended()
}

// Go runs f on a goroutine that Done waits for, unless that is closed already.
func (s *Scheduler) Go(f func()) {
	s.mu.Lock()
	s.running++
	s.mu.Unlock()
	go func() {
		defer s.ended()
		labels.Clear()
		f()
	}()
}

// Done is closed after Close, once every goroutine of s has ended.
func (s *Scheduler) Done() <-chan struct{} { return s.done }

// ended is each goroutine's last act.
func (s *Scheduler) ended() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.running--; s.running > 0 || !s.closed {
		return
	}
	s.poller.close()
	select {
	case <-s.done:
	default:
		close(s.done)
	}
}

func (s *Scheduler) takeIdle() *queue {
	n := len(s.idle) - 1
	if n < 0 {
		return nil
	}
	q := s.idle[n]
	s.idle = s.idle[:n]
	s.idleLen.Add(-1)
	return q
}

func (s *Scheduler) putIdle(q *queue) {
	q.owner.Store(nil)
	s.idle = append(s.idle, q)
	s.idleLen.Add(1)
}

// startAndUnlock gives q to a spare or new worker, which runs first if not nil.
func (s *Scheduler) startAndUnlock(q *queue, first *Task, searching bool) {
	var w *Worker
	n := len(s.spares) - 1
	if n >= 0 {
		w, s.spares[n] = s.spares[n], nil
		s.spares = s.spares[:n]
	} else {
		w = &Worker{s: s, wake: park.Parker{Quick: !s.virtual}}
		w.state.Store(away)
		s.running++
	}
	w.q, w.first, w.searching = q, first, searching
	q.owner.Store(w)
	s.mu.Unlock()
	if n >= 0 {
		w.wake.Wake()
	} else {
		go w.main()
	}
}

// release finds q, which its owner has left, a new worker if there is work.
func (s *Scheduler) release(q *queue) {
	s.handovers.Add(1)
	s.mu.Lock()
	if q.busy() || s.inbox.len() > 0 {
		s.startAndUnlock(q, nil, false)
		return
	}
	s.putIdle(q)
	s.mu.Unlock()
}

// share wakes a worker to steal, unless all are busy or one is on its way.
func (s *Scheduler) share() {
	if s.idleLen.Load() == 0 || s.searching.Load() || s.searching.Swap(true) {
		return
	}
	s.mu.Lock()
	if q := s.takeIdle(); q != nil {
		s.startAndUnlock(q, nil, true)
		return
	}
	s.mu.Unlock()
	s.searching.Store(false)
}
