package sched

import (
	"os"
	"runtime"
	"sync"
	"testing"
	"time"
)

func descriptors(t *testing.T) int {
	open, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		t.Fatal(err)
	}
	return len(open)
}

func TestIdleSchedulerHoldsNoDescriptors(t *testing.T) {
	time.Sleep(time.Microsecond) // Go opens its own poller for the first timer
	before, cores := descriptors(t), runtime.GOMAXPROCS(0)
	s := start(t, cores)
	var busy sync.WaitGroup
	for range cores {
		busy.Add(1)
		var spin *Task
		spin = task(func(w *Worker) {
			if s.poller.open() || time.Since(s.epoch) > time.Second {
				busy.Done()
			} else {
				w.Yield(spin)
			}
		})
		s.Submit(spin)
	}
	busy.Wait()
	for s.watching.Load() || s.busy() || int(s.idleLen.Load()) < cores {
		runtime.Gosched()
	}
	for deadline := time.Now().Add(time.Minute); descriptors(t) > before; runtime.Gosched() {
		if time.Now().After(deadline) {
			t.Fatalf("%d descriptors, from %d", descriptors(t), before)
		}
	}
}
