package sched

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/park"
)

// A worker's states. The watcher moves it from running to probed to evicted;
// every other change is the worker's own.
const (
	running = iota
	probed
	evicted
	away // parked, yielding or without a queue, so not to be judged
)

const (
	// timeSlice is how long a worker runs before other goroutines get its core.
	timeSlice = 200 * time.Microsecond

	// A stride is the number of turns between checkpoints. It adapts so that the
	// clock is read a few times per slice, whether turns are quick or slow.
	firstStride = 4
	maxStride   = 128

	// The oldest spawn gets a turn at one checkpoint in so many. Each such turn may open
	// another branch of a tree, so more of them would only bury the rest deeper.
	oldestEvery = 1024
)

// A Worker is a goroutine that runs tasks. Only that goroutine may use it.
type Worker struct {
	// Local is for the tasks' own use.
	Local any

	// OnLeave, if a task has set it, is called whenever the worker stops running tasks:
	// at the end of a time slice, at a hand-over and before it parks.
	OnLeave func()

	s         *Scheduler
	q         *queue
	state     atomic.Uint32
	lock      gid.Lock
	turns     int  // until the next checkpoint
	nextFresh bool // the task in q.next has never run

	stride            int
	checks            uint
	checked, sliceEnd time.Duration // zero until the first checkpoint after a park

	wake      park.Spot
	first     *Task
	searching bool

	_ [64]byte
}

// Index returns the number of the worker's queue, or 0 if it has none.
func (w *Worker) Index() int {
	if w.q == nil {
		return 0
	}
	return w.q.index
}

// Ready makes t the next task to run. It is fresh if it has never run.
func (w *Worker) Ready(t *Task, fresh bool) {
	q := w.q
	if w.state.Load() >= evicted {
		w.s.Submit(t)
		return
	}
	if old := q.next.Swap(t); old != nil {
		if w.nextFresh {
			q.push(&q.fresh, old)
		} else {
			q.push(&q.line, old)
		}
		w.s.share()
	}
	w.nextFresh = fresh
	w.s.watch()
}

// Continue counts a turn and reports whether the task may take another. If not,
// and it has more to do, it calls Yield and returns.
func (w *Worker) Continue() bool {
	w.turns--
	return w.turns > 0 && w.state.Load() != probed
}

// Successor returns the task that the running one woke last, if nothing stands in the
// way of running that at once. A task that has finished may then do so itself, which
// saves a return and a call, or else must give it to Decline and return.
func (w *Worker) Successor() *Task {
	if w.turns <= 1 || w.state.Load() != running || w.lock.Held() {
		return nil
	}
	if w.q.next.Load() == nil {
		return nil
	}
	w.turns--
	return w.q.next.Swap(nil)
}

// Decline has the worker run what Successor returned.
func (w *Worker) Decline(t *Task) { w.first = t }

// Yield queues the running task t behind the others.
func (w *Worker) Yield(t *Task) {
	if w.state.Load() >= evicted || !w.q.busy() {
		w.Ready(t, false)
		return
	}
	w.q.push(&w.q.line, t)
	w.s.share()
	w.s.watch()
}

// Evicted reports whether the watcher caught the running task blocking.
func (w *Worker) Evicted() bool { return w.state.Load() == evicted }

// Handover passes the worker's queue on, because its task is about to block.
func (w *Worker) Handover() {
	if w.q != nil && w.leave() {
		q := w.q
		w.q = nil
		w.s.release(q)
	}
}

// leave stops the watcher judging w, and reports whether w still has its queue.
func (w *Worker) leave() bool {
	if w.OnLeave != nil {
		w.OnLeave()
	}
	if w.state.Swap(away) == evicted {
		w.q = nil
	}
	return w.q != nil
}

func (w *Worker) main() {
	defer w.s.ended()
	defer w.Handover() // after runtime.Goexit or a leftover thread lock
	w.lock = gid.NewLock()
	for w.q != nil {
		w.state.Store(running)
		w.stride, w.turns, w.checked = firstStride, firstStride, 0
		t := w.first
		w.first = nil
		if t == nil {
			t = w.find()
		}
		if w.searching {
			w.searching = false
			w.s.searching.Store(false)
			if t != nil {
				w.s.share() // there may be more
			}
		}
		for ; t != nil; t = w.pick() {
			t.Runner.Run(w)
			if w.lock.Held() {
				return // the thread may be altered; it ends with this goroutine
			}
		}
		if w.rest() {
			w.wake.Wait()
		}
	}
}

