package sup_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// addresses has each kind that outlives a server.
var addresses = map[string]func(p *proc.Proc, s proc.Spec) (proc.Addr, error){
	"Named": supervised,
	"Named in trees that give up": func(p *proc.Proc, s proc.Spec) (proc.Addr, error) {
		_, err := sup.Tree{MaxRestarts: 1 << 20, Children: []sup.Child{fragile(fragile(sup.Child{Name: "a", Spec: s}))}}.Start(p)
		return proc.Named(p.Loop(), "a"), err
	},
	"OnDemand": func(p *proc.Proc, s proc.Spec) (proc.Addr, error) {
		tree, err := sup.Tree{}.Start(p)
		return sup.OnDemand(tree, "a", s), err
	},
	"Pool": func(p *proc.Proc, s proc.Spec) (proc.Addr, error) {
		to, err := supervised(p, s)
		return svr.NewPool(to), err
	},
	"Pool.LeastLoaded": func(p *proc.Proc, s proc.Spec) (proc.Addr, error) {
		to, err := supervised(p, s)
		return svr.NewPool(to).LeastLoaded(), err
	},
	"Pool.Key": func(p *proc.Proc, s proc.Spec) (proc.Addr, error) {
		to, err := supervised(p, s)
		return svr.NewPool(to).Key("k"), err
	},
}

func supervised(p *proc.Proc, s proc.Spec) (proc.Addr, error) {
	_, err := sup.Tree{MaxRestarts: 1 << 20, Children: []sup.Child{{Name: "a", Spec: s}}}.Start(p)
	return proc.Named(p.Loop(), "a"), err
}

func TestMailFollowsItsAddressInOrder(t *testing.T) {
	const senders, each = 3, 400
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			lt.Run(t, func(p *proc.Proc) {
				to, err := address(p, server(nil))
				lt.OK(t, err)
				var got [senders][]int
				var wg sync.WaitGroup
				for s := range senders {
					wg.Go(func() {
						ctx := context.Background()
						for i := range each {
							f := func(context.Context) error {
								if got[s] = append(got[s], i); i%37 == 0 {
									return svr.Stop(nil)
								}
								return nil
							}
							var err error
							switch {
							case i == each-1 || i%101 == 0:
								_, err = do.Call(ctx, to, f)
							case i%3 == s:
								do.Go(ctx, to, f)
							default:
								err = do.Cast(ctx, to, f)
							}
							if err != nil {
								t.Error(err)
							}
						}
					})
				}
				wg.Wait()
				for _, seen := range got {
					if len(seen) != each || !slices.IsSorted(seen) {
						t.Fatalf("got %d of %d: %v", len(seen), each, seen)
					}
				}
				lt.Equal(t, p.Loop().Stats().Dropped, 0)
			})
		})
	}
}

func TestCastsOutliveACrashAndTheirSender(t *testing.T) {
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				to, err := address(r.p, r.child("a", nil).Spec)
				lt.OK(r, err)
				lt.Start(r, r.p, proc.Func(func(p *proc.Proc) error {
					lt.OK(r, do.Cast(p, to, func(context.Context) error { time.Sleep(time.Second); panic("bang") }))
					for i := range 3 {
						lt.OK(r, do.Cast(p, to, func(ctx context.Context) error { r.note(fmt.Sprint(i, ctx.Err())); return nil }))
					}
					return nil
				}))
				time.Sleep(time.Minute)
				r.expect("+a -a +a 0 <nil> 1 <nil> 2 <nil>")
			})
		})
	}
}

func TestCastsAreReportedIfNoSuccessorStarts(t *testing.T) {
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				starts := 0
				spec := server(func(p *proc.Proc) error {
					if starts++; starts > 1 {
						time.Sleep(time.Second)
						return errBoom
					}
					return nil
				})
				to, err := address(r.p, spec)
				lt.OK(r, err)
				lt.OK(r, do.Cast(r.p, to, func(context.Context) error { time.Sleep(time.Second); return svr.Stop(nil) }))
				for range 3 {
					lt.OK(r, do.Cast(r.p, to, nil))
				}
				time.Sleep(10 * time.Second)
				for _, info := range proc.List(r.p.Loop(), proc.PID{}, 100) {
					if info.Kind == "supervisor" {
						info.PID.Stop(nil)
					}
				}
				time.Sleep(time.Minute)
				lt.Equal(r, r.p.Loop().Stats().Dropped, 3)
				contains(r, fmt.Sprint(r.logged("mail dropped")), "do:3")
			})
		})
	}
}

