package sched

import (
	"runtime"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/labels"
)

const (
	// watchEvery is the watcher's sleep. An otherwise idle Go program rounds it
	// up to a millisecond.
	watchEvery = 250 * time.Microsecond

	// patience is how many times the watcher looks for a worker's answer: some
	// tens of microseconds. It is a count because a bubble's clock stands still.
	patience = 1 << 15

	// Handlers that block come in crowds, so for eagerRounds after an eviction
	// the watcher does not sleep, and waits for an answer only briefly.
	eagerRounds   = 32
	eagerPatience = 1 << 8

	// A chain of hops leaves its queue empty half the time, so the watcher ends
	// only when it has found no work this many times running.
	lingerRounds = 8
)

// watcherState passes from each watcher to the next, which so allocates nothing.
type watcherState struct {
	main     func()
	timer    *time.Timer
	suspects []suspect
	swept    time.Duration // when it last looked at the direct runs
}

// watch upholds the invariant. It follows every addition of a task.
func (s *Scheduler) watch() {
	if !s.watching.Load() {
		s.startWatcher()
	}
}

func (s *Scheduler) startWatcher() {
	if s.watching.Swap(true) {
		return
	}
	s.mu.Lock()
	s.running++
	s.mu.Unlock()
	go s.watcherState.main()
}

func (s *Scheduler) watcher() {
	defer s.ended()
	w := &s.watcherState
	labels.Clear()
	eager, idle := 0, lingerRounds-1
	for {
		w.suspects = s.probe(w.suspects[:0])
		looks := patience
		if eager > 0 {
			eager--
			looks = eagerPatience
		}
		if s.evict(w.suspects, looks) {
			eager = eagerRounds
		}
		if eager > 0 || s.virtual {
			// A sleep in a bubble would move its clock with work still queued.
			runtime.Gosched()
		} else {
			if w.timer == nil {
				w.timer = time.NewTimer(watchEvery)
			} else {
				w.timer.Reset(watchEvery)
			}
			select {
			case <-w.timer.C:
			case <-s.closing:
				runtime.Gosched()
			}
		}
		if idle++; s.busy() {
			idle = 0
		}
		if s.sweepDirect() {
			idle = min(idle, lingerRounds-1)
		}
		if eager == 0 && idle >= lingerRounds {
			s.poller.close()
			s.watching.Store(false)
			if !s.busy() && !s.runningDirect() && !s.poller.open() || s.watching.Swap(true) {
				return
			}
		}
	}
}

func (s *Scheduler) busy() bool {
	for i := range s.queues {
		if s.queues[i].busy() {
			return true
		}
	}
	return s.inboxLen.Load() > 0
}

type suspect struct {
	q *queue
	w *Worker
}

// probe marks the running workers that have work waiting for them.
func (s *Scheduler) probe(suspects []suspect) []suspect {
	inbox := s.inboxLen.Load() > 0
	for i := range s.queues {
		q := &s.queues[i]
		if !inbox && !q.busy() {
			continue
		}
		if w := q.owner.Load(); w == nil {
			s.adopt(q)
		} else if w.state.CompareAndSwap(running, probed) || w.state.Load() == probed {
			suspects = append(suspects, suspect{q, w})
		}
	}
	return suspects
}

// adopt starts a worker on an idle queue that an evicted worker added to.
func (s *Scheduler) adopt(q *queue) {
	s.mu.Lock()
	i := slices.Index(s.idle, q)
	if i < 0 {
		s.mu.Unlock()
		return
	}
	last := len(s.idle) - 1
	s.idle[i], s.idle[last] = s.idle[last], q
	s.startAndUnlock(s.takeIdle(), nil, false)
}

// evict takes their queues from the suspects that do not answer in time.
func (s *Scheduler) evict(suspects []suspect, looks int) (evictedAny bool) {
	for _, x := range suspects {
		for ; looks > 0 && x.w.state.Load() == probed; looks-- { //nolint:revive // the wait is the loop
		}
		// Queues change hands only under the lock, so x.w cannot lose another one here.
		s.mu.Lock()
		stuck := x.q.owner.Load() == x.w && x.w.state.CompareAndSwap(probed, evicted)
		if stuck {
			x.q.owner.Store(nil)
		}
		s.mu.Unlock()
		if stuck {
			s.release(x.q)
			evictedAny = true
		}
	}
	return evictedAny
}
