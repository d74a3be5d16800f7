package proc_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func linkTo(t *testing.T, pid, peer proc.PID) {
	t.Helper()
	lt.OK(t, pid.SendValue(func(q *proc.Proc) error { return errors.Join(q.Link(peer), q.Link(peer), q.Link(pid)) }))
	synctest.Wait()
}

func TestLinksPassAFailureBothWays(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		left, middle, right := watch(t, p, as(obey)), watch(t, p, as(obey)), watch(t, p, as(obey))
		linkTo(t, left, middle)
		linkTo(t, middle, right)
		lt.OK(t, middle.SendValue(returning(errBoom)))
		for _, pid := range []proc.PID{left, middle, right} {
			lt.Equal(t, reasonOf(t, p, pid), errBoom)
		}
		logged(t, p, middle.String())
	})
}

func TestPeerThatReturnsItsCauseIsNotLogged(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := watch(t, p, proc.Func(func(q *proc.Proc) error {
			lt.Start(t, q, proc.Func(returning(errBoom)), proc.WithLink(), proc.WithName("culprit"))
			<-q.Done()
			return context.Cause(q)
		}))
		lt.Equal(t, reasonOf(t, p, pid), errBoom)
		logged(t, p, "culprit")
	})
}

func TestNormalExitAndUnlinkSpareThePeer(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		lt.Start(t, p, proc.Func(returning(nil)), proc.WithLink())
		pid := lt.Start(t, p, obey, proc.WithLink())
		p.Unlink(pid)
		p.Unlink(proc.PID{})
		pid.Kill()
		noMail(t, p)
	})
}

func TestTrappedExits(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		p.TrapExits(true)
		for _, reason := range []error{nil, errBoom, xtc.ErrShutdown, xtc.ErrKilled} {
			pid := lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
				lt.OK(t, q.Link(p.Self()))
				lt.OK(t, q.SendValue(p.Self(), "first"))
				return reason
			}), proc.WithLink())
			lt.Equal(t, next(t, p).Value, "first")
			lt.Equal(t, next(t, p).Value, any(proc.Exit{PID: pid, Reason: reason}))
			noMail(t, p)
		}
		pid := watch(t, p, proc.Init(func(q *proc.Proc) (proc.Body, error) {
			q.TrapExits(true)
			return obey, nil
		}))
		pid.Stop(errBoom)
		lt.Equal(t, reasonOf(t, p, pid), errBoom)
	})
}

func TestTiesToTheDead(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		failed := lt.Start(t, p, proc.Func(returning(errBoom)))
		lt.OK(t, failed.Wait(p))
		var stranger proc.PID
		lt.OK(t, stranger.UnmarshalText([]byte("xtc1.abc.1")))
		for pid, reason := range map[proc.PID]error{failed: errBoom, exited(t, p): nil, stranger: nil, {}: nil} {
			err := p.Link(pid)
			var ee *proc.ExitError
			lt.Is(t, err, xtc.ErrNoProc)
			lt.Equal(t, errors.As(err, &ee) && !errors.Is(err, errBoom), true)
			lt.Equal(t, *ee, proc.ExitError{PID: pid, Reason: reason})
			ref := p.Monitor(pid)
			lt.Equal(t, lt.Recv[proc.Down](t, p), proc.Down{Ref: ref, PID: pid, Reason: xtc.ErrNoProc})
			p.Demonitor(p.Monitor(pid))
			p.Unlink(pid)
			pid.Stop(nil)
			pid.Kill()
			lt.OK(t, pid.Wait(p))
			lt.Is(t, pid.Send(nil), xtc.ErrNoProc)
			lt.Is(t, proc.Register(p.Loop(), "n", pid), xtc.ErrNoProc)
		}
		noMail(t, p)
	})
}

func TestSignalsNeedNoRoom(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := watch(t, p, proc.Func(func(q *proc.Proc) error {
			q.TrapExits(true)
			lt.OK(t, q.SendValue(q.Self(), 1))
			q.After(time.Second, "tick")
			watch(t, q, proc.Func(returning(nil)), proc.WithLink())
			lt.Recv[string](t, q)
			lt.Recv[proc.Down](t, q)
			lt.Recv[proc.Exit](t, q)
			return q.Send(q.Self(), nil) // the skipped message still counts
		}), proc.WithMailboxCap(1))
		lt.Is(t, reasonOf(t, p, pid), xtc.ErrFull)
	})
}

func TestDemonitor(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		pid := lt.Start(t, p, obey)
		early, late, kept := p.Monitor(pid), p.Monitor(pid), p.Monitor(pid)
		p.Demonitor(early)
		p.Demonitor(proc.MonitorRef{})
		lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
			q.Demonitor(kept) // not its own
			return proc.ErrDone
		}))
		lt.OK(t, pid.Wait(p))
		p.Demonitor(late)
		lt.Equal(t, lt.Recv[proc.Down](t, p), proc.Down{Ref: kept, PID: pid})
		noMail(t, p)
	})
}

func TestLoopsKeepTheirOwnProcesses(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		p.TrapExits(true)
		other := lt.New(t)
		far := watch(t, p, obey, proc.WithLoop(other), proc.WithLink(), proc.WithName("n"))
		lt.Start(t, p, obey, proc.WithName("n"))
		lt.Equal(t, far != p.Self() && textOf(t, far) != textOf(t, p.Self()), true)
		lt.Is(t, proc.Register(p.Loop(), "far", far), xtc.ErrInvalid)
		lt.OK(t, p.SendValue(far, func(q *proc.Proc) error { return q.SendValue(p.Self(), q.Loop()) }))
		lt.Equal(t, lt.Recv[*xtc.Loop](t, p), other)
		lt.OK(t, other.Shutdown(p))
		lt.Equal(t, lt.Recv[proc.Exit](t, p).Reason, xtc.ErrShutdown)
		lt.Equal(t, reasonOf(t, p, far), xtc.ErrShutdown)
	})
}
