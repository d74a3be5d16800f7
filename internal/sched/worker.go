package sched

import (
	"runtime"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/labels"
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

	// The bottom of the stack gets a turn after so many for each waiting task. Such a turn
	// may open another branch of a tree, so more of them would only bury the rest deeper.
	oldestEvery    = 256
	oldestAtLatest = 1 << 15

	// MaxWait is the bound that the package's comment gives.
	MaxWait = 2 * oldestAtLatest

	// Where finding a thread lock is slow, a worker looks this often, and after a new task.
	slowLockCheck = time.Millisecond
)

// A Worker is a goroutine that runs tasks. Only that goroutine may use it.
type Worker struct {
	// Local is for the tasks' own use.
	Local any

	// OnLeave, if a task has set it, is called whenever the worker stops running tasks:
	// at the end of a time slice, at a hand-over and before it parks.
	OnLeave func()

	s        *Scheduler
	q        *queue
	state    atomic.Uint32
	lock     gid.Lock
	turns    int         // until the next checkpoint
	direct   *directSlot // set if it runs tasks for callers, and so never has a queue
	host     Place       // that of its present caller
	until    Condition
	runState uint64 // that of direct, during this run

	stride            int
	sinceOldest       int
	oldestDue         bool
	lockDue           bool
	lockChecked       time.Duration
	checked, sliceEnd time.Duration // zero until the first checkpoint after a park

	wake      park.Parker
	first     *Task
	searching bool

	_ [64]byte
}

// A Place is the queue that a worker has at one moment. Any goroutine may use it, also once
// the worker has moved on. The zero Place is outside the workers.
type Place struct {
	w *Worker
	q *queue
}

// Place returns where the tasks that w wakes should go. A nil Worker has the zero Place.
func (w *Worker) Place() Place {
	switch {
	case w == nil:
		return Place{}
	case w.q == nil:
		return w.host
	}
	return Place{w, w.q}
}

// Index returns the number of the queue, or 0 outside the workers.
func (at Place) Index() int {
	if at.q == nil {
		return 0
	}
	return at.q.index
}

// Ready makes t the next task to run at a Place, or else submits it. If it is displaced
// from there, stacked says that it goes on the stack.
func (s *Scheduler) Ready(at Place, t *Task, stacked bool) {
	if at.q == nil || at.w.state.Load() >= evicted {
		s.Submit(t)
		return
	}
	t.stacked = stacked
	if old := at.q.next.Swap(t); old != nil {
		at.q.push(old)
		s.share()
	}
	s.watch()
}

// Continue counts a turn and reports whether the task may take another. If not,
// and it has more to do, it calls Yield and returns.
func (w *Worker) Continue() bool {
	if w.direct != nil {
		return !w.until.Met() && w.direct.state.Load() == w.runState
	}
	w.turns--
	return w.turns > 0 && w.state.Load() != probed
}

// Successor returns the task that the running one woke last, if nothing stands in the
// way of running that at once. A task that has finished may then do so itself, which
// saves a return and a call, or else must give it to Decline and return.
func (w *Worker) Successor() *Task {
	if w.turns <= 1 || w.q == nil || w.state.Load() != running || w.lock.QuickHeld() || w.lockDue {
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
	if w.q == nil || w.state.Load() >= evicted || !w.q.busy() {
		w.s.Ready(w.Place(), t, false)
		return
	}
	t.stacked = false
	w.q.push(t)
	w.s.share()
	w.s.watch()
}

// Evicted reports whether the watcher caught the running task blocking.
func (w *Worker) Evicted() bool { return w.state.Load() == evicted }

// Direct reports whether w runs its task for a caller.
func (w *Worker) Direct() bool { return w.direct != nil }

// Handover lets what waits for w go on without it, because its task is about to block: its
// queue, or the caller of a direct run.
func (w *Worker) Handover() {
	if w.direct != nil {
		w.host = Place{}
		w.direct.releaseCaller(w.runState)
	} else if w.q != nil && w.leave() {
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
	labels.Clear()     // they are those of whoever happened to start it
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
			if w.lock.QuickHeld() || w.lockDue && w.slowLockHeld() {
				return // the thread may be altered; it ends with this goroutine
			}
		}
		if w.slowLockHeld() {
			return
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
		// Whatever keeps waking itself or others must not hold up the line.
		if w.fetch(); w.q.size.Load() > 0 {
			if t := w.q.takeNext(); t != nil {
				w.q.push(t)
			}
		}
	}
	return w.find()
}

func (w *Worker) find() *Task {
	q := w.q
	if t := q.takeNext(); t != nil {
		return t
	}
	for {
		if t := q.take(&w.oldestDue); t != nil || !w.fetch() && !w.steal() {
			return t
		}
	}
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
	w.q.moveIn(tasks)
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
		if w.slowLockHeld() {
			runtime.Goexit()
		}
		if !w.leave() {
			return false
		}
		// Go polls the network only when a core has nothing to run, or every 10 ms.
		if s := w.s; len(s.queues)-int(s.idleLen.Load()) < s.cores || s.virtual || !s.poller.visit() {
			runtime.Gosched()
		} else {
			s.watch() // which closes the poller's pipe
		}
		w.state.Store(running)
		now = time.Since(w.s.epoch) + 1
		w.sliceEnd = now + timeSlice
	}
	if w.sinceOldest += w.stride; w.sinceOldest >= min(oldestEvery*int(w.q.size.Load()), oldestAtLatest) {
		w.sinceOldest, w.oldestDue = 0, true
	}
	w.checked, w.turns = now, w.stride
	return true
}

// Distrust says that the running task is new. Where finding a thread lock is slow, the worker
// then looks for one before it runs another task.
func (w *Worker) Distrust() { w.lockDue = !w.lock.Quick() }

// slowLockHeld stands in for a look after each turn, on a build where that is slow.
func (w *Worker) slowLockHeld() bool {
	if w.lock.Quick() {
		return false
	}
	now := time.Since(w.s.epoch) + slowLockCheck
	if now-w.lockChecked < slowLockCheck && !w.s.virtual && !w.lockDue {
		return false
	}
	w.lockChecked, w.lockDue = now, false
	return w.lock.Held()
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
