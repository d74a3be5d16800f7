package svr_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var later = svr.NewMethod[error, xtc.Buf]("later")

// deferring returns a server that passes out its replies, and then returns the request.
func deferring() (svr.Def[*int], chan svr.Reply[xtc.Buf]) {
	d, replies := def(false), make(chan svr.Reply[xtc.Buf], 8)
	d.Routes = append(d.Routes, svr.HandleDeferred(later, func(_ *int, _ context.Context, err error, r svr.Reply[xtc.Buf]) error {
		replies <- r
		return err
	}))
	return d, replies
}

func TestReplyAnswersOnceWithNoCopy(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		d, replies := deferring()
		s := Start(t, p, d)
		f := later.Go(p, s, nil)
		r, b := <-replies, xtc.Alloc(1<<16)
		alive(t, p, s)
		first := &b.Bytes()[0]
		OK(t, r.Context().Err())
		OK(t, r.Send(b, nil))
		Panics(t, func() { b.Len() })
		Is(t, r.Context().Err(), context.Canceled)
		got, err := f.Wait(p)
		OK(t, err)
		Equal(t, &got.Bytes()[0], first)
		Is(t, r.Send(got, nil), xtc.ErrClosed)
		Equal(t, got.Len(), 1<<16)

		_, err = later.Call(p, s, errBoom)
		failure(t, err, true, errBoom)
		Is(t, (<-replies).Send(got, nil), xtc.ErrClosed)
		Is(t, svr.Reply[int]{}.Send(1, nil), xtc.ErrInvalid)
	})
}

func TestReplySeesItsCallerLeave(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		d, replies := deferring()
		ctx, cancel := context.WithCancelCause(p)
		f := later.Go(ctx, Start(t, p, d), nil)
		r := <-replies
		cancel(errBoom)
		<-r.Context().Done()
		Equal(t, context.Cause(r.Context()), errBoom)
		_, err := f.Wait(p)
		failure(t, err, true, errBoom)
		Is(t, r.Send(xtc.Buf{}, nil), xtc.ErrClosed)
	})
}

func TestTerminateCanAnswerAndTheRestFail(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		d, replies := deferring()
		d.Terminate = func(_ *int, _ *proc.Proc, reason error) {
			_ = (<-replies).Send(xtc.Clone([]byte(reason.Error())), nil)
		}
		s := Start(t, p, d)
		answered, failed := later.Go(p, s, nil), later.Go(p, s, nil)
		synctest.Wait()
		s.Stop(errBoom)
		b, err := answered.Wait(p)
		OK(t, err)
		Equal(t, string(b.Bytes()), "boom")
		_, err = failed.Wait(p)
		failure(t, err, true)
		Equal(t, exitReason(t, err), errBoom)

		d.Init = func(*proc.Proc) (*int, error) { return nil, errBoom }
		d.Terminate = func(*int, *proc.Proc, error) { t.Error("Terminate after a failed Init") }
		_, err = d.Start(p)
		Is(t, err, errBoom)
	})
}

func TestFuture(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s := Start(t, p, def(false))
		free := occupy(t, p, s)
		f := do.Go(p, s, give(4, nil))
		short, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		b := xtc.Alloc(3)
		abandoned := echo.Go(short, s, b)
		_, err := f.Wait(short)
		failure(t, err, true, xtc.ErrTimeout)
		_, err = abandoned.Wait(short)
		failure(t, err, false, xtc.ErrTimeout)
		Equal(t, b.Len(), 3)
		free()
		for range 2 {
			n, err := f.Wait(p)
			OK(t, err)
			Equal(t, n, 4)
		}
		_, err = do.Call(p, s, func(ctx context.Context) (int, error) { return do.Go(ctx, s, give(0, nil)).Wait(ctx) })
		Is(t, err, svr.ErrDeadlock)
	})
}

func TestThenIsATurnAndComesBeforeDown(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s := Start(t, p, def(false))
		free, got := occupy(t, p, s), 0
		p.Monitor(s)
		do.Go(p, s, give(4, svr.Stop(nil))).Then(p, func(n int, err error) error { got = n; return err })
		free()
		Recv[proc.Down](t, p)
		Equal(t, got, 4)

		s = Start(t, p, def(false))
		p.Monitor(s)
		OK(t, do.Cast(p, s, func(ctx context.Context) (int, error) {
			self := proc.From(ctx)
			do.Go(self, s, give(0, errBoom)).Then(self, func(_ int, err error) error { return err })
			return 0, nil
		}))
		Is(t, Recv[proc.Down](t, p).Reason, errBoom)
	})
}

// A moving address gives a new server each time the last has exited.
type moving struct{ servers []proc.PID }

func (m *moving) Resolve(context.Context) (proc.PID, error) {
	pid := m.servers[0]
	if len(m.servers) > 1 {
		m.servers = m.servers[1:]
	}
	return pid, nil
}

