package sup_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestStrategies(t *testing.T) {
	for strategy, want := range []string{"-b +b", "-b -t -c -a +a +b +c", "-b -t -c +b +c"} {
		bubble(t, func(r *rig) {
			children := r.children("a", "b", "c", "t")
			children[3].Restart = sup.Temporary
			r.start(sup.Tree{Strategy: sup.Strategy(strategy), Children: children})
			r.expect("+a +b +c +t")
			r.end("b", errBoom)
			r.expect(want)
		})
	}
}

func TestRestartKinds(t *testing.T) {
	for _, kind := range []sup.Restart{sup.Permanent, sup.Transient, sup.Temporary} {
		for _, reason := range []error{nil, xtc.ErrShutdown, fmt.Errorf("wrapped: %w", xtc.ErrShutdown), errBoom} {
			bubble(t, func(r *rig) {
				c := r.child("a", nil)
				c.Restart = kind
				tree := r.start(sup.Tree{Children: []sup.Child{c}})
				r.end("a", reason)
				if kind == sup.Permanent || kind == sup.Transient && reason == errBoom {
					r.expect("+a -a +a")
					lt.Equal(r, r.list(tree)[0].Restarts, 1)
					return
				}
				r.expect("+a -a")
				lt.Equal(r, len(r.list(tree)) == 0, kind == sup.Temporary)
				_, err := r.named("a").Resolve(r.p)
				lt.Is(r, err, xtc.ErrNoProc)
			})
		}
	}
}

func TestAnInstantCleanExitIsNotAFailure(t *testing.T) {
	bubble(t, func(r *rig) {
		children := make([]sup.Child, 500)
		for i := range children {
			children[i] = sup.Child{Restart: sup.Transient, Spec: proc.Func(func(*proc.Proc) error { return nil })}
		}
		tree := r.start(sup.Tree{MaxRestarts: sup.NoRestarts, Children: children})
		synctest.Wait()
		lt.Equal(r, len(r.list(tree)), 500)
	})
}

func TestADownThatIsNotAChildsStartsNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Children: r.children("a")})
		down := proc.Down{PID: r.pid(r.named("a")), Reason: errBoom}
		lt.Is(r, tree.SendValue(down), xtc.ErrInvalid)
		lt.OK(r, tree.SendValue(struct{ proc.Down }{down}))
		lt.OK(r, tree.Send(fmt.Append(nil, down)))
		r.expect("+a")
		lt.Equal(r, len(r.logged("unexpected message")), 2)
	})
}

func TestLimitIsASlidingWindowAndEscalates(t *testing.T) {
	bubble(t, func(r *rig) {
		inner := sup.Tree{MaxRestarts: 1, Within: time.Second, Children: r.children("a", "b")}
		r.start(sup.Tree{MaxRestarts: 1, Children: []sup.Child{{ID: "inner", Spec: inner}}})
		r.end("a", errBoom)
		time.Sleep(time.Second + 1)
		r.end("a", errBoom)
		r.expect("+a +b -a +a -a +a")
		r.end("a", errBoom)
		r.expect("-a -b +a +b")
		r.end("b", xtc.ErrShutdown)
		r.end("b", xtc.ErrShutdown)
		reason := r.reason()
		lt.Is(r, reason, sup.ErrRestartLimit)
		lt.Equal(r, errors.Is(reason, xtc.ErrShutdown), false)
		contains(r, reason.Error(), `"inner"`, `"b"`)
	})
}

func TestAFailedRestartCountsAndIsTriedAgain(t *testing.T) {
	bubble(t, func(r *rig) {
		starts := 0
		b := r.child("b", func(*proc.Proc) error {
			if starts++; starts == 1 || starts == 3 {
				return nil
			}
			return errBoom
		})
		b.Restart = sup.Transient
		r.start(sup.Tree{Strategy: sup.RestForOne, Children: []sup.Child{r.child("a", nil), b, r.child("c", nil)}})
		r.end("a", errBoom)
		r.expect("+a +b +c -a -c -b +a +b -b +b +c")
		r.end("b", errBoom)
		r.expect("-b -c +b -b -a")
		lt.Is(r, r.reason(), sup.ErrRestartLimit)
	})
}

