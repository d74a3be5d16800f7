package sup_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// addSlow adds n children, with the IDs 0 and up, whose cleanup takes a second.
func (r *rig) addSlow(tree proc.PID, n int) {
	for i := range n {
		_, err := sup.StartChild(r.p, tree, sup.Child{ID: fmt.Sprint(i), Spec: server(func(p *proc.Proc) error {
			p.AtExit(func(error) { time.Sleep(time.Second) })
			return nil
		})})
		lt.OK(r, err)
	}
}

func TestConcurrentStopAtTheTreesExit(t *testing.T) {
	for concurrent, want := range map[bool]time.Duration{false: 100 * time.Second, true: time.Second} {
		bubble(t, func(r *rig) {
			start := time.Now()
			tree := r.start(sup.Tree{ConcurrentStop: concurrent, Children: []sup.Child{r.child("store", func(p *proc.Proc) error {
				p.AtExit(func(error) { r.note(time.Since(start).String()) })
				return nil
			})}})
			r.addSlow(tree, 100)
			tree.Stop(nil)
			lt.OK(r, tree.Wait(r.p))
			r.expect(fmt.Sprintf("+store %v -store", want))
		})
	}
}

func TestConcurrentStopChild(t *testing.T) {
	bubble(t, func(r *rig) {
		tree, start := r.start(sup.Tree{ConcurrentStop: true}), time.Now()
		r.addSlow(tree, 100)
		var callers sync.WaitGroup
		for i := range 200 { // each is stopped twice
			callers.Go(func() {
				if err := sup.StopChild(context.Background(), tree, fmt.Sprint(i/2)); err != nil || time.Since(start) != time.Second {
					r.Errorf("%v after %v", err, time.Since(start))
				}
			})
		}
		synctest.Wait()
		lt.Equal(r, len(r.list(tree)), 100)
		lt.Equal(r, time.Since(start), 0)
		callers.Wait()
		lt.Equal(r, len(r.list(tree)), 0)
		r.addSlow(tree, 100)
		time.Sleep(time.Minute) // no timer of the old ones touches the new
		lt.Equal(r, len(r.list(tree)), 100)
	})
}

func TestConcurrentStopChildKillsAndFindsItStuck(t *testing.T) {
	bubble(t, func(r *rig) {
		tree, start, release := r.start(sup.Tree{ConcurrentStop: true}), time.Now(), make(chan struct{})
		defer close(release)
		for id, body := range map[string]proc.Func{
			"late":  func(p *proc.Proc) error { _, err := p.RecvMatch(context.WithoutCancel(p), nil); return err },
			"stuck": func(*proc.Proc) error { <-release; return nil },
		} {
			_, err := sup.StartChild(r.p, tree, sup.Child{ID: id, Spec: body, Shutdown: time.Second})
			lt.OK(r, err)
		}
		lt.OK(r, sup.StopChild(r.p, tree, "late"))
		lt.Equal(r, time.Since(start), time.Second)
		lt.Is(r, sup.StopChild(r.p, tree, "stuck"), sup.ErrStuck)
		lt.Is(r, r.reason(), sup.ErrStuck)
		lt.Equal(r, time.Since(start), 7*time.Second)
	})
}

func TestALeavingChildIsNotRestartedWithItsSiblings(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Strategy: sup.OneForAll, ConcurrentStop: true, Children: r.children("a")})
		r.addSlow(tree, 1)
		stopped := make(chan error)
		go func() { stopped <- sup.StopChild(context.Background(), tree, "0") }()
		synctest.Wait()
		r.end("a", errBoom)
		lt.OK(r, <-stopped)
		lt.Equal(r, len(r.list(tree)), 1)
		r.expect("+a -a +a")
	})
}

func (r *rig) significant(name string, restart sup.Restart) sup.Child {
	c := r.child(name, nil)
	c.Restart, c.Significant = restart, true
	return c
}

