package sup_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// fragile is a tree that gives up at the first failure.
func fragile(children ...sup.Child) sup.Child {
	return sup.Child{ID: "inner", Spec: sup.Tree{MaxRestarts: sup.NoRestarts, Children: children}}
}

// isFree checks that nobody reserves a name.
func (r *rig) isFree(name string) {
	r.Helper()
	start := time.Now()
	ctx, cancel := context.WithTimeout(r.p, time.Hour)
	defer cancel()
	_, err := r.named(name).Resolve(ctx)
	lt.Is(r, err, xtc.ErrNoProc)
	lt.Equal(r, time.Since(start), 0)
}

func TestNamesWaitOutTheRestartOfTheirTree(t *testing.T) {
	for depth := 1; depth <= 3; depth++ {
		bubble(t, func(r *rig) {
			inner := fragile(r.children("a", "b")...)
			for range depth - 1 {
				inner = fragile(inner)
			}
			r.start(sup.Tree{MinBackoff: time.Second, Children: []sup.Child{inner}})
			r.expect("+a +b")
			for range 2 {
				old, queued, handled := r.pid(r.named("b")), make(chan struct{}), make(chan proc.PID, 1)
				lt.OK(r, do.Cast(r.p, r.named("a"), func(context.Context) error { <-queued; return svr.Stop(errBoom) }))
				lt.OK(r, do.Cast(r.p, r.named("a"), func(ctx context.Context) error { handled <- proc.From(ctx).Self(); return nil }))
				close(queued)
				r.expect("-a -b")
				lt.Equal(r, r.pid(r.named("b")) != old, true)
				r.expect("+a +b")
				lt.Equal(r, <-handled, r.pid(r.named("a")))
			}
			lt.Equal(r, r.p.Loop().Stats().Dropped, 0)
		})
	}
}

func TestNamesWaitOutTheRestartOfTheirTreesSibling(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start(sup.Tree{Strategy: sup.OneForAll, MinBackoff: time.Second, Children: []sup.Child{
			r.child("a", nil), fragile(fragile(r.child("b", nil))),
		}})
		r.end("a", errBoom)
		r.expect("+a +b -a -b")
		r.pid(r.named("b"))
		r.expect("+a +b")
	})
}

func TestNamesWaitOutAFailedStartOfTheirTree(t *testing.T) {
	bubble(t, func(r *rig) {
		starts := 0
		r.start(sup.Tree{MinBackoff: time.Millisecond, Children: []sup.Child{fragile(r.child("a", func(*proc.Proc) error {
			if starts++; starts == 2 {
				return errBoom
			}
			return nil
		}), r.child("b", nil))}})
		r.end("b", errBoom)
		r.pid(r.named("b"))
		r.expect("+a +b -b -a +a -a +a +b")
	})
}

func TestNamesAreFreedWhenTheirTreeStaysDown(t *testing.T) {
	for name, end := range map[string]func(r *rig, top proc.PID){
		"StopChild":            func(r *rig, top proc.PID) { lt.OK(r, sup.StopChild(r.p, top, "inner")) },
		"StopChild in backoff": func(r *rig, top proc.PID) { r.end("a", errBoom); lt.OK(r, sup.StopChild(r.p, top, "inner")) },
		"Stop":                 func(_ *rig, top proc.PID) { top.Stop(nil) },
		"Kill in backoff":      func(r *rig, top proc.PID) { r.end("a", errBoom); top.Kill() },
		"orderly exit":         func(r *rig, top proc.PID) { r.list(top)[0].PID.Stop(nil) },
		"restart limit":        func(r *rig, _ proc.PID) { r.end("a", errBoom); r.end("a", errBoom) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				inner := fragile(fragile(r.children("a", "b")...))
				inner.Restart = sup.Transient
				end(r, r.start(sup.Tree{MaxRestarts: 1, MinBackoff: time.Second, Children: []sup.Child{inner}}))
				synctest.Wait()
				r.isFree("a")
				r.isFree("b")
			})
		})
	}
}

func TestNamesThatDoNotComeBackWithTheirTreeAreFreed(t *testing.T) {
	bubble(t, func(r *rig) {
		children := r.children("a", "dropped", "temporary")
		top := r.start(sup.Tree{MinBackoff: time.Second, Children: []sup.Child{{Spec: proc.SpecFunc(func(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
			return fragile(children...).Spec.Start(ctx, opts...)
		})}}})
		_, err := sup.StartChild(r.p, r.list(top)[0].PID, r.child("dynamic", nil))
		lt.OK(r, err)
		children = r.children("a", "temporary")
		children[1].Restart = sup.Temporary
		r.end("a", errBoom)
		r.isFree("dynamic")
		r.end("temporary", nil)
		r.isFree("temporary")
		r.isFree("dropped")
	})
}

func TestAStoppingChildDoesNotWaitForItsSiblingsName(t *testing.T) {
	bubble(t, func(r *rig) {
		got := make(chan error, 2)
		r.start(sup.Tree{Children: []sup.Child{fragile(r.child("a", func(p *proc.Proc) error {
			p.AtExit(func(error) {
				_, err := do.Call(context.WithoutCancel(p), r.named("b"), nil)
				got <- err
			})
			return nil
		}), r.child("b", nil))}})
		r.end("b", errBoom)
		lt.Is(r, <-got, svr.ErrDeadlock)
	})
}
