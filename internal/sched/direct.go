package sched

import (
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/gid"
)

const (
	// maxSlots bounds the direct runs that are under way on one core: calls within calls,
	// and handlers that have blocked within the watcher's last round.
	maxSlots = 32

	// A swap gives no other goroutine the core, so callers yield once in so many runs.
	yieldEvery = 256
)

// The states of a directSlot. The rest of the word counts its runs.
const (
	slotVacant  = iota
	slotTaken   // the two goroutines are swapping
	slotRunning // the worker runs, and the caller rests in the slot
	slotClosed

	slotMask = 3
	oneRun   = 4
)

// A Condition is what the caller of a direct run waits for.
type Condition interface{ Met() bool }

// A directSlot is where a caller and a worker swap goroutines as coroutines do, which costs
// a fifth of a trip through Go's scheduler. The task cannot simply run on the caller's
// goroutine, because a caller must return at its deadline even if the task ignores that.
//
// An iter.Pull serves only as the place where one of the two rests while the other runs. Its
// own goroutine runs no task, as it could not end with its thread locked. If the run blocks
// or lasts, the caller is released: a new worker swaps with it and has the slot from then
// on, and the old one ends with its task.
type directSlot struct {
	state atomic.Uint64
	s     *Scheduler

	toCaller func() (struct{}, bool) // a worker calls this to rest in the slot
	toWorker func(struct{}) bool     // and a caller this

	// What the caller gives the worker.
	task  *Task
	host  Place
	until Condition

	seen uint64 // the state at the watcher's last look

	_ [64]byte
}

// RunDirect runs t on the caller's core, until it has no more to do or the condition is met.
// It returns earlier if t blocks or takes over a round of the watcher's; t then goes on. It
// reports false, having done nothing, if the caller must queue t instead. The caller is the
// worker from, or else that is nil.
func (s *Scheduler) RunDirect(t *Task, from *Worker, until Condition) bool {
	// A swap with either side locked to its thread would abort the program.
	if lock := gid.NewLock(); s.virtual || !lock.Quick() || lock.QuickHeld() {
		return false
	}
	slot, state := s.takeSlot()
	if slot == nil {
		return false
	}
	slot.task, slot.host, slot.until = t, from.Place(), until
	slot.toWorker(struct{}{})
	slot.state.Store(state + oneRun)
	if from == nil && state/oneRun%yieldEvery == yieldEvery-1 {
		runtime.Gosched()
	}
	return true
}

// takeSlot returns a slot of the caller's core and its vacant state, or else has one made for
// later callers.
func (s *Scheduler) takeSlot() (*directSlot, uint64) {
	core := gid.Core()
	if core >= len(s.queues) {
		core %= len(s.queues)
	}
	q := &s.queues[core]
	slots := q.directSlots()
	for _, slot := range slots {
		if state := slot.state.Load(); state&slotMask == slotVacant && slot.state.CompareAndSwap(state, state+slotTaken) {
			return slot, state
		}
	}
	if len(slots) < maxSlots && !s.growing.Load() && !s.growing.Swap(true) {
		s.Go(func() { s.addSlot(q) })
	}
	return nil, 0
}

func (q *queue) directSlots() []*directSlot {
	if slots := q.slots.Load(); slots != nil {
		return *slots
	}
	return nil
}

func (s *Scheduler) addSlot(q *queue) {
	slot := &directSlot{s: s}
	slot.toCaller, _ = iter.Pull(func(yield func(struct{}) bool) {
		slot.toWorker = yield
		q.slots.Store(new(append(slices.Clip(q.directSlots()), slot)))
		s.growing.Store(false)
		<-s.closing
		// Returning swaps with whoever rests in the slot, which must be its worker.
		for state := slot.state.Load(); state&slotMask != slotVacant || !slot.state.CompareAndSwap(state, slotClosed); state = slot.state.Load() {
			runtime.Gosched()
		}
	})
	slot.serve()
}

// serve is the main function of a slot's worker.
func (slot *directSlot) serve() {
	w := &Worker{s: slot.s, direct: slot, lock: gid.NewLock()}
	defer w.Handover() // after runtime.Goexit or a leftover thread lock
	for {
		if _, ok := slot.toCaller(); !ok {
			return
		}
		t := slot.task
		w.host, w.until = slot.host, slot.until
		slot.task, slot.until = nil, nil
		w.runState = slot.state.Add(slotRunning - slotTaken)
		w.s.watch()
		t.Runner.Run(w)
		w.until = nil
		if w.OnLeave != nil {
			w.OnLeave()
		}
		if w.lock.QuickHeld() || !slot.endRun(w.runState) {
			return
		}
	}
}

// endRun wins the right to swap with the caller of the run that has the given state.
func (slot *directSlot) endRun(state uint64) bool {
	return state != 0 && slot.state.CompareAndSwap(state, state-slotRunning+slotTaken)
}

func (slot *directSlot) releaseCaller(state uint64) {
	if slot.endRun(state) {
		slot.s.Go(slot.serve)
	}
}

// sweepDirect releases the callers whose runs have lasted a whole round, and reports whether
// there have been runs in that round.
func (s *Scheduler) sweepDirect() (active bool) {
	now := time.Since(s.epoch)
	if now-s.watcherState.swept < watchEvery {
		return !s.virtual
	}
	s.watcherState.swept = now
	for i := range s.queues {
		for _, slot := range s.queues[i].directSlots() {
			state := slot.state.Load()
			if state == slot.seen && state&slotMask == slotRunning {
				slot.releaseCaller(state)
			}
			active, slot.seen = active || state != slot.seen, state
		}
	}
	return active
}

func (s *Scheduler) runningDirect() bool {
	for i := range s.queues {
		for _, slot := range s.queues[i].directSlots() {
			if slot.state.Load()&slotMask == slotRunning {
				return true
			}
		}
	}
	return false
}
