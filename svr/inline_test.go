package svr_test

import (
	"context"
	"errors"
	"testing"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/gid"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// eachInlinePath runs f with an Inline server, which a PID reaches without mail and a name with.
func eachInlinePath(t *testing.T, f func(t *testing.T, p *proc.Proc, pid proc.PID, to proc.Addr)) {
	needWorkers(t)
	for _, path := range []string{"pid", "name"} {
		t.Run(path, func(t *testing.T) {
			lt.Run(t, func(p *proc.Proc) {
				pid := startInline(t, p)
				to := proc.Addr(pid)
				if path == "name" {
					to = proc.Named(p.Loop(), "inline")
				}
				f(t, p, pid, to)
			})
		})
	}
}

func startInline(t *testing.T, p *proc.Proc) proc.PID {
	def := jobsDef()
	def.Inline = true
	pid := lt.Start(t, p, def, proc.WithName("inline"))
	for range 10_000 { // Start may return before the server is idle
		if id, _ := runJob.Call(p, pid, nil); id == gid.ID() {
			return pid
		}
	}
	t.Fatal("no call ran on its caller's goroutine")
	return pid
}

func needWorkers(t *testing.T) {
	if core.GoroutinePerProc {
		t.Skip("this build gives each process a goroutine")
	}
}

func TestInlineCallToAPIDMakesNoRequest(t *testing.T) {
	needWorkers(t)
	lt.Run(t, func(p *proc.Proc) {
		pid := startInline(t, p)
		if n := testing.AllocsPerRun(1000, func() { _, _ = runJob.Call(p, pid, nil) }); n != 0 {
			t.Errorf("%v allocations for each call", n)
		}
	})
}

func TestInlineContextEndsWithItsOwnCall(t *testing.T) {
	type key struct{}
	eachInlinePath(t, func(t *testing.T, p *proc.Proc, pid proc.PID, to proc.Addr) {
		for _, caller := range []context.Context{p, context.Background(), context.WithValue(p, key{}, 1)} {
			var kept []context.Context
			for i := range 40 {
				id, err := runJob.Call(caller, to, func(ctx context.Context) error {
					if proc.From(ctx).Self() != pid || ctx.Value(key{}) != caller.Value(key{}) || i > 0 && kept[i-1].Err() == nil {
						return errors.New("the context is not this call's")
					}
					if kept = append(kept, ctx); i%2 == 0 {
						ctx.Done()
					}
					return ctx.Err()
				})
				lt.OK(t, err)
				lt.Equal(t, id, gid.ID())
				<-kept[i].Done()
			}
		}
	})
}

func TestInlineHandlerEndsAsAnyOther(t *testing.T) {
	errOwn := errors.New("own")
	for name, c := range map[string]struct {
		job           job
		fails, exited bool
	}{
		"error":       {func(context.Context) error { return errOwn }, true, false},
		"panic":       {func(context.Context) error { panic(errOwn) }, true, true},
		"stop":        {func(context.Context) error { return svr.Stop(errOwn) }, true, true},
		"normal stop": {func(context.Context) error { return svr.Stop(nil) }, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			eachInlinePath(t, func(t *testing.T, p *proc.Proc, pid proc.PID, to proc.Addr) {
				_, err := runJob.Call(p, to, c.job)
				failure, failed := errors.AsType[*svr.CallError](err)
				_, exitError := errors.AsType[*proc.ExitError](err)
				if failed != c.fails || failed && (!failure.Started || failure.To != pid || exitError != c.exited) {
					t.Errorf("got %v", err)
				}
				if _, err = runJob.Call(p, to, nil); (err != nil) != c.exited {
					t.Errorf("the next call: %v", err)
				}
			})
		})
	}
}

func TestInlineCallIsRefusedAsAnyOther(t *testing.T) {
	eachInlinePath(t, func(t *testing.T, p *proc.Proc, _ proc.PID, to proc.Addr) {
		ended, cancel := context.WithCancel(p)
		cancel()
		_, err := runJob.Call(ended, to, func(context.Context) error { panic("it ran") })
		lt.Is(t, err, context.Canceled)
		_, err = svr.NewMethod[string, int64](runJob.Name()).Call(p, to, "another type")
		lt.Is(t, err, svr.ErrUnhandled)
	})
}
