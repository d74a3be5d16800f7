package durable_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestStateOutlivesIdlenessAndKills(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		for _, key := range []string{"", "\x00\xff", strings.Repeat("k", 500)} {
			r.do(key, "a")
			r.sleep(2*time.Minute + time.Second)
			looptest.Equal(r, r.Stats().Servers, 0)
			looptest.Equal(r, r.p.Loop().Stats().Procs, 5) // the test's, the System's and its three parts
			r.do(key, "b")
			r.kill()
			r.start()
			r.has(key, "a,b")
		}
	})
}

func TestErrorsNameTheServer(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		unknown := svr.NewMethod[int, int]("unknown")
		_, called := unknown.Call(r.p, r.at("a"), 0)
		for _, err := range []error{called, unknown.Cast(r.p, r.at("a"), 0)} {
			looptest.Is(r, err, svr.ErrUnhandled)
			looptest.Equal(r, strings.Contains(err.Error(), `"unknown" to `+notes.ID("a").String()), true)
		}
	})
}

func TestFailedTurnLeavesNothing(t *testing.T) {
	for name, fail := range map[string]script{
		"error":     failing,
		"panic":     just(func(context.Context) { panic(errTest) }),
		"Goexit":    just(func(context.Context) { runtime.Goexit() }),
		"Stop":      func(context.Context, *book) error { return svr.Stop(errTest) },
		"too large": func(_ context.Context, b *book) error { b.Lines[0] = strings.Repeat("x", 4<<20); return nil },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.scripts["set"] = setting("kept", time.Second, "fired")
				r.scripts["fail"] = all(sending("b", "sent"), setting("new", 0, "new"), just(func(ctx context.Context) {
					durable.StopTimer(ctx, "kept")
					durable.AfterCommit(ctx, func() { r.Error("AfterCommit ran") })
				}), fail)
				r.start()
				r.do("a", "set")
				if _, err := run.Call(durable.WithRequestID(r.p, "id"), r.at("a"), "fail"); err == nil {
					r.Fatal("no error")
				}
				looptest.Equal(r, r.runs.Load(), 2)
				r.has("a", "set")
				r.sleep(time.Minute)
				r.stored("a", "set", "fired")
				r.stored("b")
			})
		})
	}
}

func TestHotKeyCommitsManyTurnsAtOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		r.has("a", "")
		r.has("b", "")
		release := r.store.hold()
		var calls []svr.Future[string]
		for i := range 100 {
			calls = append(calls, run.Go(r.p, r.at("ab"[i%2:i%2+1]), "x"))
		}
		reading := read.Go(r.p, r.at("a"), struct{}{})
		looptest.Equal(r, pending(r, calls[0]) && pending(r, reading), true)
		looptest.Equal(r, r.runs.Load(), 100)
		release()
		for i, f := range calls {
			looptest.Equal(r, len(result(r, f)), i/2*2+1)
		}
		looptest.Equal(r, len(result(r, reading)), 99)
		looptest.Equal(r, r.store.commits.Load() <= 2 && r.store.writes.Load() <= 4, true)
		looptest.Equal(r, r.Stats().GroupSize.Sum >= 100, true)
	})
}

func TestTurnThatChangesNothingWritesNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["undo"] = func(_ context.Context, b *book) error { b.Lines = b.Lines[:1]; return nil }
		r.scripts["fail"] = failing
		r.start()
		r.do("a", "x")
		r.has("a", "x")
		r.do("a", "undo")
		_ = r.fails("a", "fail", errTest)
		r.has("unused", "")
		looptest.Equal(r, r.store.writes.Load(), 1)
	})
}

func TestHandlersCallWaitsForEarlierCommits(t *testing.T) {
	for name, tell := range map[string]func(context.Context, proc.Addr) error{
		"Call": func(ctx context.Context, to proc.Addr) error { _, err := run.Call(ctx, to, ""); return err },
		"Go":   func(ctx context.Context, to proc.Addr) error { _, err := run.Go(ctx, to, "").Wait(ctx); return err },
		"Cast": func(ctx context.Context, to proc.Addr) error { return run.Cast(ctx, to, "") },
	} {
		for _, byName := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " by name ", byName), func(t *testing.T) { bubble(t, func(r *rig) { checkGate(r, byName, tell) }) })
		}
	}
}

