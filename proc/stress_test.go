package proc_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// scaled is n, or fewer under the race detector or an emulator.
func scaled(n int) int {
	if testenv.Emulated() {
		return n / 50
	}
	if testenv.Race {
		return n / 10
	}
	return n
}

// stress runs f in real time, for each kind of process and several core counts.
func stress(t *testing.T, f func(t *testing.T, p *proc.Proc, as kind)) {
	for _, cores := range []int{1, 2, 8} {
		for name, as := range kinds {
			t.Run(fmt.Sprint(name, "/", cores), func(t *testing.T) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
				lt.Run(t, func(p *proc.Proc) { f(t, p, as) })
			})
		}
	}
}

func TestStressSendAgainstExit(t *testing.T) {
	type numbered struct{ sender, n int }
	stress(t, func(t *testing.T, p *proc.Proc, as kind) {
		var accepted, handled atomic.Uint64
		for round := range scaled(150) {
			var want [4]int
			total, end := 0, round%4
			dropped := p.Loop().Stats().Dropped
			pid := lt.Start(t, p, as(func(q *proc.Proc, m proc.Msg) error {
				m.Release()
				handled.Add(1)
				v := m.Value.(numbered)
				if want[v.sender]++; v.n != want[v.sender] {
					t.Errorf("got %v, want number %d", v, want[v.sender])
				}
				if total++; end == 0 && total > round {
					return proc.ErrDone
				}
				return nil
			}), proc.WithMailboxCap(1+round%16), proc.WithDrain(true))
			finish := []func(){func() {}, pid.Kill, func() { pid.Stop(nil) }, func() { pid.Stop(errBoom) }}[end]
			var senders sync.WaitGroup
			for id := range want {
				senders.Add(1)
				lt.OK(t, lt.Start(t, p, []proc.Spec{obey, asFunc(obey)}[id%2]).SendValue(func(q *proc.Proc) error {
					defer senders.Done()
					for n := 1; ; n++ {
						err := q.SendValue(pid, numbered{id, n})
						if errors.Is(err, xtc.ErrFull) {
							err = proc.SendWait(q, pid, proc.Msg{Buf: xtc.Alloc(1), Value: numbered{id, n}})
						}
						if err != nil {
							lt.Is(t, err, xtc.ErrNoProc)
							return proc.ErrDone
						}
						if accepted.Add(1); n > round%32 {
							finish()
						}
					}
				}))
			}
			senders.Wait()
			lt.OK(t, pid.Wait(p))
			now := p.Loop().Stats().Dropped
			lt.Equal(t, handled.Load()+now, accepted.Load())
			if end == 2 {
				lt.Equal(t, now, dropped) // a drain loses nothing
			}
		}
	})
}

func TestStressTiesAgainstExit(t *testing.T) {
	stress(t, func(t *testing.T, p *proc.Proc, as kind) {
		p.TrapExits(true)
		for round := range scaled(1500) {
			pid, first, err := p.StartMonitor(as(func(q *proc.Proc, _ proc.Msg) error {
				lt.OK(t, q.SendValue(p.Self(), "last words"))
				return xtc.ErrShutdown
			}))
			lt.OK(t, err)
			if round%3 == 0 {
				go func() { lt.OK(t, pid.Send(nil)) }()
			} else {
				lt.OK(t, p.Send(pid, nil))
			}
			for range round % 4 {
				runtime.Gosched()
			}
			p.Demonitor(p.Monitor(pid))
			refs := map[proc.MonitorRef]bool{first: true, p.Monitor(pid): true}
			linked := p.Link(pid) == nil
			lt.Equal(t, next(t, p).Value, "last words")
			for linked || len(refs) > 0 {
				switch v := next(t, p).Value.(type) {
				case proc.Exit:
					lt.Equal(t, linked && v.PID == pid, true)
					linked = false
				case proc.Down:
					lt.Equal(t, refs[v.Ref], true)
					lt.Equal(t, v.Reason == xtc.ErrShutdown || v.Ref != first && v.Reason == xtc.ErrNoProc, true)
					delete(refs, v.Ref)
				}
			}
			lt.OK(t, pid.Wait(p))
			_, err = p.RecvTimeout(0)
			lt.Is(t, err, xtc.ErrTimeout)
		}
	})
}

// In a ring whose members link and exit at once, a lost signal leaves one alive.
func TestStressLinkedRing(t *testing.T) {
	stress(t, func(t *testing.T, p *proc.Proc, as kind) {
		for range scaled(100) {
			ring := make([]proc.PID, 8)
			for i := range ring {
				ring[i] = watch(t, p, as(obey))
			}
			go ring[0].Stop(nil)
			for i, pid := range ring {
				_ = pid.SendValue(func(q *proc.Proc) error { // it may have exited
					if q.Link(ring[(i+1)%8]) != nil || q.Link(ring[(i+7)%8]) != nil {
						return xtc.ErrShutdown
					}
					return nil
				})
			}
			for range ring {
				lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, xtc.ErrShutdown)
			}
		}
	})
}

// A send or a kill that comes just as its target parks must wake it.
func TestStressNoLostWakeUp(t *testing.T) {
	stress(t, func(t *testing.T, p *proc.Proc, as kind) {
		for round := range scaled(1000) {
			pid := watch(t, p, as(func(q *proc.Proc, m proc.Msg) error { return q.SendOwned(m.From, m.Buf) }))
			for range round % 8 {
				lt.OK(t, p.Send(pid, nil))
				next(t, p).Release()
			}
			pid.Stop([]error{nil, context.Canceled}[round%2])
			if round%3 == 0 {
				pid.Kill()
			}
			lt.Equal(t, lt.Recv[proc.Down](t, p).PID, pid)
		}
	})
}

func TestStressStartAgainstShutdown(t *testing.T) {
	stress(t, func(t *testing.T, p *proc.Proc, as kind) {
		for range scaled(100) {
			l, started := xtc.NewLoop(quiet), make(chan []proc.PID)
			for range 2 {
				go func() {
					var pids []proc.PID
					for range 50 {
						if pid, err := as(obey).Start(p, proc.WithLoop(l)); err == nil {
							pids = append(pids, pid)
						} else if err != xtc.ErrClosed {
							t.Error(err)
						}
						runtime.Gosched()
					}
					started <- pids
				}()
			}
			runtime.Gosched()
			ctx, cancel := context.WithTimeout(p, lt.Patience)
			lt.OK(t, l.Shutdown(ctx))
			cancel()
			for _, pid := range append(<-started, <-started...) {
				lt.Is(t, pid.Send(nil), xtc.ErrNoProc)
			}
		}
	})
}

func TestStressTimerStopAgainstFire(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		for i := range scaled(5000) {
			timer := p.Every(time.Duration(1+i%50)*100, i)
			for range i % 8 {
				runtime.Gosched()
			}
			timer.Stop()
			_, err := p.RecvTimeout(0)
			lt.Is(t, err, xtc.ErrTimeout)
		}
		lt.Equal(t, p.Loop().Stats().Timers, 0)
	})
}