func TestGoWaitsForNoStart(t *testing.T) {
	bubble(t, func(r *rig) {
		tree, began := r.start(sup.Tree{}), time.Now()
		slow := server(func(p *proc.Proc) error { return p.Sleep(time.Second) })
		var futures []svr.Future[proc.PID]
		for i := range 10 {
			futures = append(futures, do.Go(r.p, sup.OnDemand(tree, fmt.Sprint(i), slow), func(context.Context) error {
				if i == 0 {
					r.note("go")
				}
				return nil
			}))
		}
		lt.Equal(r, time.Since(began), 0)
		lt.OK(r, do.Cast(r.p, sup.OnDemand(tree, "0", slow), func(context.Context) error { r.note("cast"); return nil }))
		for _, f := range futures {
			_, err := f.Wait(r.p)
			lt.OK(r, err)
		}
		lt.Equal(r, time.Since(began), time.Second)
		r.expect("go cast")
	})
}

func TestGoKeepsItsOrderWithALaterSendWait(t *testing.T) {
	bubble(t, func(r *rig) {
		d := server(func(p *proc.Proc) error { return p.Sleep(time.Second) })
		d.Info = func(_, _ *proc.Proc, _ proc.Msg) error { r.note("message"); return nil }
		to := sup.OnDemand(r.start(sup.Tree{}), "a", d)
		do.Go(r.p, to, func(context.Context) error { r.note("go"); return nil })
		lt.OK(r, proc.SendWait(r.p, to, proc.Msg{}))
		r.expect("go message")
	})
}

func TestAFutureWhoseServerStartsByCallingItsWaiter(t *testing.T) {
	bubble(t, func(r *rig) {
		tree, waiter := r.start(sup.Tree{}), lt.Start(r, r.p, server(nil))
		to := sup.OnDemand(tree, "a", server(func(p *proc.Proc) error {
			_, err := do.Call(p, waiter, nil)
			return err
		}))
		_, err := do.Call(r.p, waiter, func(ctx context.Context) error {
			_, err := do.Go(ctx, to, nil).Wait(ctx)
			return err
		})
		lt.Is(r, err, svr.ErrDeadlock)
	})
}

func TestATransientChildThatReturnsACalleesControlErrorIsRestarted(t *testing.T) {
	for _, theirs := range []error{proc.ErrDone, xtc.ErrShutdown} {
		bubble(t, func(r *rig) {
			callee := lt.Start(r, r.p, server(nil))
			child := r.child("a", nil)
			child.Restart = sup.Transient
			r.start(sup.Tree{Children: []sup.Child{child}})
			_, err := do.Call(r.p, r.named("a"), func(ctx context.Context) error {
				_, err := do.Call(ctx, callee, func(context.Context) error { return theirs })
				return svr.Stop(err)
			})
			lt.Is(r, err, xtc.ErrNoProc)
			r.expect("+a -a +a")
			lt.Equal(r, len(r.logged("process failed")), 1)
		})
	}
}

func TestAnInitThatReturnsACalleesErrDoneIsNotSkipped(t *testing.T) {
	bubble(t, func(r *rig) {
		callee := lt.Start(r, r.p, server(nil))
		child := r.child("a", func(p *proc.Proc) error {
			_, err := do.Call(p, callee, func(context.Context) error { return proc.ErrDone })
			return err
		})
		_, err := sup.Tree{Children: []sup.Child{child}}.Start(r.p)
		lt.Is(r, err, proc.ErrDone)
		_, err = sup.StartChild(r.p, r.start(sup.Tree{}), child)
		lt.Is(r, err, proc.ErrDone)
	})
}

