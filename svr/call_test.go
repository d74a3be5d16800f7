package svr_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBoom = errors.New("boom")

// An action is a request that says what its handler does.
type action = func(ctx context.Context) (int, error)

var (
	do   = svr.NewMethod[action, int]("do")
	echo = svr.NewMethod[xtc.Buf, xtc.Buf]("echo")
)

func def(inline bool) svr.Def[*int] {
	return svr.Def[*int]{
		Init: func(*proc.Proc) (*int, error) { return new(int), nil },
		Routes: []svr.Route[*int]{
			svr.Handle(do, func(_ *int, ctx context.Context, f action) (int, error) { return f(ctx) }),
			svr.Handle(echo, func(_ *int, _ context.Context, b xtc.Buf) (xtc.Buf, error) { return b, nil }),
		},
		Inline: inline,
	}
}

func give(n int, err error) action { return func(context.Context) (int, error) { return n, err } }

// bothWays runs f with a queued and with an inline server.
func bothWays(t *testing.T, f func(t *testing.T, p *proc.Proc, s proc.PID)) {
	for _, inline := range []bool{false, true} {
		t.Run(fmt.Sprint("inline=", inline), func(t *testing.T) {
			Bubble(t, func(t *testing.T, p *proc.Proc) {
				s := Start(t, p, def(inline))
				synctest.Wait()
				f(t, p, s)
			})
		})
	}
}

// occupy keeps s busy until the result is called.
func occupy(t *testing.T, p *proc.Proc, s proc.PID) func() {
	gate := make(chan struct{})
	OK(t, do.Cast(p, s, func(context.Context) (int, error) { <-gate; return 0, nil }))
	synctest.Wait()
	return func() { close(gate) }
}

func failure(t *testing.T, err error, started bool, targets ...error) {
	t.Helper()
	e, ok := errors.AsType[*svr.CallError](err)
	if !ok || e.Started != started {
		t.Fatalf("got %#v, want a CallError with Started %v", err, started)
	}
	Is(t, err, targets...)
}

func exitReason(t *testing.T, err error) error {
	t.Helper()
	e, ok := errors.AsType[*proc.ExitError](err)
	if !ok {
		t.Fatalf("got %v, want an ExitError", err)
	}
	return e.Reason
}

func alive(t *testing.T, p *proc.Proc, s proc.Addr) {
	t.Helper()
	n, err := do.Call(p, s, give(7, nil))
	OK(t, err)
	Equal(t, n, 7)
}

func TestHandlerErrorGoesToTheCaller(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		n, err := do.Call(p, s, give(3, errBoom))
		failure(t, err, true, errBoom)
		e, _ := errors.AsType[*svr.CallError](err)
		Equal(t, fmt.Sprint(n, e.To, e.Method), fmt.Sprint(3, s, "do"))
		alive(t, p, s)
	})
}

func TestPanicEndsTheServerOnly(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		p.Monitor(s)
		_, err := do.Call(p, s, func(context.Context) (int, error) { panic("bang") })
		failure(t, err, true, xtc.ErrNoProc)
		reason := Recv[proc.Down](t, p).Reason
		Equal(t, exitReason(t, err), reason)
		Equal(t, reason.Error(), "panic: bang")
		Equal(t, len(Log(p.Loop())), 1)
		_, err = do.Call(p, s, give(0, nil))
		failure(t, err, false, xtc.ErrNoProc)
	})
}

func TestStop(t *testing.T) {
	for _, reason := range []error{nil, errBoom} {
		bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
			p.Monitor(s)
			n, err := do.Call(p, s, give(5, svr.Stop(reason)))
			if reason == nil {
				OK(t, err)
				Equal(t, n, 5)
			} else {
				Equal(t, exitReason(t, err), reason)
			}
			Equal(t, Recv[proc.Down](t, p).Reason, reason)
		})
	}
}

