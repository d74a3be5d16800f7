package batch

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errDevice = errors.New("device fault")

// A task needs some steps of a second each, and then does last, or else finishes.
type task struct {
	steps    int
	last     func(*Job[*task]) error
	released int
}

func define[R any](capacity, active int, cost int64, d Driver[R]) Def[R] {
	return Def[R]{Capacity: capacity, MaxActive: active, MaxCost: cost,
		Init: func(*proc.Proc) (Driver[R], error) { return d, nil }}
}

var timed = Driver[*task]{
	Step: func(ctx context.Context, jobs []*Job[*task]) error {
		if err := proc.From(ctx).Sleep(time.Second); err != nil {
			return err
		}
		for _, j := range jobs {
			if j.Req.steps--; j.Req.steps == 0 && j.Req.last != nil {
				if err := j.Req.last(j); err != nil {
					return err
				}
			} else if j.Req.steps <= 0 {
				j.Finish(nil)
			}
		}
		return nil
	},
	Release: func(k *task, _ error) { k.released++ },
}

func block(j *Job[*task]) error { j.Block(); return nil }

// submit returns once the driver has done what it can about the request.
func submit[R any](t *testing.T, p *proc.Proc, to proc.Addr, req R, cost int64) *Ticket {
	t.Helper()
	ticket, err := Submit(p, to, req, cost)
	lt.OK(t, err)
	synctest.Wait()
	return ticket
}

func refused[R any](t *testing.T, p *proc.Proc, to proc.Addr, req R, cost int64, want error) {
	t.Helper()
	ticket, err := Submit(p, to, req, cost)
	lt.Is(t, err, want)
	lt.Equal(t, ticket, nil)
}

func ends(t *testing.T, p *proc.Proc, ticket *Ticket, want error, inUse bool) {
	t.Helper()
	err := ticket.Wait(p)
	lt.Is(t, err, want)
	lt.Equal(t, errors.Is(err, ErrInUse), inUse)
}

func TestBadInput(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for field, d := range map[string]Def[*task]{
			"Init": {Capacity: 1, MaxActive: 1}, "Capacity": define(0, 1, 0, timed), "MaxActive": define(1, 0, 0, timed),
			"MaxCost": define(1, 1, -1, timed), "Step": define(1, 1, 0, Driver[*task]{}),
		} {
			_, err := d.Start(p)
			lt.Is(t, err, xtc.ErrInvalid)
			lt.Equal(t, strings.Contains(err.Error(), field), true)
		}
		pid, k := lt.Start(t, p, define(1, 1, 5, timed)), &task{steps: 1}
		refused(t, p, pid, k, -1, xtc.ErrInvalid)
		refused(t, p, pid, k, 6, xtc.ErrTooLarge)
		refused(t, p, pid, "other type", 1, xtc.ErrInvalid)
		refused(t, p, p.Self(), k, 1, xtc.ErrInvalid)
		refused(t, p, nil, k, 1, xtc.ErrInvalid)
		refused(t, p, proc.PID{}, k, 1, xtc.ErrNoProc)
		refused(t, p, proc.Named(p.Loop(), "nobody"), k, 1, xtc.ErrNoProc)
		lt.Is(t, Close(p, p.Self()), xtc.ErrInvalid)
		ticket := submit(t, p, pid, k, 5)
		refused(t, p, pid, k, 0, xtc.ErrFull)
		lt.OK(t, ticket.Wait(p))
		lt.OK(t, submit(t, p, pid, k, 5).Wait(p))
	})
}

func TestHugeCostsDoNotOverflow(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid, start := lt.Start(t, p, define(9, 9, 0, timed)), time.Now()
		submit(t, p, pid, &task{steps: 3}, 2)
		submit(t, p, pid, &task{steps: 1}, math.MaxInt64)
		lt.OK(t, submit(t, p, pid, &task{steps: 1}, 1).Wait(p))
		lt.Equal(t, time.Since(start), 5*time.Second)
	})
}

