package durable_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestDeposedOwnerGivesNoOldState(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		other, _ := r.another()
		r.do("a", "1")
		r.do("b", "1")
		result(r, run.Go(r.p, other.Addr(notes.ID("a")), "2"))
		r.has("a", "1,2")

		result(r, run.Go(r.p, other.Addr(notes.ID("a")), "3"))
		release := r.store.hold()
		first := run.Go(r.p, r.at("c"), "which holds the next two up, so that they share a commit")
		pending(r, first)
		deposed, bystander := run.Go(r.p, r.at("a"), "4"), run.Go(r.p, r.at("b"), "2")
		pending(r, deposed)
		release()
		looptest.Equal(r, result(r, deposed)+" "+result(r, bystander), "1,2,3,4 1,2")
		looptest.Equal(r, r.Stats().Fenced == 2 && r.Stats().Resent == 2, true)
	})
}

func TestLostAnswerHasOneEffect(t *testing.T) {
	for _, text := range []string{"short", strings.Repeat("long", 1000)} {
		bubble(t, func(r *rig) {
			r.start()
			r.store.loseNext.Store(true)
			looptest.Equal(r, r.do("a", text), text)
			r.has("a", text)
			looptest.Equal(r, r.runs.Load(), 1)
		})
	}
}

func TestCallsWaitInOrderWhileTheStoreIsDown(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		r.has("a", "")
		r.store.SetFaults(memory.Faults{Refuse: 1})
		var calls []svr.Future[string]
		for _, text := range numbers(1200) {
			calls = append(calls, run.Go(r.p, r.at("a"), text))
		}
		for range 20 {
			ctx, cancel := context.WithTimeout(r.p, time.Second)
			_, err := run.Call(ctx, r.at("b"), "given up")
			cancel()
			is(r, err, xtc.ErrTimeout)
		}
		looptest.Equal(r, r.logged("durable store failed") <= 3, true)
		r.store.SetFaults(memory.Faults{})
		for i, f := range calls {
			looptest.Equal(r, strings.Count(result(r, f), ","), i)
		}
		r.has("a", strings.Join(numbers(1200), ","))
		r.has("b", "")
	})
}

func TestSilentStoreIsGivenUp(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		r.store.hold()
		f := run.Go(r.p, r.at("a"), "x")
		r.sleep(time.Second)
		r.store.gate.Store(nil)
		looptest.Equal(r, result(r, f), "x")
	})
}

func TestCallersLeavingEndsTheHandlersContext(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["wait"] = func(ctx context.Context, _ *book) error {
			<-ctx.Done()
			return ctx.Err()
		}
		r.start()
		ctx, cancel := context.WithCancel(r.p)
		waiting, queued := run.Go(ctx, r.at("a"), "wait"), run.Go(ctx, r.at("a"), "skipped")
		pending(r, waiting)
		cancel()
		_, err := queued.Wait(r.p)
		is(r, err, context.Canceled)
		r.has("a", "")
	})
}

func TestStopFinishesItsCalls(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["slow"] = func(ctx context.Context, _ *book) error {
			time.Sleep(time.Second)
			_, err := run.Call(ctx, r.at("b"), "from a")
			return err
		}
		r.start()
		_, err := r.Start(r.p)
		is(r, err, xtc.ErrInvalid)
		first, second := run.Go(r.p, r.at("a"), "slow"), run.Go(r.p, r.at("a"), "x")
		r.stop()
		looptest.Equal(r, result(r, first)+" "+result(r, second), "slow slow,x")
		_ = r.fails("a", "late", xtc.ErrNoProc)
		is(r, run.Cast(r.p, r.at("a"), "late"), xtc.ErrNoProc)
		looptest.Equal(r, r.p.Loop().Stats().Procs, 1)

		r.pid = looptest.Start(r, r.p, r.System)
		r.store.SetFaults(memory.Faults{Refuse: 1})
		hopeless := run.Go(r.p, r.at("a"), "x")
		pending(r, hopeless)
		began := time.Now()
		r.stop()
		_, err = hopeless.Wait(r.p)
		is(r, err, memory.ErrFault)
		looptest.Equal(r, time.Since(began) < 2*time.Second, true)
	})
}

func TestCallersWaitForARestart(t *testing.T) {
	bubble(t, func(r *rig) {
		var err error
		r.System, err = durable.New(durable.Config{Store: r.store, Defs: []durable.AnyDef{r.def}})
		ok(r, err)
		_ = r.fails("a", "early", xtc.ErrNoProc)
		looptest.Start(r, r.p, sup.Tree{Children: []sup.Child{{Name: "system", Spec: r.System}}})
		r.do("a", "1")
		pid, _ := proc.Whereis(r.p.Loop(), "system")
		pid.Kill()
		ok(r, pid.Wait(r.p))
		looptest.Equal(r, r.do("a", "2"), "1,2")
	})
}

func TestLostAnswerStillWakesTheReceiver(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["send"] = sending("b", "sent")
		r.start()
		r.has("b", "")
		r.store.loseNext.Store(true)
		ok(r, run.Cast(r.p, r.at("b"), "cast"))
		r.has("b", "cast")
		r.store.loseNext.Store(true)
		r.do("a", "send")
		r.has("b", "cast,sent")
	})
}

func TestHandlerThatCrashesItsServerIsNotRunForEver(t *testing.T) {
	for reason, crash := range map[error]func(*proc.Proc){
		xtc.ErrKilled: func(p *proc.Proc) { p.Self().Kill() },
		errTest:       func(p *proc.Proc) { _, _ = proc.Spawn(p, func(*proc.Proc) error { return errTest }, proc.WithLink()) },
	} {
		bubble(t, func(r *rig) {
			r.def.Attempts = 1
			r.scripts["set"] = setting("t", 0, "crash")
			r.scripts["crash"] = func(ctx context.Context, _ *book) error {
				crash(proc.From(ctx))
				<-ctx.Done()
				return ctx.Err()
			}
			r.start()
			ctx, cancel := context.WithTimeout(r.p, time.Minute)
			defer cancel()
			_, err := run.Call(ctx, r.at("a"), "crash")
			exit, _ := errors.AsType[*proc.ExitError](err)
			looptest.Equal(r, exit != nil && errors.Is(exit.Reason, reason), true)
			looptest.Equal(r, r.runs.Load(), 10)

			r.do("b", "set")
			ok(r, errors.Join(run.Cast(r.p, r.at("c"), "crash"), run.Cast(r.p, r.at("c"), "next")))
			r.sleep(2 * time.Minute)
			r.stored("c", "next")
			parked := r.parked()
			looptest.Equal(r, len(parked), 2)
			looptest.Equal(r, parked[0].Attempts == 10 && strings.Contains(parked[0].Failure, reason.Error()), true)
		})
	}
}

func TestTimersAreOnTimeAfterTheStoreHasStalled(t *testing.T) {
	bubble(t, func(r *rig) {
		r.def.Idle = time.Nanosecond
		r.scripts["set"] = setting("t", 45*time.Second, "fired")
		r.start()
		r.do("a", "set")
		r.store.SetFaults(memory.Faults{Delay: 10 * time.Second})
		r.sleep(2 * time.Second)
		r.store.SetFaults(memory.Faults{})
		r.sleep(43 * time.Second)
		r.stored("a", "set", "fired")
	})
}