// pick returns the next task, or nil if there is none or w has lost its queue.
func (w *Worker) pick() *Task {
	if t := w.first; t != nil {
		w.first = nil
		return t
	}
	if w.turns--; w.turns <= 0 || w.state.Load() != running {
		if !w.checkpoint() {
			return nil
		}
		if t := w.overdue(); t != nil {
			return t
		}
	}
	if t := w.q.takeNext(); t != nil {
		return t
	}
	return w.find()
}

func (w *Worker) find() *Task {
	q := w.q
	if t := q.takeNext(); t != nil {
		return t
	}
	if t := q.take(anyWaiting); t != nil {
		return t
	}
	if w.fetch() || w.steal() {
		return q.take(anyWaiting)
	}
	return nil
}

// overdue serves the parts of the queue in rotation, so that none starves.
func (w *Worker) overdue() *Task {
	w.fetch()
	switch w.checks++; {
	case w.checks%oldestEvery == 0:
		return w.q.take(oldestSpawn)
	case w.checks%4 == 0:
		return w.q.take(newestSpawn)
	case w.checks%4 == 2:
		return nil // run-next
	}
	return w.q.take(anyWaiting)
}

// fetch moves a share of the inbox to the line.
func (w *Worker) fetch() bool {
	s := w.s
	if s.inboxLen.Load() == 0 {
		return false
	}
	tasks := make([]*Task, 0, maxBatch)
	s.mu.Lock()
	for range min(s.inbox.len()/len(s.queues)+1, s.inbox.len(), maxBatch) {
		tasks = append(tasks, s.inbox.popOldest())
	}
	s.inboxLen.Add(int32(-len(tasks)))
	s.mu.Unlock()
	return w.keep(tasks)
}

func (w *Worker) steal() bool {
	queues := w.s.queues
	for i := 1; i < len(queues); i++ {
		if victim := &queues[(w.q.index+i)%len(queues)]; victim.size.Load() > 0 &&
			w.keep(victim.steal(make([]*Task, 0, maxBatch))) {
			return true
		}
	}
	return false
}

func (w *Worker) keep(tasks []*Task) bool {
	if len(tasks) == 0 {
		return false
	}
	w.q.push(&w.q.line, tasks...)
	w.s.watch()
	return true
}

// checkpoint answers the watcher and shares the core. It reports whether w still
// has a queue.
func (w *Worker) checkpoint() bool {
	if w.state.Load() != running && !w.state.CompareAndSwap(probed, running) {
		return false
	}
	now := time.Since(w.s.epoch) + 1
	switch took := now - w.checked; {
	case w.checked == 0:
		w.sliceEnd = now + timeSlice
	case took < timeSlice/8:
		w.stride = min(2*w.stride, maxStride)
	case took > timeSlice/2:
		w.stride = max(int(time.Duration(w.stride)*(timeSlice/4)/took), 1)
	}
	if now >= w.sliceEnd {
		if !w.leave() {
			return false
		}
		// Go polls the network only when a core has nothing to run, or every 10 ms.
		if s := w.s; len(s.queues)-int(s.idleLen.Load()) < s.cores || s.virtual || !w.q.poller.visit() {
			runtime.Gosched()
		}
		w.state.Store(running)
		now = time.Since(w.s.epoch) + 1
		w.sliceEnd = now + timeSlice
	}
	w.checked, w.turns = now, w.stride
	return true
}

// rest gives up w's queue, unless work has come, and reports whether w is now a
// spare. If not, and w has no queue, it should end.
func (w *Worker) rest() (spare bool) {
	s := w.s
	owns := w.leave()
	s.mu.Lock()
	if owns && s.inbox.len() == 0 && !w.q.busy() {
		s.putIdle(w.q)
		w.q = nil
	}
	if spare = w.q == nil && !s.closed && len(s.spares) < len(s.queues)+maxSpares; spare {
		s.spares = append(s.spares, w)
	}
	s.mu.Unlock()
	return spare
}
