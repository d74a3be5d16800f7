package xtc_test

import (
	"context"
	"errors"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var idle proc.Handler = func(*proc.Proc, proc.Msg) error { return nil }

// once starts a handler that runs f and exits. Called from a handler, it puts the
// new one in that worker's run-next slot.
func once(t *testing.T, p *proc.Proc, f func(*proc.Proc)) {
	lt.OK(t, p.Send(lt.Start(t, p, proc.Handler(func(q *proc.Proc, _ proc.Msg) error {
		f(q)
		return proc.ErrDone
	})), nil))
}

func TestErrorsAreDistinct(t *testing.T) {
	all := []error{
		xtc.ErrFull, xtc.ErrNoProc, xtc.ErrTimeout, xtc.ErrClosed, xtc.ErrNameTaken, xtc.ErrTooLarge,
		xtc.ErrLimit, xtc.ErrShutdown, xtc.ErrKilled, xtc.ErrNodeDown, xtc.ErrInvalid,
	}
	for i, a := range all {
		for j, b := range all {
			lt.Equal(t, errors.Is(a, b) || a.Error() == b.Error(), i == j)
		}
	}
	lt.Is(t, xtc.ErrTimeout, context.DeadlineExceeded)
}

func TestShutdownDrainsAndCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, start := lt.New(t, nil, xtc.WithWorkers(-1)), time.Now()
		slow := lt.Start(t, t.Context(), proc.Handler(func(p *proc.Proc, _ proc.Msg) error {
			return p.Sleep(time.Second)
		}), proc.WithLoop(l))
		lt.Start(t, t.Context(), proc.Func(func(p *proc.Proc) error { return p.Sleep(time.Hour) }), proc.WithLoop(l))
		for range 3 {
			lt.OK(t, slow.Send(nil))
		}
		lt.OK(t, l.Shutdown(t.Context()))
		lt.Equal(t, time.Since(start), 3*time.Second)
		_, err := idle.Start(t.Context(), proc.WithLoop(l))
		lt.Is(t, err, xtc.ErrClosed)
		lt.Equal(t, l.Stats(), xtc.Stats{Spawned: 2, Handovers: l.Stats().Handovers})
		lt.Equal(t, len(lt.Log(l)), 0)
	})
}

func TestShutdownNamesWhatItKills(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, gate := lt.New(t), make(chan struct{})
		stuck := proc.Handler(func(*proc.Proc, proc.Msg) error {
			<-gate
			return nil
		})
		for i := range 30 {
			name := map[int]string{29: "stuck"}[i]
			lt.OK(t, lt.Start(t, t.Context(), stuck, proc.WithLoop(l), proc.WithName(name)).Send(nil))
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		err := l.Shutdown(ctx)
		lt.Is(t, err, xtc.ErrTimeout)
		if !strings.Contains(err.Error(), `"stuck"`) || !strings.Contains(err.Error(), "and 10 more") {
			t.Error(err)
		}
		lt.Equal(t, l.Stats().Procs, 30)
		close(gate)
		lt.OK(t, l.Shutdown(t.Context()))
		lt.Equal(t, strings.Count(strings.Join(lt.Log(l), ""), "killed"), 30)
	})
}

func TestShutdownEndsEveryGoroutine(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	l := lt.New(t)
	for range 500 {
		lt.OK(t, lt.Start(t, t.Context(), proc.Handler(func(p *proc.Proc, _ proc.Msg) error {
			return p.Sleep(time.Millisecond)
		}), proc.WithLoop(l)).Send(nil))
	}
	lt.OK(t, l.Shutdown(t.Context()))
}

func TestMaxProcs(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for range 3 {
			pid := lt.Start(t, p, idle)
			_, err := idle.Start(p)
			lt.Is(t, err, xtc.ErrLimit)
			pid.Stop(nil)
			lt.OK(t, pid.Wait(p))
		}
	}, xtc.WithMaxProcs(2))
}

