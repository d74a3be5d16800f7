package cluster_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func upTo(n int) (all []int) {
	for i := range n {
		all = append(all, i)
	}
	return all
}

// slowLog returns a server that takes d for each number, and logs it.
func (w world) slowLog(log *[]int, d time.Duration) svr.Def[none] {
	return server(func(ctx context.Context, n int) (int, error) {
		*log = append(*log, n)
		w.pause(ctx, d)
		return n, nil
	})
}

func TestLeaveTakesAsLongAsItsContextAllows(t *testing.T) {
	simulate(t, 4, func(w world) {
		var log []int
		x, y := w.add(), w.add()
		w.host(x, always(w.slowLog(&log, time.Second)))
		for i := range 60 {
			is(work.Cast(w, y.Entity("k", "e"), i), nil)
		}
		w.sleep(time.Second)
		is(x.Leave(w), nil)
		check(slices.Equal(log, upTo(60)), log)
	})
}

func TestMailOfAKilledHolderGoesToItsSuccessor(t *testing.T) {
	simulate(t, 8, func(w world) {
		var log []int
		x, y, z := w.add(), w.add(), w.add()
		w.host(x, always(w.slowLog(&log, time.Second)), cluster.WithStopTimeout(3*time.Second))
		w.start(x, x.Singleton("s", func(cluster.Token) proc.Spec { return w.slowLog(new([]int), time.Hour) }))
		for i := range 20 {
			is(work.Cast(w, z.Entity("k", "e"), i), nil)
		}
		w.sleep(time.Second)
		w.host(y, always(w.slowLog(&log, 0)))
		is(x.Drain(w), xtc.ErrKilled)
		must(echo.Call(w, z.Entity("k", "e"), 0))
		check(slices.Equal(log, upTo(20)), log)

		w.start(y, y.Singleton("s", func(cluster.Token) proc.Spec { return w.slowLog(new([]int), time.Hour) }))
		is(work.Cast(w, z.Named("s"), 0), nil)
		w.sleep(time.Second)
		w.start(z, z.Singleton("s", func(cluster.Token) proc.Spec { return server(nil) }))
		behind := echo.Go(w, z.Named("s"), 1)
		ctx, cancel := context.WithTimeout(w, time.Minute)
		defer cancel()
		is(y.Leave(ctx), context.DeadlineExceeded)
		must(behind.Wait(w))
	})
}

func TestDrainingProcessesReachOtherNodes(t *testing.T) {
	simulate(t, 12, func(w world) {
		x, y := w.add(), w.add()
		w.start(y, y.Singleton("ledger", func(cluster.Token) proc.Spec { return server(nil) }))
		results := map[string]error{}
		flush := func(who string, ctx context.Context) {
			w.pause(ctx, 3*time.Second)
			results[who] = errOf(echo.Call(context.WithoutCancel(ctx), x.Named("ledger"), 0))
		}
		def := server(func(ctx context.Context, _ int) (int, error) { flush("handler", ctx); return 0, nil })
		def.Terminate = func(_ none, p *proc.Proc, _ error) { flush("Terminate", p) }
		w.host(x, always(def))
		w.start(x, proc.Func(func(p *proc.Proc) error {
			_, _ = p.Recv()
			w.pause(p, 10*time.Second)
			flush("a plain process", p)
			return nil
		}))
		answer := work.Go(w, y.Entity("k", "e"), 0)
		w.sleep(time.Second)
		is(x.Loop().Shutdown(w), nil)
		must(answer.Wait(w))
		check(len(results) == 3 && errors.Join(results["handler"], results["Terminate"], results["a plain process"]) == nil, results)
	})
}

func TestRegisteredNameIsFollowedThroughARestart(t *testing.T) {
	simulate(t, 12, func(w world) {
		var log []int
		x, y := w.add(), w.add()
		def := server(func(_ context.Context, n int) (int, error) {
			if log = append(log, n); n%10 == 5 {
				return 0, svr.Stop(errBoom)
			}
			return 0, nil
		})
		def.Init = func(p *proc.Proc) (none, error) { return none{}, x.Register(p, "n", p.Self()) }
		w.start(x, sup.Tree{Children: []sup.Child{{Spec: def}}})
		for i := range 30 {
			is(work.Cast(w, y.Named("n"), i), nil)
		}
		must(echo.Call(w, y.Named("n"), 0))
		check(slices.Equal(log, upTo(30)), log)
	})
}