func TestOnlyCallsThatNeverStartedAreSentAgain(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		old, next := Start(t, p, def(false)), Start(t, p, def(false))
		addr := func() proc.Addr { return &moving{[]proc.PID{old, next}} }
		var runs atomic.Int32
		started := do.Go(p, addr(), func(context.Context) (int, error) { runs.Add(1); time.Sleep(time.Second); panic("bang") })
		queued := echo.Go(p, addr(), xtc.Clone([]byte("x")))
		alive(t, p, addr())
		b, err := queued.Wait(p)
		OK(t, err)
		Equal(t, string(b.Bytes()), "x")
		_, err = started.Wait(p)
		failure(t, err, true, xtc.ErrNoProc)
		Equal(t, runs.Load(), 1)
	})
}

func TestIdle(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		d, replies := deferring()
		d.Idle, d.Inline = time.Minute/4, true
		s := Start(t, p, d)
		p.Monitor(s)
		time.Sleep(10 * time.Second)
		alive(t, p, s)
		last := time.Now()
		time.Sleep(10 * time.Second)
		OK(t, svr.Inspect(p, s, func(*int) {}))
		OK(t, Recv[proc.Down](t, p).Reason)
		Equal(t, time.Since(last), d.Idle)

		s = Start(t, p, d)
		f := later.Go(p, s, nil)
		time.Sleep(time.Hour)
		OK(t, (<-replies).Send(xtc.Buf{}, nil))
		_, err := f.Wait(p)
		OK(t, errors.Join(err, s.Wait(p)))
	})
}

func TestIdleExitLosesNoCast(t *testing.T) {
	Run(t, func(p *proc.Proc) {
		d := def(false)
		d.Idle = 1
		var accepted, handled atomic.Int32
		for range 500 {
			s := Start(t, p, d)
			for i := 0; i < 20 && do.Cast(p, s, func(context.Context) (int, error) { handled.Add(1); return 0, nil }) == nil; i++ {
				accepted.Add(1)
			}
			OK(t, s.Wait(p))
		}
		Equal(t, handled.Load(), accepted.Load())
	})
}

func TestInfoAndInspect(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		d := def(false)
		OK(t, p.SendValue(Start(t, p, d), "secret"))
		synctest.Wait()
		if log := fmt.Sprint(Log(p.Loop())); !strings.Contains(log, "unexpected message") || strings.Contains(log, "secret") {
			t.Error(log)
		}
		d.Info = func(n *int, _ *proc.Proc, m proc.Msg) error { *n += m.Value.(int); return nil }
		s, got := Start(t, p, d), 0
		OK(t, p.SendValue(s, 3))
		OK(t, svr.Inspect(p, s, func(n *int) { got = *n }))
		Equal(t, got, 3)
		Is(t, svr.Inspect(p, s, func(string) {}), svr.ErrUnhandled)
	})
}

func TestInterceptors(t *testing.T) {
	type key struct{}
	for _, inline := range []bool{false, true} {
		Bubble(t, func(t *testing.T, p *proc.Proc) {
			d, _ := deferring()
			var trace []string
			d.Inline, d.Interceptors = inline, []svr.Interceptor{
				func(ctx context.Context, in svr.Invocation, next func(context.Context) error) error {
					err := next(context.WithValue(ctx, key{}, 5))
					trace = append(trace, fmt.Sprintf("%s %v %v %v", in.Method, in.From == p.Self(), in.Cast, err))
					return err
				},
				func(ctx context.Context, in svr.Invocation, next func(context.Context) error) error {
					switch in.Method {
					case "echo":
						return nil
					case "later":
						return errBoom
					}
					return next(ctx)
				},
			}
			s := Start(t, p, d)
			synctest.Wait()
			n, err := do.Call(p, s, func(ctx context.Context) (int, error) { return ctx.Value(key{}).(int), nil })
			OK(t, err)
			Equal(t, n, 5)
			OK(t, do.Cast(p, s, give(0, nil)))
			_, err = later.Call(p, s, nil)
			Is(t, err, errBoom)
			_, err = echo.Call(p, s, xtc.Alloc(1))
			Is(t, err, svr.ErrUnhandled)
			Equal(t, strings.Join(trace, "; "), "do true false <nil>; do true true <nil>; later true false boom; echo true false <nil>")
		})
	}
}

func TestManyRoutes(t *testing.T) {
	Run(t, func(p *proc.Proc) {
		d := def(false)
		for i := range 20 {
			m := svr.NewMethod[int, int](fmt.Sprint("m", i))
			d.Routes = append(d.Routes, svr.Handle(m, func(*int, context.Context, int) (int, error) { return i, nil }))
		}
		s := Start(t, p, d)
		clear(d.Routes) // the server has its own copy
		n, err := svr.NewMethod[int, int]("m17").Call(p, s, 0)
		OK(t, err)
		Equal(t, n, 17)
	})
}

func TestAnotherProcessCanReceiveUnderAReplysContext(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		d, replies := deferring()
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		later.Go(ctx, Start(t, p, d), nil)
		start := time.Now()
		p.After(time.Minute, "too late")
		_, err := p.RecvMatch((<-replies).Context(), nil)
		Is(t, err, context.DeadlineExceeded)
		Equal(t, time.Since(start), time.Second)
	})
}
