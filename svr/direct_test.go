package svr_test

import (
	"context"
	"errors"
	"runtime"
	"sync"
	"testing"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/gid"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A caller swaps goroutines with a worker, once earlier calls have had one made for that.
// These tests warm a loop up, and then have the handler do whatever could break the swap.

type job func(ctx context.Context) error

var runJob = svr.NewMethod[job, int64]("job")

func jobsDef() svr.Def[struct{}] {
	return svr.Def[struct{}]{
		Init: func(*proc.Proc) (struct{}, error) { return struct{}{}, nil },
		Routes: []svr.Route[struct{}]{svr.Handle(runJob, func(_ struct{}, ctx context.Context, f job) (int64, error) {
			if f == nil {
				return gid.ID(), nil
			}
			return gid.ID(), f(ctx)
		})},
	}
}

func startJobs(t *testing.T, p *proc.Proc) proc.PID {
	pid := lt.Start(t, p, jobsDef())
	warmUp(t, p, pid)
	return pid
}

func warmUp(t *testing.T, p *proc.Proc, server proc.PID) {
	for range 100 {
		id, err := runJob.Call(p, server, nil)
		if err != nil || id == gid.ID() {
			t.Errorf("a handler that is not inline ran on goroutine %d, its caller's being %d: %v", id, gid.ID(), err)
		}
		runtime.Gosched()
	}
}

func TestWarmCallerIsFreedFromABlockedHandler(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		server := startJobs(t, p)
		for i := range 50 {
			entered, release, result := make(chan context.Context), make(chan struct{}), make(chan error)
			caller := lt.Start(t, p, proc.Func(func(p *proc.Proc) error {
				warmUp(t, p, server)
				_, err := runJob.Call(p, server, func(ctx context.Context) error {
					entered <- ctx
					<-release
					return nil
				})
				result <- err
				return nil
			}))
			ctx, want := <-entered, xtc.ErrShutdown
			if i%2 == 0 {
				caller.Stop(nil)
			} else {
				want = xtc.ErrKilled
				caller.Kill()
			}
			lt.Is(t, <-result, want)
			<-ctx.Done()
			close(release)
		}
		warmUp(t, p, server)
	})
}

func TestWarmCallerSurvivesItsServer(t *testing.T) {
	reason := errors.New("enough")
	for name, f := range map[string]job{
		"panic":  func(context.Context) error { panic("boom") },
		"Goexit": func(context.Context) error { runtime.Goexit(); return nil },
		"Stop":   func(context.Context) error { return svr.Stop(reason) },
		"locked": func(context.Context) error { runtime.LockOSThread(); runtime.Goexit(); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			lt.Run(t, func(p *proc.Proc) {
				for range 10 {
					server := startJobs(t, p)
					_, err := runJob.Call(p, server, f)
					exit, ok := errors.AsType[*proc.ExitError](err)
					if !ok || exit.PID != server || exit.Reason == nil {
						t.Fatalf("got %v", err)
					}
				}
			})
		})
	}
}

func TestWarmCallsWithLockedThreads(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		server := startJobs(t, p)
		for range 10 {
			_, err := runJob.Call(p, server, func(context.Context) error { runtime.LockOSThread(); return nil })
			lt.OK(t, err)
			warmUp(t, p, server)
		}
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		warmUp(t, p, server)
	})
}

func TestWarmCallFindsACycle(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		server := startJobs(t, p)
		_, err := runJob.Call(p, server, func(ctx context.Context) error {
			_, err := runJob.Call(ctx, server, nil)
			return err
		})
		lt.Is(t, err, svr.ErrDeadlock)
	})
}

// A wake-up may come at any moment of a swap.
func TestWarmCallsUnderWakeUps(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		server, total := startJobs(t, p), 0
		const callers, calls = 4, 5000
		var wg sync.WaitGroup
		for range callers {
			wg.Add(1)
			lt.Start(t, p, proc.Func(func(p *proc.Proc) error {
				defer wg.Done()
				self := core.From(p)
				for i := range calls {
					if i%3 == 0 {
						go self.Unpark()
					}
					if _, err := runJob.Call(p, server, func(context.Context) error {
						if total++; i%7 == 0 {
							self.Unpark()
						}
						return nil
					}); err != nil {
						t.Error(err)
					}
				}
				return nil
			}))
		}
		wg.Wait()
		lt.Equal(t, total, callers*calls)
	})
}

func TestWarmCallerIsObserved(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		first, server := startJobs(t, p), startJobs(t, p)
		seen := (*core.Loop)(p.Loop()).Observe()
		warmUp(t, p, first)
		for range 20 {
			_, err := runJob.Call(p, server, func(context.Context) error {
				i, _ := p.Self().Info()
				for ; i.WaitsFor == ""; i, _ = p.Self().Info() { // until the caller is released
					runtime.Gosched()
				}
				lt.Equal(t, i.WaitsFor, "the reply to job")
				lt.Equal(t, i.WaitsOn, server)
				return nil
			})
			lt.OK(t, err)
			i, _ := p.Self().Info()
			lt.Equal(t, i.WaitsFor, "")
		}
		for seen.Messages.Load() < 120 { // a worker publishes its count as it parks
			runtime.Gosched()
		}
		lt.Equal(t, seen.Messages.Load(), 120)
	})
}
