package proc_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// ownGoroutine is a Spec of a user's own.
type ownGoroutine struct{ proc.Handler }

func (s ownGoroutine) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	return s.Handler.Start(ctx, append(opts, proc.WithGoroutine())...)
}

func TestInvalidStart(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		invalid := func(ctx context.Context, s proc.Spec, opts ...proc.Option) {
			t.Helper()
			pid, err := s.Start(ctx, opts...)
			lt.Is(t, err, xtc.ErrInvalid)
			lt.Equal(t, pid, proc.PID{})
		}
		invalid(p, proc.Func(nil))
		invalid(p, proc.Handler(nil))
		invalid(p, proc.Init(nil))
		invalid(p, proc.Init(func(*proc.Proc) (proc.Body, error) { return proc.Handler(nil), nil }))
		invalid(p, obey, proc.WithMailboxCap(0))
		invalid(p, obey, proc.WithMailboxBytes(-1))
		invalid(p, obey, proc.WithName(strings.Repeat("n", 1025)))
		invalid(context.Background(), obey)
		invalid(context.Background(), obey, proc.WithLoop(p.Loop()), proc.WithLink())
		_, _, err := p.StartMonitor(nil)
		lt.Is(t, err, xtc.ErrInvalid)
		lt.Equal(t, p.Loop().Stats().Procs, 1)
	})
}

func TestFailedStartLeavesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		fail order
		want func(error) bool
	}{
		"error":  {returning(errBoom), func(err error) bool { return err == errBoom }},
		"done":   {returning(proc.ErrDone), func(err error) bool { return errors.Is(err, proc.ErrDone) }},
		"panic":  {func(*proc.Proc) error { panic(1) }, func(err error) bool { return errors.As(err, new(*proc.PanicError)) }},
		"killed": {func(q *proc.Proc) error { q.Self().Kill(); return nil }, func(err error) bool { return err == xtc.ErrKilled }},
	} {
		for _, trap := range []bool{false, true} {
			t.Run(fmt.Sprint(name, "/trap=", trap), func(t *testing.T) {
				lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
					p.TrapExits(trap)
					cleaned := false
					_, _, err := p.StartMonitor(proc.Init(func(q *proc.Proc) (proc.Body, error) {
						q.Every(time.Hour, 0)
						q.AtExit(func(error) { time.Sleep(time.Second); cleaned = true })
						return obey, c.fail(q)
					}), proc.WithLink(), proc.WithName("n"))
					if !c.want(err) || !cleaned {
						t.Fatalf("got %v, cleaned up: %v", err, cleaned)
					}
					lt.OK(t, proc.Register(p.Loop(), "n", p.Self()))
					lt.Equal(t, p.Loop().Stats(), xtc.Stats{Procs: 1, Spawned: 2})
					noMail(t, p)
				})
			})
		}
	}
}

func TestOthersSeeWhyInitFailed(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		_, err := proc.Init(func(q *proc.Proc) (proc.Body, error) {
			p.Monitor(q.Self())
			return nil, errBoom
		}).Start(p)
		lt.Equal(t, err, errBoom)
		lt.Equal(t, lt.Recv[proc.Down](t, p).Reason, errBoom)
	})
}

func TestStartEndsWithItsContext(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		slow := proc.Init(func(q *proc.Proc) (proc.Body, error) { return obey, q.Sleep(time.Hour) })
		for range 2 {
			_, err := slow.Start(ctx, proc.WithLink(), proc.WithName("n"))
			lt.Is(t, err, xtc.ErrTimeout)
			lt.Equal(t, p.Loop().Stats(), xtc.Stats{Procs: 1, Spawned: 2})
		}
		noMail(t, p)
		logged(t, p)
	})
}

func TestMailWaitsForInit(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for _, body := range []proc.Body{obey, asFunc(obey)} {
			pid := watch(t, p, proc.Init(func(q *proc.Proc) (proc.Body, error) {
				return body, q.SendValue(q.Self(), returning(errBoom))
			}))
			lt.Equal(t, reasonOf(t, p, pid), errBoom)
		}
	})
}

func TestNames(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		l := p.Loop()
		pid := lt.Start(t, p, as(obey), proc.WithName("a"))
		lt.OK(t, proc.Register(l, "b", pid))
		lt.OK(t, proc.Register(l, "c", pid))
		lt.Is(t, proc.Register(l, "b", p.Self()), xtc.ErrNameTaken)
		lt.Is(t, proc.Register(l, "", pid), xtc.ErrInvalid)
		_, _, err := p.StartMonitor(as(obey), proc.WithName("a"), proc.WithLink())
		lt.Is(t, err, xtc.ErrNameTaken)
		noMail(t, p)
		logged(t, p)
		got, err := proc.Named(l, "a").Resolve(p)
		lt.OK(t, err)
		lt.Equal(t, got, pid)

		proc.Unregister(l, "c")
		proc.Unregister(l, "c")
		lt.OK(t, proc.Register(l, "c", p.Self()))
		pid.Stop(nil)
		lt.OK(t, pid.Wait(p))
		for name, want := range map[string]proc.PID{"a": {}, "b": {}, "c": p.Self()} {
			got, ok := proc.Whereis(l, name)
			lt.Equal(t, got, want)
			lt.Equal(t, ok, name == "c")
		}
		_, err = proc.Named(l, "a").Resolve(p)
		lt.Is(t, err, xtc.ErrNoProc)
	})
}

func TestRun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var child error
		err := proc.Run(t.Context(), func(p *proc.Proc) error {
			lt.Start(t, p, proc.Init(func(q *proc.Proc) (proc.Body, error) {
				q.AtExit(func(reason error) { child = reason })
				return obey, nil
			}))
			return errBoom
		}, quiet)
		lt.Equal(t, err, errBoom)
		lt.Equal(t, child, xtc.ErrShutdown)
		lt.Is(t, proc.Run(t.Context(), nil), xtc.ErrInvalid)

		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		lt.OK(t, proc.Run(ctx, asFunc(obey)))

		gate := make(chan struct{})
		defer close(gate)
		err = proc.Run(t.Context(), func(p *proc.Proc) error {
			_, err := proc.Spawn(p, func(*proc.Proc) error { <-gate; return nil }, proc.WithName("stuck"))
			return err
		}, quiet)
		lt.Is(t, err, xtc.ErrTimeout)
		lt.Equal(t, strings.Contains(err.Error(), `"stuck"`), true)
	})
}

func TestStartGivesThePIDOfABodyThatEndsAtOnce(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		for range 2000 {
			var self proc.PID
			pid, err := proc.Init(func(q *proc.Proc) (proc.Body, error) {
				self = q.Self()
				return proc.Func(func(*proc.Proc) error { return nil }), nil
			}).Start(p)
			lt.OK(t, err)
			lt.Equal(t, pid, self)
		}
	})
}