func TestDriverFailures(t *testing.T) {
	for name, c := range map[string]struct {
		last       func(*Job[*task]) error
		want, rest error
	}{
		"error":  {func(*Job[*task]) error { return errDevice }, errDevice, nil},
		"panic":  {func(*Job[*task]) error { panic("fault") }, xtc.ErrNoProc, xtc.ErrNoProc},
		"goexit": {func(*Job[*task]) error { runtime.Goexit(); return nil }, xtc.ErrNoProc, xtc.ErrNoProc},
	} {
		t.Run(name, func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
				pid := lt.Start(t, p, define(4, 3, 0, timed))
				k := &task{steps: 1, last: c.last}
				blocked := submit(t, p, pid, &task{steps: 1, last: block}, 0)
				finished := submit(t, p, pid, &task{steps: 1}, 0)
				failed := submit(t, p, pid, k, 0)
				queued := submit(t, p, pid, &task{steps: 1}, 0)
				ends(t, p, finished, nil, false)
				ends(t, p, failed, c.want, true)
				ends(t, p, queued, c.rest, false)
				blocked.Resume()
				ends(t, p, blocked, c.rest, false)
				lt.Equal(t, k.released, 1)
			})
		})
	}
}

func TestPanicsInReleaseStrandNobody(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := lt.Start(t, p, define(3, 3, 0, Driver[*task]{Step: timed.Step, Release: func(*task, error) { panic("fault") }}))
		first := submit(t, p, pid, &task{steps: 2}, 0)
		a, b := submit(t, p, pid, &task{steps: 9}, 0), submit(t, p, pid, &task{steps: 9}, 0)
		ends(t, p, first, nil, false)
		ends(t, p, a, xtc.ErrNoProc, false)
		ends(t, p, b, xtc.ErrNoProc, false)
	})
}

func TestClosing(t *testing.T) {
	stop := func(_ context.Context, to proc.Addr) error { to.(proc.PID).Stop(nil); return nil }
	kill := func(_ context.Context, to proc.Addr) error { to.(proc.PID).Kill(); return nil }
	for name, c := range map[string]struct {
		stopDriver            func(context.Context, proc.Addr) error
		opts                  []proc.Option
		want, refusal, reason error
		inUse                 bool
	}{
		"drain":    {Drain, nil, nil, xtc.ErrClosed, nil, false},
		"close":    {Close, nil, ErrCanceled, xtc.ErrClosed, nil, false},
		"stop":     {stop, nil, nil, xtc.ErrNoProc, xtc.ErrShutdown, false},
		"no drain": {stop, []proc.Option{proc.WithDrain(false)}, xtc.ErrNoProc, xtc.ErrNoProc, xtc.ErrShutdown, true},
		"kill":     {kill, nil, xtc.ErrNoProc, xtc.ErrNoProc, xtc.ErrKilled, true},
	} {
		t.Run(name, func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
				pid := lt.Start(t, p, define(3, 1, 0, timed), c.opts...)
				p.Monitor(pid)
				active, queued := submit(t, p, pid, &task{steps: 3}, 0), submit(t, p, pid, &task{steps: 3}, 0)
				stopDriver := make(chan error, 1)
				go func() { stopDriver <- c.stopDriver(p, pid) }()
				synctest.Wait()
				refused(t, p, pid, new(task), 0, c.refusal)
				ends(t, p, active, c.want, c.inUse)
				ends(t, p, queued, c.want, false)
				lt.Is(t, lt.Recv[proc.Down](t, p).Reason, c.reason)
				lt.OK(t, <-stopDriver)
			})
		})
	}
}

func TestWaitsThatEndEarly(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := lt.Start(t, p, define(1, 1, 0, timed))
		var own error
		ticket := submit(t, p, pid, &task{steps: 1, last: func(j *Job[*task]) error {
			own = j.Ticket().Wait(p)
			return block(j)
		}}, 0)
		pid.Stop(nil) // a blocked request holds the drain up
		ctx, cancel := context.WithTimeout(p, time.Hour)
		defer cancel()
		lt.Is(t, ticket.Wait(ctx), ErrPending, ErrInUse, context.DeadlineExceeded)
		lt.Equal(t, ticket.waiters.Empty(), true)
		ticket.Resume()
		lt.OK(t, ticket.Wait(p))
		lt.OK(t, ticket.Wait(ctx))
		lt.Is(t, own, svr.ErrDeadlock, ErrPending)
		lt.OK(t, pid.Wait(p))
		ticket.Then(p, func(err error) error { return p.SendValue(p.Self(), fmt.Sprint(err)) })
		lt.Equal(t, lt.Recv[string](t, p), "<nil>")
	})
}

