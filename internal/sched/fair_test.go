package sched

import (
	"bytes"
	"context"
	"runtime/pprof"
	"sync/atomic"
	"testing"
)

// Busy tasks wake each other for good, in each way that a task can be woken, beside some that
// were woken once. Turns are counted, so the test does not depend on the machine's speed.
func TestEveryTaskRunsWithinItsBound(t *testing.T) {
	const busy, waiting = 8, 20
	for _, c := range []struct {
		name                        string
		busyStacked, waitingStacked bool
		bound                       int64
	}{
		{"line beside line", false, false, maxStride},
		{"line beside stack", true, false, maxStride},
		{"stack beside line", false, true, MaxWait},
		{"stack beside stack", true, true, MaxWait},
	} {
		s := start(t, 1)
		s.watching.Store(true) // no watcher, whose evictions would shuffle the tasks
		limit := c.bound * (busy + waiting + 1)
		var turns, served atomic.Int64
		ended := make(chan struct{}, busy)
		var spin runFunc
		spin = func(w *Worker) {
			if turns.Add(1) > limit || served.Load() == waiting {
				ended <- struct{}{}
				return
			}
			s.Ready(w.Place(), task(spin), c.busyStacked)
			s.Ready(w.Place(), task(func(*Worker) { turns.Add(1) }), false) // which displaces it
		}
		s.Submit(task(func(w *Worker) {
			for range waiting {
				s.Ready(w.Place(), task(func(*Worker) {
					if turns.Load() <= limit {
						served.Add(1)
					}
				}), c.waitingStacked)
			}
			for range busy {
				s.Ready(w.Place(), task(spin), c.busyStacked)
			}
		}))
		for range busy {
			<-ended
		}
		if n := served.Load(); n != waiting {
			t.Errorf("%s: %d of %d ran within %d turns", c.name, n, waiting, limit)
		}
	}
}

func TestStackedTasksGoNewestFirstInTheirPlaces(t *testing.T) {
	var q queue
	tasks := make([]Task, 5)
	for i := range tasks {
		tasks[i].stacked = i != 1
		q.push(&tasks[i])
	}
	for turn, want := range []int{4, 1, 0, 3, 2} {
		if oldest := turn == 2; q.take(&oldest) != &tasks[want] {
			t.Errorf("turn %d did not go to task %d", turn, want)
		}
	}
}

func TestTaskTakenEarlyRunsOnce(t *testing.T) {
	s := start(t, 1)
	var runs atomic.Int32
	early, done := task(func(*Worker) { runs.Add(1) }), make(chan struct{})
	var taken bool
	s.Submit(task(func(w *Worker) {
		s.Ready(w.Place(), early, false)
		s.Ready(w.Place(), task(func(*Worker) {}), false)
		if taken = early.TakeEarly(w.Place()); taken { // else the watcher has had it run
			runs.Add(1)
		}
		w.Yield(task(func(*Worker) { close(done) }))
	}))
	<-done
	if taken && runs.Load() != 1 {
		t.Errorf("it ran %d times", runs.Load())
	}
}

func TestWorkerHasNoLabelsOfItsStarter(t *testing.T) {
	s := start(t, 1)
	running, release := make(chan struct{}), make(chan struct{})
	defer close(release)
	pprof.Do(context.Background(), pprof.Labels("request", "first"), func(context.Context) {
		s.Submit(task(func(*Worker) {
			close(running)
			<-release
		}))
	})
	<-running
	var profile bytes.Buffer
	if err := pprof.Lookup("goroutine").WriteTo(&profile, 1); err != nil || bytes.Contains(profile.Bytes(), []byte(`"first"`)) {
		t.Errorf("%v:\n%s", err, &profile)
	}
}
