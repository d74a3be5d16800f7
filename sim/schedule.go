package sim

import (
	"fmt"
	"slices"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// horizon is the virtual time with nothing to run that counts as for ever.
	horizon = 10 * 365 * 24 * time.Hour

	// linger is the virtual time that goroutines get to end after the shutdown.
	linger = time.Hour

	// cleanUpSteps is how long processes get to die once a run has been given up.
	cleanUpSteps = 100_000
)

// schedule runs one task at a time until the run is over. No watcher is needed:
// synctest.Wait returns when the running task has blocked, wherever that is.
func (w *world) schedule() {
	limit, givenUp := int64(w.maxSteps), false
	for {
		synctest.Wait()
		w.checkTest()
		var err error
		switch {
		case w.steps.Load() >= limit && !givenUp:
			err = fmt.Errorf("sim: no end after %d steps: %w%s", limit, xtc.ErrLimit, w.waits())
		case w.steps.Load() >= limit:
			return
		case w.step():
		case w.over.Load() || givenUp:
			if !w.idle(linger) {
				return
			}
		case !w.idle(horizon):
			err = fmt.Errorf("%w:%s", ErrDeadlock, w.waits())
		}
		if err != nil {
			w.fail(err)
			w.endFaults()
			for _, p := range w.loop.Procs() {
				p.Kill()
			}
			limit, givenUp = w.steps.Load()+cleanUpSteps, true
		}
	}
}

// idle lets time pass, and reports whether a task became ready within d.
func (w *world) idle(d time.Duration) bool {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-w.arrival:
		return true
	case <-timer.C:
		return false
	}
}

// step lets a task run, if any can.
func (w *world) step() bool {
	w.mu.Lock()
	w.running = nil
	if len(w.ready) == 0 && len(w.settling) > 0 {
		w.makeReady(w.settling[0])
		w.settling = w.settling[1:]
	}
	if len(w.ready) == 0 {
		w.mu.Unlock()
		return false
	}
	w.mu.Unlock()
	if w.strike() {
		synctest.Wait()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	i := w.pick()
	t := w.ready[i]
	w.ready, t.ready, w.running = slices.Delete(w.ready, i, i+1), false, t
	w.steps.Add(1)
	t.turn <- struct{}{}
	return true
}

// pick chooses among the ready tasks. An even choice seldom leaves a task behind for
// long, as some bugs need, so every other seed goes by priorities that seldom change.
func (w *world) pick() int {
	r := w.stream("order")
	if w.seed%2 == 1 {
		return r.IntN(len(w.ready))
	}
	best := 0
	for i, t := range w.ready {
		if t.priority == 0 || r.IntN(32) == 0 {
			t.priority = r.Uint64() | 1
		}
		if t.priority > w.ready[best].priority {
			best = i
		}
	}
	return best
}

// strike may kill a process, and reports whether it did.
func (w *world) strike() bool {
	if w.killRate == 0 || w.calm.Load() {
		return false
	}
	w.mu.Lock()
	var victims []*task
	if w.stream("kills").Float64() < w.killRate {
		victims = w.processes()
	}
	w.mu.Unlock()
	victims = slices.DeleteFunc(victims, func(t *task) bool {
		return t.proc == w.root || w.victim != nil && !w.victim(proc.PID(t.proc.PID()), t.proc.Name())
	})
	if len(victims) == 0 {
		return false
	}
	p := victims[w.draw("kills")%uint64(len(victims))].proc
	w.note("kill", p)
	p.Kill()
	return true
}