func TestRequestAcceptedDuringAFailedInit(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var ticket *Ticket
		_, err := Def[int]{Capacity: 1, MaxActive: 1, Init: func(q *proc.Proc) (_ Driver[int], err error) {
			ticket, err = Submit(q, q.Self(), 1, 0)
			return Driver[int]{}, errors.Join(err, errDevice)
		}}.Start(p)
		lt.Is(t, err, errDevice)
		ends(t, p, ticket, xtc.ErrNoProc, false)
	})
}

func supervised(s proc.Spec) sup.Tree {
	return sup.Tree{MaxRestarts: 1 << 20, Children: []sup.Child{{Name: "gpu", Spec: s}}}
}

func TestNameFollowsARestart(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		deaf := Driver[*task]{Step: func(ctx context.Context, jobs []*Job[*task]) error {
			time.Sleep(time.Second)
			return timed.Step(ctx, jobs)
		}}
		tree, gpu := lt.Start(t, p, supervised(define(1, 1, 0, deaf))), proc.Named(p.Loop(), "gpu")
		lost := submit(t, p, gpu, &task{steps: 2}, 0)
		pid, _ := proc.Whereis(p.Loop(), "gpu")
		pid.Kill()
		next := submit(t, p, gpu, &task{steps: 2}, 0)
		ends(t, p, lost, xtc.ErrNoProc, true)
		tree.Stop(nil)
		ends(t, p, next, nil, false)
	})
}

// Submitters on real threads race with each way of ending.
func TestAcceptedMeansCompleted(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		ctx, cancel := context.WithTimeout(context.Background(), lt.Patience)
		defer cancel()
		for round := range 120 {
			pid := lt.Start(t, p, define(8, 2, 0, Driver[int]{Step: func(_ context.Context, jobs []*Job[int]) error {
				jobs[0].Finish(nil)
				return nil
			}}))
			var all, begun sync.WaitGroup
			begun.Add(4)
			for range 4 {
				all.Go(func() {
					for i := 0; ; i++ {
						if i == 5 {
							begun.Done()
						}
						ticket, err := Submit(ctx, pid, i, 1)
						if err != nil {
							return
						}
						if i%3 == 0 {
							ticket.Cancel()
						}
						if err := ticket.Wait(ctx); errors.Is(err, ErrPending) {
							t.Error(err)
						}
					}
				})
			}
			begun.Wait()
			[]func(){pid.Kill, func() { pid.Stop(nil) }, func() { _ = Drain(p, pid) }, func() { _ = Close(p, pid) }}[round%4]()
			all.Wait()
			lt.OK(t, pid.Wait(ctx))
		}
	})
}

func TestBlockedJobCanBeFinished(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		blocked := make(chan *Job[*task], 1)
		k := &task{steps: 1, last: func(j *Job[*task]) error { blocked <- j; return block(j) }}
		ticket := submit(t, p, lt.Start(t, p, define(1, 1, 0, timed)), k, 1)
		lt.OK(t, p.Sleep(time.Minute))
		(<-blocked).Finish(errDevice)
		ends(t, p, ticket, errDevice, false)
		lt.Equal(t, k.steps, 0)
		lt.Equal(t, k.released, 1)
	})
}

func TestServerThatAwaitsATicketIsNotIdle(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		ticket := submit(t, p, lt.Start(t, p, define(1, 1, 0, timed)), &task{steps: 1, last: block}, 1)
		var got error
		server := lt.Start(t, p, svr.Def[int]{Idle: time.Second, Init: func(p *proc.Proc) (int, error) {
			ticket.Then(p, func(err error) error { got = err; return nil })
			return 0, nil
		}})
		lt.OK(t, p.Sleep(time.Hour))
		ticket.Cancel()
		lt.OK(t, server.Wait(p))
		lt.Is(t, got, ErrCanceled)
	})
}

func TestDriversControlErrorFailsTheSubmitter(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		driver := lt.Start(t, p, define(1, 1, 0, timed))
		finish := func(j *Job[*task]) error { j.Finish(proc.ErrDone); return nil }
		ticket := submit(t, p, driver, &task{steps: 1, last: finish}, 1)
		for _, f := range []proc.Func{
			func(p *proc.Proc) error { return ticket.Wait(p) },
			func(p *proc.Proc) error {
				ticket.Then(p, func(err error) error { return err })
				_, err := p.Recv()
				return err
			},
		} {
			_, _, err := p.StartMonitor(f)
			lt.OK(t, err)
			lt.Is(t, lt.Recv[proc.Down](t, p).Reason, proc.ErrDone)
		}
	})
}