func TestUnhandled(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		b := xtc.Clone([]byte("kept"))
		for _, name := range []string{"unknown", "do"} { // "do" has other types
			_, err := svr.NewMethod[xtc.Buf, int](name).Call(p, s, b)
			failure(t, err, false, svr.ErrUnhandled)
		}
		_, err := echo.Call(p, p.Self(), b)
		failure(t, err, false, svr.ErrUnhandled)
		for _, nobody := range []proc.Addr{nil, proc.PID{}, proc.Named(p.Loop(), "nobody")} {
			_, err = echo.Call(p, nobody, b)
			failure(t, err, false, xtc.ErrNoProc)
			failure(t, echo.Cast(p, nobody, b), false, xtc.ErrNoProc)
		}
		Equal(t, string(b.Bytes()), "kept")
		alive(t, p, s)
	})
}

func TestBufsCrossWithNoCopy(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		for _, size := range []int{1, 1 << 20} {
			b := xtc.Alloc(size)
			first := &b.Bytes()[0]
			back, err := echo.Call(p, s, b)
			OK(t, err)
			Equal(t, &back.Bytes()[0], first)
			Panics(t, func() { b.Len() })
			OK(t, echo.Cast(p, s, back))
			Panics(t, func() { back.Len() })
		}
	})
}

func TestHandlerContext(t *testing.T) {
	type key struct{}
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		ctx, cancel := context.WithTimeout(context.WithValue(p, key{}, 9), time.Second)
		defer cancel()
		var kept context.Context
		n, err := do.Call(ctx, s, func(ctx context.Context) (int, error) {
			kept = ctx
			if d, _ := ctx.Deadline(); proc.From(ctx).Self() != s || time.Until(d) != time.Second {
				return 0, errBoom
			}
			return ctx.Value(key{}).(int), ctx.Err()
		})
		OK(t, err)
		Equal(t, n, 9)
		<-kept.Done()
		Is(t, kept.Err(), context.Canceled)

		ended, bystander := make(chan error, 1), Start(t, p, proc.Handler(func(*proc.Proc, proc.Msg) error { return nil }))
		wait := func(ctx context.Context) (int, error) {
			err := bystander.Wait(ctx)
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			ended <- errors.Join(context.Cause(child), ctx.Err())
			return 0, err
		}
		_, err = do.Call(ctx, s, wait)
		failure(t, err, true, xtc.ErrTimeout)
		Is(t, <-ended, context.DeadlineExceeded)

		// A cast outlives its sender's context, and ends with the server.
		ctx, cancel = context.WithCancel(p)
		OK(t, do.Cast(ctx, s, wait))
		cancel()
		synctest.Wait()
		Equal(t, len(ended), 0)
		s.Stop(errBoom)
		Is(t, <-ended, errBoom, context.Canceled)
	})
}

func TestCallerThatLeftIsSkippedAndLateReplyIsDiscarded(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s := Start(t, p, def(false))
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		_, err := do.Call(ctx, s, func(context.Context) (int, error) { time.Sleep(time.Hour); return 1, nil })
		failure(t, err, true, context.DeadlineExceeded)

		ctx, cancel = context.WithTimeout(p, time.Second)
		defer cancel()
		b := xtc.Clone([]byte("kept"))
		_, err = echo.Call(ctx, s, b)
		failure(t, err, false, xtc.ErrTimeout)
		alive(t, p, s)
		Equal(t, string(b.Bytes()), "kept")
		_, err = p.RecvTimeout(0)
		Is(t, err, xtc.ErrTimeout)
	})
}

func TestDeathFailsQueuedAndWaitingCallsAtOnce(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s := Start(t, p, def(false), proc.WithMailboxCap(2))
		free := occupy(t, p, s)
		results := make(chan error)
		for range 5 {
			go func() {
				b := xtc.Alloc(1)
				_, err := echo.Call(context.Background(), s, b)
				b.Len() //xtcvet:ignore the call must have left b to its caller
				results <- err
			}()
		}
		synctest.Wait()
		s.Stop(errBoom)
		free()
		for range 5 {
			err := <-results
			failure(t, err, false)
			Equal(t, exitReason(t, err), errBoom)
		}
	})
}

