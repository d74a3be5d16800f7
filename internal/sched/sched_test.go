package sched

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type runFunc func(w *Worker)

func (f runFunc) Run(w *Worker) { f(w) }

func task(f runFunc) *Task { return &Task{Runner: f} }

func start(t *testing.T, queues int) *Scheduler {
	s := New(queues)
	t.Cleanup(func() {
		s.Close()
		<-s.Done()
	})
	return s
}

// Each task makes two more, then misbehaves in one of the ways that a handler can.
func TestEveryTaskRunsOnce(t *testing.T) {
	for _, queues := range []int{1, 2, 8} {
		s := start(t, queues)
		runs := make([]atomic.Int32, 1<<13)
		var wg sync.WaitGroup
		var node func(i int, began chan struct{}) *Task
		node = func(i int, began chan struct{}) *Task {
			wg.Add(1)
			return task(func(w *Worker) {
				defer wg.Done()
				close(began)
				if runs[i].Add(1); 2*i >= len(runs) {
					return
				}
				r, child := rand.New(rand.NewPCG(uint64(i), 0)), make(chan struct{})
				s.Ready(w.Place(), node(2*i, make(chan struct{})), r.IntN(2) == 0)
				s.Ready(w.Place(), node(2*i+1, child), r.IntN(2) == 0)
				switch r.IntN(100) {
				case 0:
					<-child // only the watcher can end this
				case 1:
					w.Handover()
					<-child
				case 2:
					runtime.Goexit()
				case 3:
					runtime.LockOSThread()
				}
			})
		}
		s.Submit(node(1, make(chan struct{})))
		wg.Wait()
		for i := 1; i < len(runs); i++ {
			if n := runs[i].Load(); n != 1 {
				t.Fatalf("%d queues: task %d ran %d times", queues, i, n)
			}
		}
	}
}

func TestRunNextStarvesNothing(t *testing.T) {
	s := start(t, 1)
	var left atomic.Int32
	left.Store(4)
	other := func() *Task { return task(func(*Worker) { left.Add(-1) }) }
	done := make(chan struct{})
	var chain *Task
	chain = task(func(w *Worker) {
		if left.Load() == 0 {
			close(done)
			return
		}
		s.Ready(w.Place(), task(func(*Worker) {}), true) // keeps the stack of spawns from emptying
		s.Ready(w.Place(), chain, false)
	})
	s.Submit(task(func(w *Worker) {
		s.Ready(w.Place(), other(), true)
		s.Ready(w.Place(), other(), true)
		s.Ready(w.Place(), other(), false)
		s.Ready(w.Place(), chain, false)
		s.Submit(other())
	}))
	<-done
}

func TestDequeFollowsItsContents(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	var d deque
	var want []*Task
	for _, target := range []int{100, 3, 20000, 0} {
		for len(want) != target {
			if grow := (len(want) < target) == (r.IntN(4) > 0); grow || len(want) == 0 {
				want = append(want, new(Task))
				d.push(want[len(want)-1])
				continue
			}
			i, pop := 0, d.popOldest
			if r.IntN(2) == 0 {
				i, pop = len(want)-1, d.popNewest
			}
			if pop() != want[i] {
				t.Fatal("wrong task")
			}
			if i == 0 {
				want = want[1:]
			} else {
				want = want[:i]
			}
		}
	}
	if len(d.ring) > keptRing || slices.ContainsFunc(d.ring, func(t *Task) bool { return t != nil }) {
		t.Fatalf("an empty deque keeps %d slots, or a task", len(d.ring))
	}
}