// Mail that comes while an entity drains must not overtake what that then exits with.
func TestLeftoversGoAheadOfLaterMail(t *testing.T) {
	simulate(t, 4, func(w world) {
		var log []int
		x, y := w.add(), w.add()
		w.host(x, always(server(func(ctx context.Context, n int) (int, error) {
			if log = append(log, n); n > 0 {
				return 0, nil
			}
			w.pause(ctx, 100*time.Millisecond)
			proc.From(ctx).Self().Stop(nil)
			w.pause(ctx, time.Second)
			return 0, svr.Stop(errBoom)
		})))
		for i := range 10 {
			if is(work.Cast(w, y.Entity("k", "e"), i), nil); i == 4 {
				w.sleep(500 * time.Millisecond)
			}
		}
		must(echo.Call(w, y.Entity("k", "e"), 0))
		check(slices.Equal(log, upTo(10)), log)
	})
}

func TestBufsSurviveAMoveAndDoNotLeak(t *testing.T) {
	mirror := svr.NewMethod[xtc.Buf, xtc.Buf]("mirror")
	simulate(t, 12, func(w world) {
		handled := 0
		payload := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, 100+i*100) }
		def := svr.Def[none]{
			Init: func(*proc.Proc) (none, error) { return none{}, nil },
			Routes: []svr.Route[none]{svr.Handle(mirror, func(_ none, _ context.Context, b xtc.Buf) (xtc.Buf, error) {
				check(bytes.Equal(b.Bytes(), payload(handled)), "payload", handled)
				handled++
				return b, nil
			})},
			Terminate: func(_ none, p *proc.Proc, _ error) { w.pause(p, 50*time.Millisecond) },
		}
		x, y := w.add(), w.add()
		to, b := y.Entity("k", "e"), xtc.Clone(payload(0))
		is(errOf(mirror.Call(w, to, b)), xtc.ErrNoProc)
		tree := w.host(x, always(def))
		must(mirror.Call(w, to, b)).Release() //xtcvet:ignore a call that never started gives it back
		w.host(y, always(def))
		tree.Stop(nil)
		w.sleep(time.Millisecond)
		var answers []svr.Future[xtc.Buf]
		for i := 1; i < 20; i += 2 {
			is(mirror.Cast(w, to, xtc.Clone(payload(i))), nil)
			answers = append(answers, mirror.Go(w, to, xtc.Clone(payload(i+1))))
		}
		for _, answer := range answers {
			must(answer.Wait(w)).Release()
		}
		check(handled == 21, handled)
	}, sim.WithLeakCheck())
}

func TestMessagesKeepTheirOrderWithCasts(t *testing.T) {
	simulate(t, 8, func(w world) {
		var log []int
		x, y := w.add(), w.add()
		def := w.slowLog(&log, time.Millisecond)
		def.Info = func(_ none, _ *proc.Proc, m proc.Msg) error { log = append(log, m.Value.(int)); return nil }
		w.host(x, always(def))
		to, r := []proc.Addr{x.Entity("k", "e"), y.Entity("k", "e")}[sim.Rand(w).IntN(2)], sim.Rand(w)
		for i := range 40 {
			if r.IntN(2) == 0 {
				is(work.Cast(w, to, i), nil)
			} else {
				is(proc.SendWait(w, to, proc.Msg{Value: i}), nil)
			}
		}
		must(echo.Call(w, to, 0))
		check(slices.Equal(log, upTo(40)), log)
	})
}

