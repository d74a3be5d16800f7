package proc_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

var errOther = errors.New("other")

func TestExitReason(t *testing.T) {
	stop := func(p *proc.Proc) { p.Self().Stop(errBoom) }
	kill := func(p *proc.Proc) { p.Self().Kill() }
	for name, c := range map[string]struct {
		before        func(*proc.Proc)
		returns, want error
		log           []string
	}{
		"done":              {nil, proc.ErrDone, nil, nil},
		"wrapped done":      {nil, fmt.Errorf("x: %w", proc.ErrDone), nil, nil},
		"error":             {nil, errBoom, errBoom, []string{"boom", "name=it", "pid="}},
		"shutdown":          {nil, xtc.ErrShutdown, xtc.ErrShutdown, nil},
		"canceled":          {nil, context.Canceled, context.Canceled, []string{"canceled"}},
		"stop, nil":         {stop, nil, errBoom, []string{"boom"}},
		"stop, canceled":    {stop, context.Canceled, errBoom, []string{"boom"}},
		"stop, error":       {stop, errOther, errOther, []string{"other"}},
		"first stop stands": {func(p *proc.Proc) { stop(p); p.Self().Stop(errOther) }, nil, errBoom, []string{"boom"}},
		"kill, error":       {kill, errOther, xtc.ErrKilled, []string{"killed"}},
		"stop, kill":        {func(p *proc.Proc) { stop(p); kill(p) }, nil, xtc.ErrKilled, []string{"killed"}},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
				pid := watch(t, p, as(obey), proc.WithName("it"))
				lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
					if c.before != nil {
						c.before(q)
					}
					return c.returns
				}))
				lt.Equal(t, reasonOf(t, p, pid), c.want)
				logged(t, p, c.log...)
			})
		})
	}
}

func TestCrashEndsOneProcess(t *testing.T) {
	for name, crash := range map[string]func(*proc.Proc){
		"panic":      func(*proc.Proc) { panic(errBoom) },
		"nil panic":  func(*proc.Proc) { panic(nil) }, //nolint:govet // the case under test
		"Goexit":     func(*proc.Proc) { runtime.Goexit() },
		"after Kill": func(p *proc.Proc) { p.Self().Kill(); panic(1) },
		"locked":     func(*proc.Proc) { runtime.LockOSThread(); panic(1) },
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
				pid, peer := watch(t, p, as(obey)), watch(t, p, obey)
				lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
					lt.OK(t, q.SendValue(peer, returning(proc.ErrDone)))
					crash(q)
					return nil
				}))
				var pe *proc.PanicError
				lt.Equal(t, errors.As(reasonOf(t, p, pid), &pe), true)
				lt.Equal(t, pe.Value != nil && len(pe.Stack) > 0, true)
				lt.OK(t, reasonOf(t, p, peer))
				logged(t, p, "panicked", "TestCrashEndsOneProcess")
			})
		})
	}
}

func TestExitOrder(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		pid := watch(t, p, as(obey), proc.WithName("it"))
		var steps string
		lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
			q.AtExit(func(reason error) {
				steps += "last:" + reason.Error()
				lt.Is(t, pid.Send(nil), xtc.ErrNoProc)
				lt.Is(t, q.Err(), context.Canceled)
				holder, _ := proc.Whereis(q.Loop(), "it")
				lt.Equal(t, holder, pid)
				time.Sleep(time.Second)
				lt.OK(t, q.SendValue(p.Self(), q))
			})
			q.AtExit(func(error) { steps += "goexit "; runtime.Goexit() })
			q.AtExit(func(error) { steps += "panic "; panic(1) })
			q.AtExit(func(error) { q.AtExit(func(error) { steps += "nested " }) })
			return errBoom
		}))
		q := next(t, p).Value.(*proc.Proc)
		lt.Equal(t, next(t, p).Value.(proc.Down).Reason, errBoom)
		lt.OK(t, proc.Register(p.Loop(), "it", p.Self()))
		q.AtExit(func(reason error) { steps += " late:" + reason.Error() })
		lt.Equal(t, steps, "nested panic goexit last:boom late:boom")
		lt.Equal(t, len(lt.Log(p.Loop())), 3)
	})
}

