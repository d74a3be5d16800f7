package cluster_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster/clustertest"
	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// These tests move a holder that has begun requests and not finished them.

func TestDeferredRepliesAreGivenBeforeAMove(t *testing.T) {
	simulate(t, 4, func(w world) {
		x, y := w.add(), w.add()
		def := svr.Def[none]{
			Init: func(*proc.Proc) (none, error) { return none{}, nil },
			Routes: []svr.Route[none]{svr.HandleDeferred(work, func(_ none, ctx context.Context, ms int, r svr.Reply[int]) error {
				proc.From(ctx).After(time.Duration(ms)*time.Millisecond, r)
				return nil
			})},
			Info: func(_ none, _ *proc.Proc, m proc.Msg) error { return m.Value.(svr.Reply[int]).Send(7, nil) },
		}
		w.host(x, always(def))
		answers := []svr.Future[int]{work.Go(w, y.Entity("k", "e"), 5000)}
		w.sleep(200 * time.Millisecond)
		w.host(y, always(def))
		drain := w.start(y, proc.Func(func(p *proc.Proc) error { return x.Drain(p) }))
		for range 40 { // so that it would always owe a reply, if none of these were held back
			answers = append(answers, work.Go(w, y.Entity("k", "e"), 1500))
			w.sleep(250 * time.Millisecond)
		}
		is(drain.Wait(w), nil)
		for _, answer := range answers {
			check(must(answer.Wait(w)) == 7)
		}
		check(fmt.Sprint(entities(x, y)) == "[0 1]", entities(x, y))
	})
}

func TestAReplyThatWaitsForLaterMailIsGivenBeforeAMove(t *testing.T) {
	simulate(t, 4, func(w world) {
		x, y := w.add(), w.add()
		w.host(x, always(svr.Def[*svr.Reply[int]]{
			Init: func(*proc.Proc) (*svr.Reply[int], error) { return new(svr.Reply[int]), nil },
			Routes: []svr.Route[*svr.Reply[int]]{
				svr.HandleDeferred(work, func(kept *svr.Reply[int], _ context.Context, _ int, r svr.Reply[int]) error {
					*kept = r
					return nil
				}),
				svr.Handle(echo, func(kept *svr.Reply[int], _ context.Context, n int) (int, error) { return n, kept.Send(n, nil) }),
			},
		}))
		answer := work.Go(w, y.Entity("k", "e"), 0)
		w.sleep(200 * time.Millisecond)
		drain := w.start(y, proc.Func(func(p *proc.Proc) error { return x.Drain(p) }))
		w.sleep(200 * time.Millisecond)
		must(echo.Call(w, y.Entity("k", "e"), 7))
		check(must(answer.Wait(w)) == 7)
		is(drain.Wait(w), nil)
	})
}

func TestPostponedRequestsFollowAMove(t *testing.T) {
	mirror := svr.NewMethod[xtc.Buf, xtc.Buf]("mirror")
	simulate(t, 16, func(w world) {
		var handled string
		gate := fsm.Def[bool, none]{
			Init: func(*fsm.Machine[bool, none]) (open bool, _ none, _ error) { return false, none{}, nil },
			Handle: func(m *fsm.Machine[bool, none], ev fsm.Event) error {
				if _, reply, ok := fsm.Match(ev, echo); ok {
					m.Goto(true)
					return reply.Send(0, nil)
				}
				b, reply, _ := fsm.Match(ev, mirror)
				if !m.State() {
					m.Postpone()
					return nil
				}
				handled += string(b.Bytes())
				return reply.Send(b, nil)
			},
		}
		x, y := w.add(), w.add()
		to := []*clustertest.Node{x, y}[sim.Rand(w).IntN(2)].Entity("k", "e")
		w.host(x, always(gate))
		var answers []svr.Future[xtc.Buf]
		send := func(cast, call string) {
			is(mirror.Cast(w, to, xtc.Clone([]byte(cast))), nil)
			answers = append(answers, mirror.Go(w, to, xtc.Clone([]byte(call))))
		}
		send("a", "b")
		send("c", "d")
		w.sleep(100 * time.Millisecond)
		w.host(y, always(gate))
		is(x.Drain(w), nil)
		send("e", "f")
		must(echo.Call(w, to, 0))
		for _, answer := range answers {
			must(answer.Wait(w)).Release()
		}
		check(handled == "abcdef", handled)
		check(x.Loop().Stats().Dropped+y.Loop().Stats().Dropped == 0)
	}, sim.WithLeakCheck())
}

func TestLeaveWaitsForItsCastsWhileTheyAreTaken(t *testing.T) {
	simulate(t, 2, func(w world) {
		x, y, z, handled := w.add(), w.add(), w.add(), 0
		w.host(z, always(server(func(ctx context.Context, seconds int) (int, error) {
			w.pause(ctx, time.Duration(seconds)*time.Second)
			handled++
			return 0, nil
		})))
		for range 5 {
			is(work.Cast(w, x.Entity("k", "busy"), 20), nil)
		}
		is(x.Leave(w), nil)
		check(handled == 4 && x.Loop().Stats().Dropped == 0, handled, x.Loop().Stats().Dropped)

		for _, seconds := range []int{70, 0} {
			is(work.Cast(w, y.Entity("k", "stuck"), seconds), nil)
		}
		is(y.Leave(w), xtc.ErrTimeout)
		w.sleep(time.Minute)
	})
}

func TestLeaveWaitsForItsOwnCalls(t *testing.T) {
	simulate(t, 2, func(w world) {
		x, y := w.add(), w.add()
		w.host(y, always(server(func(ctx context.Context, n int) (int, error) {
			w.pause(ctx, 5*time.Second)
			return n, nil
		})))
		answer := work.Go(w, x.Entity("k", "e"), 7)
		is(x.Leave(w), nil)
		check(must(answer.Wait(w)) == 7)
	})
}

func TestLeaveReportsCastsThatFindNoHolder(t *testing.T) {
	simulate(t, 2, func(w world) {
		x, y := w.add(), w.add()
		def := server(nil)
		def.Terminate = func(_ none, p *proc.Proc, _ error) { w.pause(p, time.Second) }
		onlyHost := w.host(y, always(def))
		must(echo.Call(w, x.Entity("k", "e"), 0))
		onlyHost.Stop(xtc.ErrShutdown)
		w.sleep(100 * time.Millisecond)
		is(echo.Cast(w, x.Entity("k", "e"), 0), nil)
		is(x.Leave(w), xtc.ErrNoProc)
		check(x.Loop().Stats().Dropped == 1, x.Loop().Stats().Dropped)
	})
}
