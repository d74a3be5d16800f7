package proc_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestSelectiveReceiveRescans(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for _, v := range []any{"a", 1, "b", 2} {
			lt.OK(t, p.SendValue(p.Self(), v))
		}
		p.After(time.Second, true)
		lt.Equal(t, lt.Recv[bool](t, p), true)
		lt.Equal(t, lt.Recv[int](t, p), 1)
		for _, want := range []any{"a", "b", 2} {
			lt.Equal(t, next(t, p).Value, want)
		}
	})
}

func TestMatchOnlyBorrows(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		lt.OK(t, p.Send(p.Self(), []byte("safe")))
		m, err := p.RecvMatch(p, func(m proc.Msg) bool {
			m.Release()
			lt.Panics(t, func() { m.Move() })                         //xtcvet:ignore the use must panic
			lt.Panics(t, func() { _ = p.SendOwned(p.Self(), m.Buf) }) //xtcvet:ignore the use must panic
			_, err := p.RecvTimeout(0)
			lt.Is(t, err, xtc.ErrInvalid)
			return true
		})
		lt.OK(t, err)
		lt.Equal(t, string(m.Bytes()), "safe")

		lt.OK(t, p.SendValue(p.Self(), 1))
		lt.Panics(t, func() { _, _ = p.RecvMatch(p, func(proc.Msg) bool { panic("in match") }) })
		lt.Equal(t, lt.Recv[int](t, p), 1)
	})
}

func TestReceiveFromWrongGoroutine(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		pid, thief := watch(t, p, as(obey)), watch(t, p, as(obey))
		lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
			errs := make(chan error)
			go func() {
				_, err := q.Recv() //xtcvet:ignore the receive must be refused
				errs <- err
			}()
			lt.Is(t, <-errs, proc.ErrWrongGoroutine)
			lt.OK(t, q.SendValue(p.Self(), q))
			// The thief may well run on the goroutine that q has just used.
			return q.SendValue(thief, func(*proc.Proc) error {
				_, err := q.Recv()
				return err
			})
		}))
		q := lt.Recv[*proc.Proc](t, p)
		lt.Is(t, reasonOf(t, p, thief), proc.ErrWrongGoroutine)
		_, err := q.Recv()
		lt.Is(t, err, proc.ErrWrongGoroutine)
		noMail(t, p)
	})
}

func TestTimeoutsAreExact(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		pid := watch(t, p, as(obey))
		lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
			start := time.Now()
			_, err := q.RecvTimeout(-1)
			lt.Is(t, err, xtc.ErrTimeout, context.DeadlineExceeded)
			_, err = proc.RecvAs[int](q, 3*time.Second)
			lt.Is(t, err, xtc.ErrTimeout)
			lt.Equal(t, time.Since(start), 3*time.Second)
			lt.OK(t, q.Sleep(3*time.Second))
			lt.Equal(t, time.Since(start), 6*time.Second)
			return proc.ErrDone
		}))
		for range 2 { // mail that it does not want neither ends nor prolongs a wait
			lt.OK(t, p.Sleep(2*time.Second))
			lt.OK(t, pid.SendValue("noise"))
		}
		lt.OK(t, reasonOf(t, p, pid))
		lt.Equal(t, p.Loop().Stats().Timers, 0)
	})
}

func TestTimersFireInOrder(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		start := time.Now()
		delays := []time.Duration{3 * time.Second, 1, time.Second, 0, time.Second}
		for i, d := range delays {
			p.After(d, i)
		}
		p.After(xtc.Forever, -1)
		p.After(xtc.Forever-1, -1)
		for _, i := range []int{3, 1, 2, 4, 0} {
			lt.Equal(t, lt.Recv[int](t, p), i)
			lt.Equal(t, time.Since(start), delays[i])
		}
		noMail(t, p)
	})
}

func TestEveryKeepsItsRhythm(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		start := time.Now()
		p.Every(time.Second, "tick")
		lt.OK(t, p.Sleep(5500*time.Millisecond))
		lt.Equal(t, p.Loop().Stats().Timers, 0) // it does not fire while a tick waits
		next(t, p)
		noMail(t, p)
		for _, at := range []time.Duration{6 * time.Second, 7 * time.Second} {
			next(t, p)
			lt.Equal(t, time.Since(start), at)
		}
		lt.Panics(t, func() { p.Every(0, nil) })
	})
}

func TestTimerStopWithdrawsItsTick(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		timers := []proc.Timer{{}, p.After(0, 0), p.After(1, 0), p.Every(1000, 0), p.After(time.Hour, 0)}
		lt.OK(t, p.Sleep(1500))
		for _, timer := range timers {
			timer.Stop()
			timer.Stop()
		}
		lt.Equal(t, p.Loop().Stats().Timers, 0)
		noMail(t, p)
	})
}

func TestTimersEndWithTheirProcess(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		pid := watch(t, p, as(obey), proc.WithDrain(true))
		lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
			q.After(time.Hour, 0)
			q.Every(time.Second, func(q *proc.Proc) error { return q.Sleep(2 * time.Second) })
			q.AtExit(func(error) { q.After(time.Hour, 0) })
			return nil
		}))
		lt.OK(t, p.Sleep(10*time.Second))
		pid.Stop(nil) // a tick is always due, yet the drain ends
		lt.Is(t, reasonOf(t, p, pid), xtc.ErrShutdown)
		synctest.Wait()
		lt.Equal(t, p.Loop().Stats().Timers, 0)
		lt.Equal(t, p.Loop().Stats().Dropped, 0)
	})
}