func TestEveryWaitIsInterruptible(t *testing.T) {
	type wait func(ctx context.Context, q *proc.Proc, full proc.PID) error
	recvMatch := func(ctx context.Context, q *proc.Proc, _ proc.PID) error {
		_, err := q.RecvMatch(ctx, nil)
		return err
	}
	withCtx := map[string]wait{
		"RecvMatch": recvMatch,
		"Wait":      func(ctx context.Context, _ *proc.Proc, full proc.PID) error { return full.Wait(ctx) },
		"SendWait": func(ctx context.Context, _ *proc.Proc, full proc.PID) error {
			return proc.SendWait(ctx, full, proc.Msg{Buf: xtc.Alloc(10)})
		},
		"Wait in another goroutine": func(ctx context.Context, _ *proc.Proc, full proc.PID) error {
			errs := make(chan error)
			go func() { errs <- full.Wait(ctx) }()
			return <-errs
		},
		"Start": func(ctx context.Context, _ *proc.Proc, _ proc.PID) error {
			_, err := proc.Init(func(c *proc.Proc) (proc.Body, error) { return deaf, deaf(c) }).Start(ctx)
			return err
		},
	}
	try := func(name string, w wait, cleanup bool) {
		t.Run(fmt.Sprint(name, "/cleanup=", cleanup), func(t *testing.T) {
			eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
				full, pid := lt.Start(t, p, deaf, proc.WithMailboxBytes(10)), watch(t, p, as(obey))
				lt.OK(t, full.Send([]byte{1}))
				lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
					var ctx context.Context = q
					if cleanup {
						ctx = context.WithoutCancel(q)
					}
					return q.SendValue(p.Self(), w(ctx, q, full))
				}))
				noMail(t, p)
				pid.Stop(errBoom)
				want := errBoom
				if cleanup {
					noMail(t, p)
					pid.Kill()
					want = xtc.ErrKilled
				}
				lt.Is(t, lt.Recv[error](t, p), want, context.Canceled)
				lt.Equal(t, reasonOf(t, p, pid), want)
				lt.OK(t, full.Send([]byte{1})) // no sender is left in the queue
				lt.Equal(t, p.Loop().Stats().Timers, 0)
			})
		})
	}
	for name, w := range withCtx {
		try(name, w, false)
		try(name, w, true)
	}
	try("Sleep", func(_ context.Context, q *proc.Proc, _ proc.PID) error { return q.Sleep(time.Hour) }, false)
	try("RecvTimeout", func(_ context.Context, q *proc.Proc, _ proc.PID) error {
		_, err := q.RecvTimeout(time.Hour)
		return err
	}, false)
	try("foreign context", func(_ context.Context, q *proc.Proc, full proc.PID) error {
		return recvMatch(context.Background(), q, full)
	}, false)
}

func TestProcIsAContext(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		type key struct{}
		parent, cancel := context.WithCancel(context.WithValue(p, key{}, 1))
		pid := lt.Start(t, parent, obey)
		cancel()
		lt.OK(t, pid.SendValue(func(q *proc.Proc) error { return q.SendValue(p.Self(), q) }))
		q := lt.Recv[*proc.Proc](t, p)
		lt.OK(t, q.Err())
		lt.OK(t, context.Cause(q))
		lt.Equal(t, q.Value(key{}), nil)
		child, cancel := context.WithTimeout(q, time.Hour)
		defer cancel()
		lt.Equal(t, proc.From(child), q)
		lt.Equal(t, proc.From(context.Background()), nil)
		pid.Stop(errBoom)
		for _, ctx := range []context.Context{q, child} {
			<-ctx.Done()
			lt.Equal(t, ctx.Err(), context.Canceled)
			lt.Equal(t, context.Cause(ctx), errBoom)
		}
		lt.Is(t, p.Self().Wait(p), xtc.ErrInvalid)
	})
}

func TestDrain(t *testing.T) {
	for name, c := range map[string]struct {
		drain   bool
		then    func(proc.PID)
		handled int
		want    error
	}{
		"on":          {true, func(pid proc.PID) { pid.Stop(nil) }, 5, xtc.ErrShutdown},
		"off":         {false, func(proc.PID) {}, 0, xtc.ErrShutdown},
		"cut by Kill": {true, proc.PID.Kill, 0, xtc.ErrKilled},
		"cut by Stop": {true, func(pid proc.PID) { pid.Stop(errBoom) }, 0, errBoom},
	} {
		t.Run(name, func(t *testing.T) {
			eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
				pid := watch(t, p, as(obey), proc.WithDrain(c.drain))
				release, handled := hold(t, pid), 0
				for range 5 {
					lt.OK(t, pid.SendValue(func(q *proc.Proc) error {
						handled++
						return q.Sleep(time.Second)
					}))
				}
				pid.Stop(nil)
				if c.drain {
					lt.Is(t, pid.Send(nil), xtc.ErrNoProc)
				}
				c.then(pid)
				noMail(t, p) // code that has not returned sends no Down
				release()
				lt.Equal(t, reasonOf(t, p, pid), c.want)
				lt.Equal(t, handled, c.handled)
				lt.Equal(t, p.Loop().Stats().Dropped, uint64(5-c.handled))
			})
		})
	}
}

func TestOnlyHandlersDrainByDefault(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for name, want := range map[string]error{"Handler": errBoom, "Init": errBoom, "Func": xtc.ErrShutdown} {
			pid := watch(t, p, kinds[name](obey))
			release := hold(t, pid)
			lt.OK(t, pid.SendValue(returning(errBoom)))
			pid.Stop(nil)
			synctest.Wait()
			release()
			lt.Equal(t, reasonOf(t, p, pid), want)
		}
	})
}
