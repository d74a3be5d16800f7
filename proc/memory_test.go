package proc_test

import (
	"runtime"
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

// leavesNothing checks that f, run in a process, ends with the heap as it began.
func leavesNothing(t *testing.T, f func(t *testing.T, p *proc.Proc)) {
	const slack = 1 << 20
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		heap, goroutines := lt.Heap(), runtime.NumGoroutine()
		f(t, p)
		synctest.Wait()
		if grown := lt.Heap() - heap; grown > slack {
			t.Errorf("the heap grew by %d bytes", grown)
		}
		// Parked workers stay, up to a bound that does not depend on the load.
		if more := runtime.NumGoroutine() - goroutines; more > 2*runtime.GOMAXPROCS(0)+128 {
			t.Errorf("%d more goroutines", more)
		}
		lt.Equal(t, p.Loop().Stats().Procs, 1)
		lt.Equal(t, p.Loop().Stats().Timers, 0)
	})
}

func TestAMillionSpawnsLeaveNothing(t *testing.T) {
	leavesNothing(t, func(t *testing.T, p *proc.Proc) {
		pids := make([]proc.PID, 100)
		for round := range scaled(10_000) {
			for i := range pids {
				switch i {
				case 0:
					pids[i] = lt.Start(t, p, proc.Init(func(q *proc.Proc) (proc.Body, error) {
						q.Every(time.Hour, 0)
						q.Monitor(p.Self())
						return obey, nil
					}), proc.WithLink(), proc.WithName(strconv.Itoa(round)))
				case 1, 2, 3, 4, 5:
					pids[i] = lt.Start(t, p, asFunc(obey))
				default:
					pids[i] = lt.Start(t, p, obey)
				}
				lt.OK(t, pids[i].SendValue(returning(proc.ErrDone)))
			}
			for _, pid := range pids {
				lt.OK(t, pid.Wait(p))
			}
		}
	})
}

func TestWithdrawnMailLeavesNothing(t *testing.T) {
	leavesNothing(t, func(t *testing.T, p *proc.Proc) {
		dead := exited(t, p)
		for range scaled(100_000) {
			p.After(time.Hour, 0).Stop()
			p.After(0, 0).Stop()
			p.Demonitor(p.Monitor(dead))
			p.Demonitor(p.Monitor(p.Self()))
		}
	})
}

func TestTimedReceivesLeaveNothing(t *testing.T) {
	leavesNothing(t, func(t *testing.T, p *proc.Proc) {
		echo := lt.Start(t, p, proc.Handler(func(q *proc.Proc, m proc.Msg) error { return q.SendOwned(m.From, m.Buf) }))
		for range scaled(50_000) {
			lt.OK(t, p.Send(echo, nil))
			next(t, p).Release()
		}
		echo.Stop(nil)
	})
}

func TestKeptPIDDoesNotKeepState(t *testing.T) {
	var kept []proc.PID
	leavesNothing(t, func(t *testing.T, p *proc.Proc) {
		for _, as := range kinds {
			state := make([]byte, 4<<20)
			pid := lt.Start(t, p, as(func(q *proc.Proc, _ proc.Msg) error {
				q.AtExit(func(error) { clear(state) })
				q.After(time.Hour, state)
				lt.OK(t, q.SendValue(q.Self(), state))
				return proc.ErrDone
			}))
			lt.OK(t, pid.Send(nil))
			kept = append(kept, pid)
		}
	})
	runtime.KeepAlive(kept)
}