func checkGate(r *rig, byName bool, tell func(context.Context, proc.Addr) error) {
	var told atomic.Int64
	var outside proc.Addr = looptest.Start(r, r.p, svr.Def[int]{
		Init: func(*proc.Proc) (int, error) { return 0, nil },
		Routes: []svr.Route[int]{svr.Handle(run, func(_ int, ctx context.Context, _ string) (string, error) {
			if told.Add(1); durable.Send(ctx, run, notes.ID("b"), "") == nil {
				r.Error("another server added to the turn")
			}
			return "", nil
		})},
	}, proc.WithName("outside"))
	if byName {
		outside = proc.Named(r.p.Loop(), "outside")
	}
	r.scripts["tell"] = func(ctx context.Context, _ *book) error { return tell(ctx, outside) }
	r.start()
	r.has("a", "")
	release := r.store.hold()
	run.Go(r.p, r.at("a"), "x")
	second := run.Go(r.p, r.at("a"), "tell")
	looptest.Equal(r, pending(r, second) && told.Load() == 0, true)
	release()
	looptest.Equal(r, result(r, second), "x,tell")
	r.sleep(0)
	looptest.Equal(r, told.Load(), 1)
}

func TestCallCycleFails(t *testing.T) {
	bubble(t, func(r *rig) {
		calling := func(key, text string) script {
			return func(ctx context.Context, _ *book) error {
				_, err := run.Call(ctx, r.at(key), text)
				return err
			}
		}
		r.scripts["self"], r.scripts["there"] = calling("a", "x"), calling("b", "self")
		r.start()
		_ = r.fails("a", "self", svr.ErrDeadlock)
		_ = r.fails("a", "there", svr.ErrDeadlock)
		r.has("a", "")
	})
}

func TestAfterCommit(t *testing.T) {
	bubble(t, func(r *rig) {
		var ran []string
		r.scripts["say"] = func(ctx context.Context, b *book) error {
			line := b.Lines[len(b.Lines)-1]
			durable.AfterCommit(ctx, func() { panic("which stops nothing else") })
			durable.AfterCommit(ctx, func() { ran = append(ran, fmt.Sprint(line, ctx.Err())) })
			return nil
		}
		r.start()
		r.has("a", "")
		release := r.store.hold()
		first, second := run.Go(r.p, r.at("a"), "say 1"), run.Go(r.p, r.at("a"), "say 2")
		looptest.Equal(r, pending(r, first) && ran == nil, true)
		release()
		result(r, second)
		looptest.Equal(r, strings.Join(ran, ","), "say 1<nil>,say 2<nil>")
		looptest.Equal(r, r.logged("which stops nothing else"), 2)

		r.store.loseNext.Store(true)
		r.do("a", "say 3")
		looptest.Equal(r, len(ran), 2)
	})
}

func TestDelete(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["set"] = setting("old", time.Second, "old")
		r.scripts["delete"] = all(setting("before", time.Second, "before"), just(durable.Delete), setting("after", time.Hour, "after"))
		r.start()
		once := durable.WithRequestID(r.p, "once")
		result(r, run.Go(once, r.at("a"), "set"))
		looptest.Equal(r, r.do("a", "delete"), "set,delete")
		r.has("a", "")
		r.sleep(10 * time.Minute)
		looptest.Equal(r, result(r, run.Go(once, r.at("a"), "set")), "set")
		r.stored("a")
		r.sleep(time.Hour)
		r.stored("a", "after")
	})
}

func TestRequestID(t *testing.T) {
	bubble(t, func(r *rig) {
		r.cfg.KeepRequests = time.Hour
		r.scripts["twice"] = func(ctx context.Context, _ *book) error {
			_, err1 := run.Call(ctx, r.at("c"), "1")
			_, err2 := run.Call(ctx, r.at("c"), "2")
			return errors.Join(err1, err2, sending("d", "1", "2")(ctx, nil))
		}
		r.start()
		ctx := durable.WithRequestID(r.p, "id")
		both := []svr.Future[string]{run.Go(ctx, r.at("a"), "x"), run.Go(r.p, r.at("a"), "y"), run.Go(ctx, r.at("a"), "x")}
		looptest.Equal(r, result(r, both[0])+" "+result(r, both[2]), "x x")
		r.kill()
		r.start()
		r.sleep(59 * time.Minute)
		looptest.Equal(r, result(r, run.Go(ctx, r.at("a"), "x")), "x")
		_, err := run.Call(ctx, r.at("a"), "another")
		is(r, err, durable.ErrRequestID)
		_, err = read.Call(ctx, r.at("a"), struct{}{})
		is(r, err, durable.ErrRequestID)
		r.sleep(3 * time.Minute)
		looptest.Equal(r, result(r, run.Go(ctx, r.at("a"), "x")), "x,y,x")

		result(r, run.Go(ctx, r.at("b"), "twice")) // whose own calls and messages are not under the ID
		r.has("c", "1,2")
		r.has("d", "1,2")
	})
}

