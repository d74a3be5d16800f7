package svr_test

import (
	"context"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func atMost[T int | int64 | uint64](t *testing.T, what string, got, limit T) {
	t.Helper()
	if got > limit {
		t.Fatalf("%s: %d, want at most %d", what, got, limit)
	}
}

type depthKey int

func TestAChainOfCastsStaysSmall(t *testing.T) {
	const casts = 20_000
	Run(t, func(p *proc.Proc) {
		s, last := Start(t, p, def(false)), make(chan context.Context)
		var link func(n int) action
		link = func(n int) action {
			return func(ctx context.Context) (int, error) {
				if n == casts {
					last <- ctx
					return 0, nil
				}
				if n == casts/2 {
					ctx = svr.WithMetadata(ctx, "trace", "midway")
				}
				return 0, do.Cast(context.WithValue(ctx, depthKey(n), n), s, link(n+1))
			}
		}
		before := Heap()
		OK(t, do.Cast(p, s, link(0)))
		ctx := <-last
		atMost(t, "bytes kept", Heap()-before, 5*casts)
		for n := range 32 {
			Equal(t, ctx.Value(depthKey(n)), any(n))
			Equal(t, ctx.Value(depthKey(casts-1-n)), any(casts-1-n))
		}
		Equal(t, svr.Metadata(ctx, "trace"), "midway")
	})
}

// A counted context counts the questions that reach it.
type counted struct {
	context.Context
	errs, values atomic.Int64
}

func (c *counted) Err() error {
	c.errs.Add(1)
	return c.Context.Err()
}

func (c *counted) Value(key any) any {
	if key == depthKey(0) {
		c.values.Add(1)
	}
	return c.Context.Value(key)
}

func TestADeepContextAsksItsRootLittle(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		const depth = 14
		base, cancel := context.WithCancel(p)
		defer cancel()
		root, deepest := &counted{Context: base}, make(chan context.Context)
		var descend func(n int) action
		descend = func(n int) action {
			return func(ctx context.Context) (int, error) {
				if n < depth {
					return do.Call(ctx, Start(t, ctx, def(false)), descend(n+1))
				}
				deepest <- ctx
				<-ctx.Done()
				return 0, nil
			}
		}
		go func() { _, _ = descend(0)(root) }()
		ctx := <-deepest
		for _, want := range []error{nil, context.Canceled} {
			synctest.Wait()
			root.errs.Store(0)
			root.values.Store(0)
			Equal(t, ctx.Err(), want)
			Equal(t, ctx.Value(depthKey(0)), nil)
			atMost(t, "calls of Err", root.errs.Load(), 1)
			atMost(t, "calls of Value", root.values.Load(), 1)
			cancel()
		}
	})
}

func goroutinesStarted() uint64 {
	s := []metrics.Sample{{Name: "/sched/goroutines-created:goroutines"}}
	metrics.Read(s)
	return s[0].Value.Uint64()
}

func TestAnExitStartsNoGoroutineForEachFuture(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		const open = 2000
		s, caller := Start(t, p, def(false)), Start(t, p, def(false))
		defer occupy(t, p, s)()
		var futures []svr.Future[int]
		_, err := do.Call(p, caller, func(ctx context.Context) (int, error) {
			for range open {
				futures = append(futures, do.Go(proc.From(ctx), s, nothing))
			}
			return 0, nil
		})
		OK(t, err)
		before := goroutinesStarted()
		caller.Kill()
		for _, f := range futures {
			_, err := f.Wait(p)
			failure(t, err, false, context.Canceled)
		}
		atMost(t, "goroutines", goroutinesStarted()-before, open/20)
	})
}

func allocated() uint64 {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m.TotalAlloc
}

// An errCounter counts the calls of Err, of which a waiter makes one each time that it wakes.
type errCounter struct {
	context.Context
	n *atomic.Int64
}

func (c errCounter) Err() error {
	c.n.Add(1)
	return c.Context.Err()
}

func TestManyWaitersOnOneFuture(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		const waiters = 2000
		s := Start(t, p, def(false))
		release := occupy(t, p, s)
		f, before := do.Go(p, s, give(7, nil)), allocated()
		var sum, looks atomic.Int64
		for i := range waiters {
			go func() {
				ctx, cancel := context.WithTimeout(context.Background(), time.Duration(1+i%2)*time.Hour+time.Duration(i))
				defer cancel()
				n, _ := f.Wait(errCounter{ctx, &looks})
				sum.Add(int64(n))
			}()
		}
		time.Sleep(time.Hour + time.Minute) // half of them give up, one by one
		release()
		synctest.Wait()
		Equal(t, sum.Load(), 7*waiters/2)
		atMost(t, "wake-ups", looks.Load(), 3*waiters)
		atMost(t, "bytes for each", (allocated()-before)/waiters, 4096)
	}, xtc.WithStallThreshold(xtc.Forever)) // whose report would take the stack of each
}

func TestRecvMatchLooksAtEachMessageOnceBesideThen(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		const n = 500
		s, ran, looks := Start(t, p, def(false)), 0, 0
		for i := range n {
			OK(t, p.SendValue(p.Self(), i))
		}
		for range n {
			do.Go(p, s, func(context.Context) (int, error) { time.Sleep(time.Second); return 0, nil }).Then(p, func(int, error) error {
				if ran++; ran < n {
					return nil
				}
				return p.SendValue(p.Self(), "last")
			})
		}
		_, err := p.RecvMatch(p, func(m proc.Msg) bool { looks++; return m.Value == "last" })
		OK(t, err)
		Equal(t, looks, n+1)
	})
}

func TestAChainOfDetachedFuturesStaysSmall(t *testing.T) {
	const calls = 20_000
	Run(t, func(p *proc.Proc) {
		s, last := Start(t, p, def(false)), make(chan context.Context)
		var link func(n int) action
		link = func(n int) action {
			return func(ctx context.Context) (int, error) {
				if n == calls {
					last <- ctx
				} else {
					do.Go(context.WithoutCancel(ctx), s, link(n+1))
				}
				return 0, nil
			}
		}
		before := Heap()
		OK(t, do.Cast(svr.WithMetadata(p, "trace", "first"), s, link(0)))
		ctx := <-last
		atMost(t, "bytes kept", Heap()-before, 5*calls)
		Equal(t, svr.Metadata(ctx, "trace"), "first")
	})
}

func TestACastCountsWhatItsSliceKeepsAlive(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		const block = 1 << 16
		s := Start(t, p, def(false), proc.WithMailboxBytes(2*block))
		defer occupy(t, p, s)()
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		OK(t, echo.Cast(ctx, s, xtc.Alloc(block).Slice(0, 1)))
		OK(t, echo.Cast(ctx, s, xtc.Alloc(block).Slice(0, 1)))
		failure(t, echo.Cast(ctx, s, xtc.Alloc(block).Slice(0, 1)), false, xtc.ErrTimeout)
	})
}
