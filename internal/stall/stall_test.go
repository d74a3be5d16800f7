package stall_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/stall"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

type job = func(context.Context) error

var (
	run    = svr.NewMethod[job, int]("run")
	server = svr.Def[int]{
		Init:   func(*proc.Proc) (int, error) { return 0, nil },
		Routes: []svr.Route[int]{svr.Handle(run, func(_ int, ctx context.Context, f job) (int, error) { return 0, f(ctx) })},
	}
)

func sleepFor(d time.Duration) job {
	return func(context.Context) error { time.Sleep(d); return nil }
}

func calling(to proc.PID, f job) job {
	return func(ctx context.Context) error { _, err := run.Call(ctx, to, f); return err }
}

func watchdog(p *proc.Proc) *stall.Watchdog { return stall.Of((*core.Loop)(p.Loop())) }

// logged checks that there are n records, of which the last has each of some texts.
func logged(t *testing.T, l *xtc.Loop, n int, texts ...string) {
	t.Helper()
	log := lt.Log(l)
	if len(log) != n {
		t.Fatalf("%d records, want %d: %v", len(log), n, log)
	}
	for _, text := range texts {
		if !strings.Contains(strings.ReplaceAll(log[n-1], `\"`, `"`), text) {
			t.Fatalf("no %q in %s", text, log[n-1])
		}
	}
}

func TestALongTurnIsLoggedOnce(t *testing.T) {
	inline := server
	inline.Inline = true
	for name, start := range map[string]func(*testing.T, *proc.Proc) proc.PID{
		"on a worker":      func(t *testing.T, p *proc.Proc) proc.PID { return lt.Start(t, p, server) },
		"on its goroutine": func(t *testing.T, p *proc.Proc) proc.PID { return lt.Start(t, p, server, proc.WithGoroutine()) },
		"inline":           func(t *testing.T, p *proc.Proc) proc.PID { return lt.Start(t, p, inline) },
	} {
		t.Run(name, func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
				pid := start(t, p)
				time.Sleep(time.Hour)
				go calling(pid, sleepFor(time.Minute))(context.Background()) //nolint:errcheck // the log tells
				time.Sleep(9900 * time.Millisecond)
				logged(t, p.Loop(), 0)
				time.Sleep(2700 * time.Millisecond)
				logged(t, p.Loop(), 1, `msg="process stalled"`, pid.String()+" is running", "kind=turn", "sleepFor", "time.Sleep")
				lt.Equal(t, len(watchdog(p).Stalls()), 1)
				time.Sleep(time.Minute)
				logged(t, p.Loop(), 1)
				lt.Equal(t, [2]uint64{uint64(len(watchdog(p).Stalls())), watchdog(p).Count(stall.Turn)}, [2]uint64{0, 1})
			})
		})
	}
}

func TestALongInitIsATurn(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		connects := server
		connects.Init = func(q *proc.Proc) (int, error) { return 0, sleepFor(time.Minute)(q) }
		time.Sleep(time.Hour)
		lt.Start(t, p, sup.Tree{MinBackoff: time.Hour, MaxBackoff: time.Hour, Children: []sup.Child{{Name: "db", Spec: connects}}})
		logged(t, p.Loop(), 1, "kind=turn", "is in its Init", "sleepFor")

		db, err := proc.Named(p.Loop(), "db").Resolve(p)
		lt.OK(t, err)
		db.Kill()
		time.Sleep(2 * time.Hour)
		lt.Equal(t, strings.Count(fmt.Sprint(lt.Log(p.Loop())), "is in its Init"), 2)
		lt.Equal(t, len(watchdog(p).Stalls()), 0)
	})
}

func TestProgressIsNoStall(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		busy := lt.Start(t, p, server)
		lt.Start(t, p, server, proc.WithGoroutine())
		lt.Start(t, p, proc.Func(func(q *proc.Proc) error { _, err := q.Recv(); return err }))
		lt.Start(t, p, proc.Func(func(q *proc.Proc) error { return q.Sleep(time.Hour) }))
		for range 20 { // it is never idle
			lt.OK(t, run.Cast(p, busy, sleepFor(9*time.Second)))
		}
		other := lt.Start(t, p, server)
		for range 20 { // and nor is this
			lt.OK(t, calling(other, sleepFor(9*time.Second))(p))
		}
		logged(t, p.Loop(), 0)
	})
}