func TestAnySignificant(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{AutoShutdown: sup.AnySignificant, Strategy: sup.RestForOne, Children: []sup.Child{
			r.child("a", nil), r.significant("b", sup.Transient), r.significant("c", sup.Temporary), r.significant("d", sup.Transient),
		}})
		r.expect("+a +b +c +d")
		r.end("b", errBoom) // it is restarted, and it is the tree that stops c
		r.expect("-b -d -c +b +d")
		lt.OK(r, sup.StopChild(r.p, tree, "d"))
		r.expect("-d")
		r.end("b", nil)
		r.expect("-b -a")
		lt.Is(r, r.reason(), xtc.ErrShutdown)
	})
}

func TestAllSignificant(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{AutoShutdown: sup.AllSignificant, MinBackoff: time.Second, Children: []sup.Child{
			r.child("a", nil), r.significant("b", sup.Transient), r.significant("c", sup.Transient),
		}})
		_, err := sup.StartChild(r.p, tree, r.significant("d", sup.Temporary))
		lt.OK(r, err)
		lt.OK(r, sup.StopChild(r.p, tree, "c"))
		r.end("b", errBoom)
		r.end("d", errBoom) // b is waiting for its restart, and still counts
		r.expect("+a +b +c +d -c -b -d")
		r.end("b", nil)
		r.expect("+b -b -a")
		lt.Is(r, r.reason(), xtc.ErrShutdown)
	})
}

func TestSignificantMustMakeSense(t *testing.T) {
	bubble(t, func(r *rig) {
		for field, tree := range map[string]sup.Tree{
			"AutoShutdown is unknown":     {AutoShutdown: 3},
			"Significant needs a tree":    {Children: []sup.Child{r.significant("a", sup.Transient)}},
			"Children[0].Significant nee": {AutoShutdown: sup.AnySignificant, Children: []sup.Child{r.significant("a", sup.Permanent)}},
		} {
			_, err := tree.Start(r.p)
			lt.Is(r, err, xtc.ErrInvalid)
			contains(r, err.Error(), field)
		}
		_, err := sup.StartChild(r.p, r.start(sup.Tree{}), r.significant("a", sup.Temporary))
		lt.Is(r, err, xtc.ErrInvalid)
		r.expect("")
	})
}

func TestATemporaryChildsSpecIsFreed(t *testing.T) {
	bubble(t, func(r *rig) {
		held := map[string]weak.Pointer[[1024]byte]{}
		child := func(id string, restart sup.Restart) sup.Child {
			arg := new([1024]byte)
			held[id] = weak.Make(arg)
			return sup.Child{ID: id, Restart: restart, Spec: server(func(*proc.Proc) error { arg[0]++; return nil })}
		}
		tree := r.start(sup.Tree{Children: []sup.Child{child("listed", sup.Temporary), child("kept", sup.Transient)}})
		_, err := sup.StartChild(r.p, tree, child("dynamic", sup.Temporary))
		lt.OK(r, err)
		_, err = sup.OnDemand(tree, "demanded", child("demanded", sup.Temporary).Spec).Resolve(r.p)
		lt.OK(r, err)
		synctest.Wait()
		lt.Equal(r, len(r.list(tree)), 4)
		runtime.GC()
		runtime.GC()
		for id, arg := range held {
			if kept := arg.Value() != nil; kept != (id == "kept") {
				r.Errorf("%s: kept is %v", id, kept)
			}
		}
	})
}

func TestASignificantChildThatFinishesInItsInit(t *testing.T) {
	for _, auto := range []sup.AutoShutdown{sup.AnySignificant, sup.AllSignificant} {
		for doneAt, want := range map[int]string{1: "+job -job +b -b", 2: "+job +b -job +job -job -b"} {
			bubble(t, func(r *rig) {
				starts := 0
				job := r.child("job", func(*proc.Proc) error {
					if starts++; starts == doneAt {
						return proc.ErrDone
					}
					return nil
				})
				job.Restart, job.Significant = sup.Transient, true
				r.start(sup.Tree{AutoShutdown: auto, Children: []sup.Child{job, r.child("b", nil)}})
				r.end("job", errBoom)
				r.expect(want)
				lt.Is(r, r.reason(), xtc.ErrShutdown)
			})
		}
	}
	bubble(t, func(r *rig) { // the tree has another to wait for
		done := r.significant("done", sup.Transient)
		done.Spec = server(func(*proc.Proc) error { return proc.ErrDone })
		tree := r.start(sup.Tree{AutoShutdown: sup.AllSignificant, Children: []sup.Child{done, r.significant("b", sup.Transient)}})
		r.expect("+b")
		lt.Equal(r, len(r.list(tree)), 2)
	})
}