func TestRequestIDOnACast(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["slow"] = just(func(context.Context) { time.Sleep(time.Second) })
		r.start()
		ctx, began := durable.WithRequestID(r.p, "id"), time.Now()
		ok(r, errors.Join(run.Cast(ctx, r.at("a"), "slow"), run.Cast(ctx, r.at("a"), "slow")))
		is(r, run.Cast(ctx, r.at("a"), "while the first waits"), durable.ErrRequestID)
		ok(r, run.Cast(ctx, r.at("b"), "to another server"))
		looptest.Equal(r, time.Since(began), 0)
		r.has("a", "slow")

		result(r, run.Go(ctx, r.at("c"), "called"))
		is(r, run.Cast(ctx, r.at("c"), "after a call"), durable.ErrRequestID)
		ok(r, run.Cast(ctx, r.at("c"), "called"))
		r.has("c", "called")

		r.kill()
		r.start()
		is(r, run.Cast(ctx, r.at("a"), "after a restart"), durable.ErrRequestID)
		looptest.Equal(r, len(r.parked()), 0)

		r.scripts["send"] = func(ctx context.Context, b *book) error {
			return sending("a", "a message")(durable.WithRequestID(ctx, "id"), b)
		}
		r.do("d", "send")
		r.stored("a", "slow")
		looptest.Equal(r, len(r.parked()), 1)
	})
}

func TestInterceptors(t *testing.T) {
	bubble(t, func(r *rig) {
		var seen []string
		r.def.Interceptors = []svr.Interceptor{func(ctx context.Context, in svr.Invocation, next func(context.Context) error) error {
			if svr.Metadata(ctx, "user") != "ann" {
				return errTest
			}
			seen = append(seen, fmt.Sprint(in.Req, " ", in.Cast))
			if err := next(ctx); in.Req != "swallowed" {
				return err
			}
			return nil
		}}
		r.scripts["send"], r.scripts["swallowed"] = all(sending("a", "sent"), setting("t", time.Second, "fired")), failing
		r.start()
		ann := svr.WithMetadata(r.p, "user", "ann")
		result(r, run.Go(durable.WithRequestID(ann, "id"), r.at("a"), "send"))
		_, err := run.Call(durable.WithRequestID(r.p, "id"), r.at("a"), "send")
		is(r, err, errTest)
		r.sleep(time.Second)
		result(r, run.Go(ann, r.at("a"), "swallowed"))
		r.stored("a", "send", "sent", "fired")
		looptest.Equal(r, strings.Join(seen, ","), "send false,sent true,fired true,swallowed false")
	})
}

func TestBadRequestsAreRefused(t *testing.T) {
	bubble(t, func(r *rig) {
		var kept context.Context
		huge := strings.Repeat("x", 1<<20)
		r.scripts["bad"] = just(func(ctx context.Context) {
			kept = ctx
			for _, c := range []struct{ err, want error }{
				{durable.Send(ctx, run, durable.ID{Kind: "unknown"}, ""), xtc.ErrInvalid},
				{durable.Send(ctx, (*svr.Method[int, int])(nil), notes.ID("b"), 0), xtc.ErrInvalid},
				{durable.Send(ctx, svr.NewMethod[int, string]("run"), notes.ID("b"), 0), svr.ErrUnhandled},
				{durable.Send(ctx, svr.NewMethod[int, int]("unknown"), notes.ID("b"), 0), svr.ErrUnhandled},
				{durable.Send(ctx, run, notes.ID("b"), huge), xtc.ErrTooLarge},
				{durable.Send(svr.WithMetadata(ctx, "k", huge), run, notes.ID("b"), ""), xtc.ErrTooLarge},
				{durable.SetTimer(ctx, "", time.Now(), run, ""), xtc.ErrInvalid},
			} {
				if !errors.Is(c.err, c.want) {
					r.Errorf("got %v, want %v", c.err, c.want)
				}
			}
		})
		r.scripts["flood"] = sending("b", make([]string, 10_001)...)
		r.scripts["stops"] = just(func(ctx context.Context) {
			for range 10_001 {
				durable.StopTimer(ctx, "t")
			}
		})
		r.start()
		r.do("a", "bad")
		_ = r.fails("a", "flood", xtc.ErrLimit)
		_ = r.fails("a", "stops", xtc.ErrLimit)
		_ = r.fails("a", huge, xtc.ErrTooLarge)
		_ = r.fails(huge[:501], "x", xtc.ErrTooLarge)
		_, err := run.Call(durable.WithRequestID(r.p, huge[:256]), r.at("a"), "x")
		is(r, err, xtc.ErrTooLarge)
		_, err = run.Call(r.p, r.Addr(durable.ID{}), "x")
		is(r, err, xtc.ErrInvalid)
		is(r, svr.NewMethod[int, string]("run").Cast(r.p, r.at("a"), 1), svr.ErrUnhandled)
		_, err = svr.NewMethod[string, int]("run").Call(r.p, r.at("a"), "x")
		is(r, err, svr.ErrUnhandled)
		for _, ctx := range []context.Context{kept, r.p} {
			is(r, durable.Send(ctx, run, notes.ID("b"), ""), xtc.ErrInvalid)
			looptest.Panics(r, func() { durable.Delete(ctx) })
		}
		r.has("a", "bad")
		r.has("b", "")
	})
}