func TestOneRecordHasTheChain(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		api, db := lt.Start(t, p, server, proc.WithName("api")), lt.Start(t, p, server, proc.WithName("db"))
		query := func(context.Context) error { return calling(db, sleepFor(time.Minute))(context.Background()) }
		for i := range 30 {
			lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
				if i > 0 {
					return calling(api, sleepFor(0))(q)
				}
				return calling(api, query)(q)
			}), proc.WithName(fmt.Sprint("web", i)))
			time.Sleep(100 * time.Millisecond)
		}
		time.Sleep(2 * time.Minute)
		logged(t, p.Loop(), 1, "name=web0", "kind=wait", "for=10s", "last_stack=", "time.Sleep",
			fmt.Sprintf(`waits for the reply to run -> "api" %v waits for the reply to run -> "db" %v is running`, api, db))
		lt.Equal(t, [2]uint64{watchdog(p).Count(stall.Wait), watchdog(p).Count(stall.Turn)}, [2]uint64{30, 2})
	})
}

func TestAWaitForRoom(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		deaf := proc.Func(func(q *proc.Proc) error { <-q.Done(); return nil })
		for i, l := range []*xtc.Loop{p.Loop(), lt.New(t)} { // no process receives anything
			full := lt.Start(t, p, deaf, proc.WithMailboxCap(1), proc.WithName("full"), proc.WithLoop(l))
			ctx, cancel := context.WithTimeout(p, time.Minute)
			lt.Is(t, errors.Join(p.Send(full, nil), proc.SendWait(ctx, full, proc.Msg{})), xtc.ErrTimeout)
			cancel()
			logged(t, p.Loop(), i+1, `waits for room in the mailbox -> "full"`)
		}
	})
}

func TestRecordsAreLimitedInRate(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		for range 50 {
			lt.OK(t, run.Cast(p, lt.Start(t, p, server), sleepFor(4*time.Second)))
		}
		time.Sleep(time.Minute)
		logged(t, p.Loop(), 3, "stalled=50")
	}, xtc.WithStallThreshold(time.Second))
}

func TestForeverTurnsItOff(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		lt.OK(t, calling(lt.Start(t, p, server), sleepFor(time.Hour))(p))
		logged(t, p.Loop(), 0)
	}, xtc.WithStallThreshold(xtc.Forever))
}

func TestAnIdleLoopHasNoTimer(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		lt.Equal(t, watchdog(p).Armed(), false)
		pid, stuck := lt.Start(t, p, server), make(chan struct{})
		defer close(stuck)
		for _, f := range []job{sleepFor(0), func(context.Context) error { <-stuck; return nil }} {
			lt.OK(t, run.Cast(p, pid, f))
			synctest.Wait()
			lt.Equal(t, watchdog(p).Armed(), true)
			time.Sleep(20 * time.Second)
			lt.Equal(t, watchdog(p).Armed(), false)
		}
	})
}

// Outside a bubble a call borrows its caller's core, and a handler can spin.
func TestAHandlerThatSpins(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		pid := lt.Start(t, p, server, proc.WithName("spinner"))
		var done atomic.Bool
		go func() {
			defer done.Store(true)
			for end := time.Now().Add(lt.Patience); len(lt.Log(p.Loop())) == 0 && time.Now().Before(end); {
				time.Sleep(time.Millisecond)
			}
		}()
		lt.OK(t, calling(pid, func(context.Context) error {
			for !done.Load() { //nolint:revive // that is the fault
			}
			return nil
		})(context.Background()))
		logged(t, p.Loop(), 1, `"spinner" `+pid.String()+" is running", "TestAHandlerThatSpins")
	}, xtc.WithStallThreshold(200*time.Millisecond))
}

func TestASlowShutdownSaysWhoHoldsItUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := lt.New(t)
		lt.Start(t, t.Context(), sup.Tree{Children: []sup.Child{{Spec: server}, {Name: "flusher", Shutdown: time.Minute, Spec: proc.Func(func(q *proc.Proc) error {
			<-q.Done()
			time.Sleep(11 * time.Second)
			return nil
		})}}}, proc.WithLoop(l))
		lt.OK(t, l.Shutdown(t.Context()))
		logged(t, l, 1, `msg="shutdown is slow"`, `held_by=""flusher"`, "is stopping, and still running", "processes=3", "time.Sleep")
	})
}