func TestBackoff(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(sup.Tree{MaxRestarts: 99, Within: time.Minute, MinBackoff: time.Second, MaxBackoff: 10 * time.Second, Children: r.children("a")})
		check := func(low, high time.Duration) time.Duration {
			r.end("a", errBoom)
			began := time.Now()
			r.pid(r.named("a"))
			d := time.Since(began)
			if d < low*time.Millisecond || d > high*time.Millisecond { //nolint:durationcheck // the bounds are counts
				r.Fatalf("waited %v, want %d to %d ms", d, low, high)
			}
			return d
		}
		check(1000, 1250)
		check(2000, 2500)
		check(4000, 5000)
		first, second, third := check(8000, 10000), check(8000, 10000), check(8000, 10000)
		lt.Equal(r, first == second && second == third, false)
		time.Sleep(time.Minute)
		check(1000, 1250)
	})
}

func TestStopChildDuringBackoffLeavesTheRestToRestart(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Strategy: sup.OneForAll, MinBackoff: time.Second, Children: r.children("a", "b")})
		r.end("a", errBoom)
		waiting := make(chan error)
		go func() {
			_, err := r.named("a").Resolve(context.Background())
			waiting <- err
		}()
		r.expect("+a +b -a -b")
		_, err := sup.RestartChild(r.p, tree, "a")
		lt.Is(r, err, xtc.ErrInvalid)
		lt.OK(r, sup.StopChild(r.p, tree, "a"))
		lt.Is(r, <-waiting, xtc.ErrNoProc)
		time.Sleep(time.Minute)
		r.expect("+b")
	})
}

func slowCleanup(p *proc.Proc) error {
	p.AtExit(func(error) { time.Sleep(time.Second) })
	return nil
}

func TestAReplacementWaitsForCleanup(t *testing.T) {
	bubble(t, func(r *rig) {
		inner := sup.Tree{Children: []sup.Child{r.child("b", slowCleanup)}}
		r.start(sup.Tree{Strategy: sup.OneForAll, Children: []sup.Child{r.child("a", nil), {Name: "inner", Spec: inner}}})
		r.end("a", errBoom)
		time.Sleep(2 * time.Second)
		r.expect("+a +b -a -b +a +b")
		pid, _ := proc.Whereis(r.p.Loop(), "inner")
		pid.Kill()
		time.Sleep(2 * time.Second)
		r.expect("-b -a +a +b")
	})
}

func TestAQueuedCallGoesToTheReplacement(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(sup.Tree{MinBackoff: time.Second, Children: r.children("a")})
		old, a := r.pid(r.named("a")), r.named("a")
		crash := do.Go(r.p, a, func(context.Context) error {
			time.Sleep(time.Second)
			panic("bang")
		})
		next := r.pid(a)
		lt.Equal(r, next == old, false)
		_, err := crash.Wait(r.p)
		e, _ := errors.AsType[*svr.CallError](err)
		lt.Equal(r, e.Started && e.To == old, true)
		r.expect("+a -a +a")
	})
}

func TestASiblingThatWaitsForTheNameDoesNotStallTheRestart(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(sup.Tree{Strategy: sup.OneForAll, Children: []sup.Child{r.child("a", slowCleanup), r.child("b", nil)}})
		r.pid(r.named("a")).Stop(errBoom)
		synctest.Wait()
		began := time.Now()
		_, err := do.Call(r.p, r.named("b"), func(ctx context.Context) error {
			_, err := do.Call(ctx, r.named("a"), nil)
			return err
		})
		lt.Is(r, err, svr.ErrDeadlock)
		lt.Equal(r, time.Since(began).Truncate(10*time.Millisecond), time.Second)
	})
}

func TestAnUnregisteredNameIsNotWaitedFor(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(sup.Tree{Children: r.children("a")})
		pid := r.pid(r.named("a"))
		proc.Unregister(r.p.Loop(), "a")
		_, err := r.named("a").Resolve(r.p)
		lt.Is(r, err, xtc.ErrNoProc)
		pid.Kill()
		r.expect("+a -a +a")
		r.pid(r.named("a"))
	})
}

func explode(context.Context) error { panic("bang") }

func TestCrashReport(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.child("a", nil)
		c.ID = "worker"
		r.start(sup.Tree{Children: []sup.Child{c}})
		for i := range 2 {
			_, err := do.Call(r.p, r.named("a"), explode)
			lt.Is(r, err, xtc.ErrNoProc)
			synctest.Wait()
			reports := r.logged("level=ERROR")
			lt.Equal(r, len(reports), i+1)
			contains(r, reports[i], "child=worker", "panic: bang", "sup_test.explode", fmt.Sprint("restarts=", i))
		}
	})
}