// Each handler starts the next and then blocks until all of them run.
func TestBlockedHandlersDoNotStallTheLoop(t *testing.T) {
	const n = 200
	for name, block := range map[string]func(*proc.Proc, *atomic.Bool, chan struct{}){
		"channel": func(_ *proc.Proc, _ *atomic.Bool, all chan struct{}) { <-all },
		"library": func(p *proc.Proc, open *atomic.Bool, _ chan struct{}) {
			for !open.Load() {
				_ = p.Sleep(time.Millisecond)
			}
		},
		"thread lock": func(_ *proc.Proc, _ *atomic.Bool, all chan struct{}) {
			runtime.LockOSThread()
			<-all
		},
	} {
		body := func(t *testing.T, p *proc.Proc) {
			var open atomic.Bool
			var step func(*proc.Proc, int)
			all := make(chan struct{})
			step = func(q *proc.Proc, i int) {
				once(t, q, func(q *proc.Proc) {
					if i < n {
						step(q, i+1)
					} else {
						open.Store(true)
						close(all)
					}
					block(q, &open, all)
					lt.OK(t, q.SendValue(p.Self(), i))
				})
			}
			step(p, 1)
			for range n {
				lt.Recv[int](t, p)
			}
			if got := p.Loop().Stats().Handovers; workers && got < n-1 {
				t.Errorf("%d hand-overs for %d blocked handlers", got, n)
			}
		}
		t.Run(name, func(t *testing.T) { lt.Run(t, func(p *proc.Proc) { body(t, p) }, xtc.WithWorkers(1)) })
		t.Run(name+" in a bubble", func(t *testing.T) { lt.Bubble(t, body, xtc.WithWorkers(1)) })
	}
}

func TestSpinningHandlerDoesNotStallTheLoop(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		var ran atomic.Bool
		defer ran.Store(true)
		once(t, p, func(q *proc.Proc) {
			once(t, q, func(q *proc.Proc) { lt.OK(t, q.SendValue(p.Self(), true)) })
			for !ran.Load() { //nolint:revive // the spin is the test
			}
		})
		lt.Recv[bool](t, p)
	}, xtc.WithWorkers(1))
}

func TestNothingStarvesUnderSaturation(t *testing.T) {
	var storm func(*testing.T, *proc.Proc, *atomic.Bool)
	storm = func(t *testing.T, p *proc.Proc, over *atomic.Bool) {
		if !over.Load() {
			once(t, p, func(q *proc.Proc) { storm(t, q, over) })
		}
	}
	bounce := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		to, _ := m.Value.(proc.PID)
		if p.SendValue(to, p.Self()) != nil {
			return proc.ErrDone
		}
		return nil
	})
	for _, cores := range []int{1, 2} {
		func() {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
			lt.Run(t, func(p *proc.Proc) {
				var over atomic.Bool
				for range 2 * cores {
					self := lt.Start(t, p, bounce)
					lt.OK(t, self.SendValue(self))
					lt.OK(t, lt.Start(t, p, bounce).SendValue(lt.Start(t, p, bounce)))
					storm(t, p, &over)
				}
				var wg sync.WaitGroup
				for range 20 {
					wg.Add(3)
					once(t, p, func(q *proc.Proc) {
						for range 3 { // the first is buried under the later ones and the storm
							once(t, q, func(*proc.Proc) { wg.Done() })
						}
					})
					p.After(time.Microsecond, true)
					lt.Recv[bool](t, p)
				}
				wg.Wait()
				over.Store(true)
				for p.Loop().Stats().Procs > 1+6*cores {
					runtime.Gosched()
				}
			})
		}()
	}
}

func TestShutdownByAProcessOfTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, result := lt.New(t), make(chan error, 1)
		other := lt.Start(t, t.Context(), idle, proc.WithLoop(l))
		lt.Start(t, t.Context(), proc.Func(func(*proc.Proc) error {
			result <- l.Shutdown(context.Background())
			return nil
		}), proc.WithLoop(l))
		lt.Is(t, <-result, svr.ErrDeadlock)
		lt.OK(t, other.Wait(t.Context()))
	})
}
