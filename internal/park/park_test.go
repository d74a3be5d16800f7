package park

import (
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
)

// Two goroutines count in turn. A lost wake-up hangs them.
func TestNoWakeUpIsLost(t *testing.T) {
	closed := make(chan struct{})
	close(closed)
	for _, quick := range []bool{false, true} {
		const last = 40000
		var n atomic.Int64
		parkers := [2]Parker{{Quick: quick}, {Quick: quick}}
		count := func(me int64) {
			if me == 1 {
				runtime.LockOSThread()
				defer runtime.UnlockOSThread()
			}
			for mine := me; mine < last; mine += 2 {
				for try := mine; n.Load() != mine; try++ {
					switch try % 5 {
					case 0:
						parkers[me].Select(nil, closed)
					case 1:
						parkers[me].Select(nil, nil)
					default:
						parkers[me].Wait()
					}
				}
				n.Add(1)
				parkers[1-me].Wake()
			}
		}
		done := make(chan struct{})
		go func() { count(1); close(done) }()
		count(0)
		if <-done; n.Load() != last {
			t.Fatal(n.Load())
		}
	}
}

func TestInBubble(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		if !InBubble() {
			t.Error("false inside")
		}
	})
	if InBubble() {
		t.Error("true outside")
	}
}

func TestQuickWaitNeedsNoChannel(t *testing.T) {
	p := &Parker{Quick: true}
	go p.Wake()
	if p.Wait(); (p.ch == nil) != canPark {
		t.Errorf("canPark is %v, and the channel %v", canPark, p.ch)
	}
}