func TestCyclesThroughStartsAndExits(t *testing.T) {
	simulate(t, 16, func(w world) {
		var inTerminate error
		nodes := []*cluster.Cluster{w.add().Cluster, w.add().Cluster}
		for i, n := range w.net.Nodes() {
			w.host(n, func(key string) proc.Spec {
				c := nodes[i]
				def := server(func(ctx context.Context, _ int) (int, error) { return echo.Call(ctx, c.Entity("k", "init calls a"), 0) })
				switch key {
				case "init calls a":
					def.Init = func(p *proc.Proc) (none, error) { return none{}, errOf(echo.Call(p, c.Entity("k", "a"), 0)) }
				case "init casts to itself":
					def.Init = func(p *proc.Proc) (none, error) { return none{}, echo.Cast(p, c.Entity("k", key), 0) }
				case "terminate calls b", "b":
					def = server(func(ctx context.Context, _ int) (int, error) {
						if key == "b" {
							return echo.Call(ctx, c.Entity("k", "terminate calls b"), 0)
						}
						return 0, svr.Stop(nil)
					})
					def.Terminate = func(_ none, p *proc.Proc, reason error) {
						if reason == nil {
							inTerminate = errOf(work.Call(context.WithoutCancel(p), c.Entity("k", "b"), 0))
						}
					}
				}
				return def
			})
		}
		began := time.Now()
		err := errOf(work.Call(w, nodes[0].Entity("k", "a"), 0))
		is(err, svr.ErrDeadlock)
		check(strings.Contains(err.Error(), `entity "k/a"`), err)
		must(echo.Call(w, nodes[0].Entity("k", "init casts to itself"), 0))
		must(work.Call(w, nodes[0].Entity("k", "terminate calls b"), 0))
		must(echo.Call(w, nodes[0].Entity("k", "terminate calls b"), 0))
		is(inTerminate, svr.ErrDeadlock)
		check(time.Since(began) < 2*time.Second, time.Since(began))
	})
}

func TestOnlyIdempotentCallsAreSentAgain(t *testing.T) {
	simulate(t, 4, func(w world) {
		x, y := w.add(), w.add()
		w.host(x, always(w.slowLog(new([]int), time.Hour)))
		once, again := work.Go(w, y.Entity("k", "1"), 1), work.Idempotent().Go(w, y.Entity("k", "2"), 2)
		w.sleep(5 * time.Second) // so that the receipts have come
		w.host(y, always(w.slowLog(new([]int), 0)))
		x.Kill()
		failed, _ := errors.AsType[*svr.CallError](errOf(once.Wait(w)))
		is(failed, xtc.ErrNodeDown)
		check(failed.Started && must(again.Wait(w)) == 2, failed)
	})
}

func TestUnreachableHolderIsWaitedForThreeLeases(t *testing.T) {
	simulate(t, 2, func(w world) {
		x, y := w.add(), w.add()
		w.host(x, always(server(nil)))
		heal, began := w.net.Cut(x, y), time.Now()
		failed, _ := errors.AsType[*svr.CallError](errOf(echo.Call(w, y.Entity("k", "e"), 0)))
		is(failed, xtc.ErrNodeDown)
		check(!failed.Started && time.Since(began) >= 30*time.Second && time.Since(began) < time.Minute, failed, time.Since(began))
		heal()
		must(echo.Call(w, y.Entity("k", "e"), 0))
	})
}

func TestCastsToABusyEntityWaitAndHoldUpNoOther(t *testing.T) {
	simulate(t, 2, func(w world) {
		x, y := w.add(), w.add()
		w.host(x, always(server(func(ctx context.Context, n int) (int, error) {
			if n == 0 {
				w.pause(ctx, time.Minute)
			}
			return 0, nil
		})))
		ctx, cancel := context.WithTimeout(w, 10*time.Second)
		defer cancel()
		accepted := 0
		for work.Cast(ctx, y.Entity("k", "busy"), accepted) == nil {
			accepted++
		}
		check(accepted == 4097, accepted)
		must(echo.Call(w, y.Entity("k", "other"), 0))
		is(work.Cast(w, y.Entity("k", "busy"), 1), nil)
		is(svr.NewMethod[chan int, int]("work").Cast(w, y.Entity("k", "busy"), nil), node.ErrCannotCross)
	})
}