func TestAChildsErrShutdownFailsWhoeverStartedIt(t *testing.T) {
	child := sup.Child{Name: "a", Spec: server(func(*proc.Proc) error { return xtc.ErrShutdown })}
	for name, start := range map[string]func(p *proc.Proc, tree proc.PID) (proc.PID, error){
		"Tree.Start": func(p *proc.Proc, _ proc.PID) (proc.PID, error) {
			return sup.Tree{Children: []sup.Child{child}}.Start(p)
		},
		"StartChild": func(p *proc.Proc, tree proc.PID) (proc.PID, error) { return sup.StartChild(p, tree, child) },
		"OnDemand": func(p *proc.Proc, tree proc.PID) (proc.PID, error) {
			return sup.OnDemand(tree, "a", child.Spec).Resolve(p)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				lt.Is(t, proc.Run(t.Context(), func(p *proc.Proc) error {
					_, err := start(p, lt.Start(t, p, sup.Tree{}))
					return err
				}, silent), xtc.ErrShutdown)
			})
		})
	}
	lt.Is(t, sup.Run(t.Context(), sup.Tree{Children: []sup.Child{child}}, silent), xtc.ErrShutdown)
}

func TestACycleThroughATreeEnds(t *testing.T) {
	t.Run("a name that waits for a restart", func(t *testing.T) {
		bubble(t, func(r *rig) {
			other, starts := lt.Start(r, r.p, server(nil)), 0
			var fromInit error
			r.start(sup.Tree{Children: []sup.Child{r.child("a", func(p *proc.Proc) error {
				if starts++; starts == 2 {
					_, fromInit = do.Call(p, other, nil)
				}
				return nil
			})}})
			_, err := do.Call(r.p, other, func(ctx context.Context) error {
				r.end("a", errBoom)
				_, err := do.Call(ctx, r.named("a"), nil)
				return err
			})
			time.Sleep(time.Second)
			r.pid(r.named("a"))
			lt.Is(r, errors.Join(err, fromInit), svr.ErrDeadlock)
		})
	})
	t.Run("a stop that waits for a drain", func(t *testing.T) {
		bubble(t, func(r *rig) {
			child := r.child("a", nil)
			child.Shutdown = xtc.Forever
			tree, other := r.start(sup.Tree{Children: []sup.Child{child}}), lt.Start(r, r.p, server(nil))
			_, err := do.Call(r.p, r.named("a"), func(ctx context.Context) error {
				_, err := do.Call(ctx, other, func(ctx context.Context) error { return sup.StopChild(ctx, tree, "a") })
				return err
			})
			lt.Is(r, err, svr.ErrDeadlock)
			r.expect("+a -a")
		})
	})
	t.Run("a cleanup that casts to its own name", func(t *testing.T) {
		bubble(t, func(r *rig) {
			results := make(chan error, 2)
			r.start(sup.Tree{Children: []sup.Child{r.child("a", func(p *proc.Proc) error {
				p.AtExit(func(error) { results <- do.Cast(context.WithoutCancel(p), r.named("a"), nil) })
				return nil
			})}})
			r.end("a", errBoom)
			lt.Is(r, <-results, xtc.ErrNoProc)
			r.pid(r.named("a"))
		})
	})
}

func TestASuccessorMayUseItsOwnNameWhileMailFollowsIt(t *testing.T) {
	for name, address := range addresses {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				to, err := address(r.p, server(nil))
				lt.OK(r, err)
				lt.OK(r, do.Cast(r.p, to, func(context.Context) error { time.Sleep(time.Second); return svr.Stop(nil) }))
				handled := 0
				for range 100 {
					lt.OK(r, do.Cast(r.p, to, func(ctx context.Context) error {
						return do.Cast(ctx, to, func(context.Context) error { handled++; return nil })
					}))
				}
				time.Sleep(time.Minute)
				r.pid(to)
				lt.Equal(r, handled, 100)
			})
		})
	}
}

func TestShutdownReportsCastsThatWaitForARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l, ctx := lt.New(t), t.Context()
		lt.Start(t, ctx, sup.Tree{MinBackoff: time.Hour, Children: []sup.Child{{Name: "a", Spec: server(nil)}}}, proc.WithLoop(l))
		lt.OK(t, do.Cast(ctx, proc.Named(l, "a"), func(context.Context) error { time.Sleep(time.Second); return svr.Stop(errBoom) }))
		lt.OK(t, do.Cast(ctx, proc.Named(l, "a"), nil))
		time.Sleep(time.Minute)
		lt.OK(t, l.Shutdown(ctx))
		lt.Equal(t, l.Stats().Dropped, 1) // by now, as the program may end next
		contains(t, fmt.Sprint(lt.Log(l)), "mail dropped")
	})
}