func TestChildrenThatStopTogetherKeepTheirOwnShutdown(t *testing.T) {
	bubble(t, func(r *rig) {
		tree, start := r.start(sup.Tree{ConcurrentStop: true}), time.Now()
		for _, shutdown := range []time.Duration{2 * time.Second, time.Second, time.Minute} {
			_, err := sup.StartChild(r.p, tree, sup.Child{Shutdown: shutdown, Spec: proc.Func(func(p *proc.Proc) error {
				_, err := p.RecvMatch(context.WithoutCancel(p), nil)
				r.note(time.Since(start).String())
				return err
			})})
			lt.OK(r, err)
		}
		tree.Stop(nil)
		lt.OK(r, tree.Wait(r.p))
		r.expect("1s 2s 1m0s")
	})
}

func TestACycleThroughAConcurrentStopChildEnds(t *testing.T) {
	for _, childFirst := range []bool{false, true} {
		bubble(t, func(r *rig) {
			tree, manager := r.start(sup.Tree{ConcurrentStop: true}), lt.Start(r, r.p, server(nil))
			busy, childErr := make(chan struct{}), make(chan error, 1)
			_, err := sup.StartChild(r.p, tree, sup.Child{ID: "c", Shutdown: time.Hour, Spec: proc.Func(func(p *proc.Proc) error {
				if <-busy; !childFirst {
					<-p.Done()
				}
				_, err := do.Call(context.WithoutCancel(p), manager, nil)
				childErr <- err
				return nil
			})})
			lt.OK(r, err)
			// The tree is busy while both waits become long.
			go sup.StartChild(context.Background(), tree, sup.Child{Spec: server(func(p *proc.Proc) error { return p.Sleep(time.Second) })}) //nolint:errcheck // only its time matters
			synctest.Wait()
			start := time.Now()
			_, err = do.Call(r.p, manager, func(ctx context.Context) error {
				close(busy)
				return sup.StopChild(ctx, tree, "c")
			})
			lt.Is(r, errors.Join(err, <-childErr), svr.ErrDeadlock)
			lt.Equal(r, time.Since(start) < 2*time.Second, true)
		})
	}
}

func TestAHelpersErrDoneDoesNotFinishAChild(t *testing.T) {
	spec := server(func(p *proc.Proc) error {
		_, err := server(func(*proc.Proc) error { return proc.ErrDone }).Start(p)
		return err
	})
	bubble(t, func(r *rig) {
		_, err := sup.Tree{Children: []sup.Child{{Spec: spec}}}.Start(r.p)
		lt.Is(r, err, proc.ErrDone)
		_, err = sup.OnDemand(r.start(sup.Tree{}), "a", spec).Resolve(r.p)
		lt.Is(r, err, proc.ErrDone)
	})
}

func TestATreeFromAFunctionStopsInItsOwnTime(t *testing.T) {
	for _, concurrent := range []bool{false, true} {
		bubble(t, func(r *rig) {
			slow := r.child("slow", func(p *proc.Proc) error {
				p.AtExit(func(error) { time.Sleep(time.Minute) })
				return nil
			})
			slow.Shutdown = time.Hour
			tree := r.start(sup.Tree{ConcurrentStop: concurrent})
			_, err := sup.StartChild(r.p, tree, sup.Child{ID: "inner", Spec: proc.SpecFunc(sup.Tree{Children: []sup.Child{slow}}.Start)})
			lt.OK(r, err)
			lt.OK(r, sup.StopChild(r.p, tree, "inner"))
			r.expect("+slow -slow")
		})
	}
}
