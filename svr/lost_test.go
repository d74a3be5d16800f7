package svr_test

import (
	"context"
	"errors"
	"runtime"
	"slices"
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

// records returns those of p's loop that have all the parts.
func records(p *proc.Proc, parts ...string) []string {
	return slices.DeleteFunc(Log(p.Loop()), func(line string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) })
	})
}

func TestCastsWithNowhereToGoAreReportedOnce(t *testing.T) {
	addresses := map[string]func(*xtc.Loop, proc.PID) proc.Addr{
		"PID":   func(_ *xtc.Loop, s proc.PID) proc.Addr { return s },
		"Named": func(l *xtc.Loop, _ proc.PID) proc.Addr { return proc.Named(l, "till") },
		"Pool":  func(_ *xtc.Loop, s proc.PID) proc.Addr { return svr.NewPool(s) },
		"own": func(_ *xtc.Loop, s proc.PID) proc.Addr {
			return addrFunc(func(context.Context) (proc.PID, error) { return s, nil })
		},
	}
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T, p *proc.Proc) {
				s := Start(t, p, def(false), proc.WithName("till"))
				to, release := address(p.Loop(), s), occupy(t, p, s)
				OK(t, do.Cast(p, s, give(0, svr.Stop(nil))))
				for range 3 {
					OK(t, echo.Cast(p, to, xtc.Clone([]byte("card number"))))
				}
				OK(t, do.Cast(p, to, nothing))
				OK(t, p.SendValue(s, "card number"))
				release()
				synctest.Wait()
				Equal(t, len(records(p)), 1)
				Equal(t, len(records(p, "mail dropped", s.String(), "name=till", "count=5", "echo:3", "do:1", "(message):1")), 1)
				Equal(t, len(records(p, "card")), 0)
				Equal(t, p.Loop().Stats().Dropped, 5)
			})
		})
	}
}

func TestCastsGoToAnotherMemberOfAPool(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		a, b := Start(t, p, def(false)), Start(t, p, def(false))
		pool, release := svr.NewPool(a, b), occupy(t, p, a)
		handled := 0
		for range 20 {
			OK(t, do.Cast(p, pool, func(context.Context) (int, error) { handled++; return 0, nil }))
		}
		a.Kill()
		release()
		synctest.Wait()
		Equal(t, handled, 20)
		Equal(t, p.Loop().Stats().Dropped, 0)
	})
}

func TestACastThatNoRouteTakesIsReported(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		OK(t, svr.NewMethod[string, int]("unknown").Cast(p, s, "card number"))
		alive(t, p, s)
		Equal(t, len(records(p, "mail dropped", "unknown:1")), 1)
		Equal(t, len(records(p, "card")), 0)
		Equal(t, p.Loop().Stats().Dropped, 1)
	})
}

func TestWhatKeepsAServerFromBeingIdle(t *testing.T) {
	const idle, long = time.Second, time.Hour
	sleep := func(context.Context) (int, error) { time.Sleep(long); return 0, nil }
	for name, c := range map[string]struct {
		begin func(p *proc.Proc, other proc.PID)
		lives time.Duration
	}{
		"a Future": {func(p *proc.Proc, other proc.PID) { do.Go(p, other, sleep) }, long},
		"a Then on another's Future": {func(p *proc.Proc, other proc.PID) {
			do.Go(context.Background(), other, sleep).Then(p, func(int, error) error { return nil })
		}, long},
		"a Future that times out": {func(p *proc.Proc, other proc.PID) {
			ctx, cancel := context.WithTimeout(p, time.Minute)
			p.AtExit(func(error) { cancel() })
			do.Go(ctx, other, sleep)
		}, time.Minute},
		"a timer":         {func(p *proc.Proc, _ proc.PID) { p.After(long, nil) }, long},
		"a stopped timer": {func(p *proc.Proc, _ proc.PID) { p.After(long, nil).Stop() }, 0},
		"a slow ticker":   {func(p *proc.Proc, _ proc.PID) { p.Every(long, nil) }, 0},
		"KeepAwake":       {func(p *proc.Proc, _ proc.PID) { time.AfterFunc(long, svr.KeepAwake(p)) }, long},
		"one of two released twice": {func(p *proc.Proc, _ proc.PID) {
			first := svr.KeepAwake(p)
			time.AfterFunc(long, svr.KeepAwake(p))
			first()
			first()
		}, long},
	} {
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T, p *proc.Proc) {
				d := def(false)
				d.Idle, d.Info = idle, func(*int, *proc.Proc, proc.Msg) error { return nil }
				s, other, began := Start(t, p, d), Start(t, p, def(false)), time.Now()
				OK(t, do.Cast(p, s, func(ctx context.Context) (int, error) { c.begin(proc.From(ctx), other); return 0, nil }))
				OK(t, s.Wait(p))
				Equal(t, time.Since(began), c.lives+idle)
				alive(t, p, other)
			})
		})
	}
	svr.KeepAwake(t.Context())() // outside a process there is nothing to keep
}

func TestAPanicInInspectFailsOnlyThatCall(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		err := svr.Inspect(p, s, func(n *int) { *n = 3; panic("bad index") })
		failure(t, err, true)
		e, ok := errors.AsType[*proc.PanicError](err)
		Equal(t, ok && e.Value == "bad index" && strings.Contains(string(e.Stack), "lost_test.go"), true)
		state := 0
		OK(t, svr.Inspect(p, s, func(n *int) { state = *n }))
		Equal(t, state, 3)
	})
}

func TestGoexitInInspectFailsTheCall(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		ctx, cancel := context.WithTimeout(p, time.Hour)
		defer cancel()
		err := svr.Inspect(ctx, Start(t, p, def(false)), func(*int) { runtime.Goexit() }) // as t.Fatal does
		Is(t, err, xtc.ErrNoProc)
	})
}

// A goexitAddr ends the goroutine that first resolves it.
type goexitAddr struct {
	to   proc.PID
	used *atomic.Bool
}

func (a goexitAddr) Resolve(context.Context) (proc.PID, error) {
	if !a.used.Swap(true) {
		runtime.Goexit()
	}
	return a.to, nil
}

func TestGoexitInResolveFailsOneFuture(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		ctx, cancel := context.WithTimeout(p, time.Hour)
		defer cancel()
		to := goexitAddr{Start(t, p, def(false)), new(atomic.Bool)}
		first, second := do.Go(ctx, to, give(1, nil)), do.Go(ctx, to, give(2, nil))
		_, err := first.Wait(ctx)
		_, panicked := errors.AsType[*proc.PanicError](err)
		Equal(t, panicked, true)
		_, err = second.Wait(ctx)
		OK(t, err)
	})
}