func TestStartTimeout(t *testing.T) {
	simulate(t, 4, func(w world) {
		x, y, starts := w.add(), w.add(), 0
		def := server(nil)
		def.Init = func(p *proc.Proc) (none, error) {
			switch starts++; starts {
			case 1:
				return none{}, p.Sleep(time.Hour)
			case 2:
				time.Sleep(time.Minute) // which no kill ends
			}
			return none{}, nil
		}
		w.host(x, always(def), cluster.WithStartTimeout(time.Second))
		for range 3 {
			began := time.Now()
			err := errOf(echo.Call(w, y.Entity("k", "e"), 0))
			is(err, xtc.ErrTimeout)
			check(strings.Contains(err.Error(), `"k/e"`) && time.Since(began) < 2*time.Second, err, time.Since(began))
			w.sleep(time.Second)
		}
		check(starts == 2, "a start overlaps one that hangs")
		w.sleep(time.Minute)
		must(echo.Call(w, y.Entity("k", "e"), 0))
		is(errOf(x.Entities("j", func(string, cluster.Token) proc.Spec { return def }, cluster.WithRebalance(0)).Start(w, proc.WithLoop(x.Loop()))), xtc.ErrInvalid)
	})
}

func TestFullHostPassesStartsOn(t *testing.T) {
	simulate(t, 12, func(w world) {
		x, y := w.add(), w.add()
		def := server(func(context.Context, int) (int, error) { return 0, svr.Stop(nil) })
		w.host(x, always(def), cluster.WithMaxEntities(2))
		w.host(y, always(def), cluster.WithMaxEntities(18))
		w.sleep(time.Second) // for x to hear of y
		for i := range 20 {
			must(echo.Call(w, x.Entity("k", fmt.Sprint(i)), 0))
		}
		check(slices.Equal(entities(x, y), []int{2, 18}), entities(x, y))
		is(errOf(echo.Call(w, x.Entity("k", "one more"), 0)), xtc.ErrLimit)
		for i := range 20 {
			must(work.Call(w, x.Entity("k", fmt.Sprint(i)), 0))
			w.sleep(200 * time.Millisecond)
			must(echo.Call(w, x.Entity("k", fmt.Sprint("next", i)), 0))
		}
	})
}

func TestRebalancing(t *testing.T) {
	simulate(t, 4, func(w world) {
		const rooms, rate = 60, 4
		add := func() { w.host(w.add(), always(server(nil)), cluster.WithRebalance(rate)) }
		callAll := func() {
			for i := range rooms {
				must(echo.Call(w, w.net.Nodes()[0].Entity("k", fmt.Sprint(i)), 0))
			}
		}
		awaitEven := func() {
			w.sleep(20 * time.Second)
			counts := entities(w.net.Nodes()...)
			mean := rooms / len(counts)
			check(slices.Min(counts)*10 >= mean*9 && slices.Max(counts)*10 <= mean*11, counts)
		}
		add()
		callAll()
		add()
		add()
		w.sleep(2 * time.Second)
		moved := w.net.Nodes()[0].Stats().Kinds["k"].Moves
		check(moved > 0 && moved <= 2*rate+2, moved, "moves in 2 s")
		awaitEven()
		add()
		awaitEven()
		for range 4 { // a rolling deploy
			add()
			is(w.net.Nodes()[0].Shutdown(w), nil)
			callAll()
		}
		awaitEven()
		before := w.net.Nodes()[0].Stats().Kinds["k"].Moves
		awaitEven()
		check(w.net.Nodes()[0].Stats().Kinds["k"].Moves == before, "moves go on")

		shown := 0
		for _, row := range must(w.net.Nodes()[0].Panel(w))[2].Rows {
			shown += must(strconv.Atoi(row[4]))
		}
		check(shown == rooms, "the live view shows", shown)
	})
}

func TestReady(t *testing.T) {
	simulate(t, 2, func(w world) {
		x := w.add()
		is(x.Ready(), nil)
		heal := x.CutEtcd()
		w.sleep(4 * time.Second)
		check(x.Ready() != nil && len(x.Members()) == 1)
		w.sleep(10 * time.Second)
		is(x.Ready(), cluster.ErrLeaseLost)
		heal()
		w.sleep(time.Second)
		is(x.Ready(), nil)
		check(x.Stats().LeasesLost == 1, x.Stats())
		is(x.Leave(w), nil)
		is(x.Ready(), xtc.ErrClosed)
		is(errOf(cluster.Join(w, w.Loop(), cluster.Config{Cluster: "c", Endpoints: endpoints})), xtc.ErrInvalid)
	})
}