func TestDrainAnswersWhatWasAccepted(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s := Start(t, p, def(false))
		free := occupy(t, p, s)
		result := make(chan error)
		go func() {
			_, err := do.Call(p, s, func(ctx context.Context) (int, error) { return 0, ctx.Err() })
			result <- err
		}()
		synctest.Wait()
		s.Stop(nil)
		_, err := do.Call(p, s, give(0, nil))
		failure(t, err, false, xtc.ErrNoProc)
		free()
		OK(t, <-result)
	})
}

func TestCycleFails(t *testing.T) {
	for length := 1; length <= 4; length++ {
		bothWays(t, func(t *testing.T, p *proc.Proc, first proc.PID) {
			next := func(to proc.PID, then action) action {
				return func(ctx context.Context) (int, error) { return do.Call(ctx, to, then) }
			}
			chain := next(first, give(0, nil))
			for range length - 1 {
				chain = next(Start(t, p, def(false)), chain)
			}
			_, err := do.Call(p, first, chain)
			Is(t, err, svr.ErrDeadlock)
			alive(t, p, first)
		})
	}
}

func TestCallsInBothDirectionsFailOneAtMost(t *testing.T) {
	Run(t, func(p *proc.Proc) {
		servers := [2]proc.PID{Start(t, p, def(false)), Start(t, p, def(false))}
		for range 2000 {
			results := make(chan error)
			for i, s := range servers {
				go func() {
					_, err := do.Call(p, s, func(ctx context.Context) (int, error) {
						return do.Call(ctx, servers[1-i], give(0, nil))
					})
					results <- err
				}()
			}
			a, b := <-results, <-results
			if err := errors.Join(a, b); a != nil && b != nil || err != nil && !errors.Is(err, svr.ErrDeadlock) {
				t.Fatal(err)
			}
		}
	})
}

func TestInlineHandlersNeverOverlap(t *testing.T) {
	Run(t, func(p *proc.Proc) {
		s, total := Start(t, p, def(true), proc.WithMailboxCap(2)), 0
		count := func(context.Context) (int, error) { total++; return total, nil }
		results := make(chan error)
		for range 4 {
			go func() {
				var err error
				for i := 0; i < 2000 && err == nil; i++ {
					if err = do.Cast(p, s, count); err == nil {
						_, err = do.Call(p, s, count)
					}
				}
				results <- err
			}()
		}
		for range 4 {
			OK(t, <-results)
		}
		n, err := do.Call(p, s, count)
		OK(t, err)
		Equal(t, n, 4*2*2000+1)
	})
}

func TestOneAllocationPerCall(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector changes allocation")
	}
	for _, inline := range []bool{false, true} {
		Run(t, func(p *proc.Proc) {
			s, f := Start(t, p, def(inline)), give(1, nil)
			if n := testing.AllocsPerRun(2000, func() { _, _ = do.Call(p, s, f) }); n > 1 {
				t.Errorf("inline %v: %v allocations", inline, n)
			}
		})
	}
}

func TestBadDefNamesTheField(t *testing.T) {
	Run(t, func(p *proc.Proc) {
		for field, spoil := range map[string]func(d *svr.Def[*int]){
			"Init":      func(d *svr.Def[*int]) { d.Init = nil },
			"Idle":      func(d *svr.Def[*int]) { d.Idle = -1 },
			"Routes[2]": func(d *svr.Def[*int]) { d.Routes = append(d.Routes, d.Routes[0]) },
			"Routes[1]": func(d *svr.Def[*int]) { d.Routes[1] = svr.Handle[*int](do, nil) },
		} {
			d := def(false)
			spoil(&d)
			_, err := d.Start(p)
			if Is(t, err, xtc.ErrInvalid); !strings.Contains(err.Error(), "Def."+field) {
				t.Errorf("%q does not name %s", err, field)
			}
		}
	})
}
