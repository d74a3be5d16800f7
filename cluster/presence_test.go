package cluster_test

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/clustertest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

var idle = proc.Handler(func(*proc.Proc, proc.Msg) error { return nil })

func TestSendAfterJoinArrivesWithItsFrom(t *testing.T) {
	simulate(t, 8, func(w world) {
		x, y, answers := w.add(), w.add(), 0
		member := w.start(x, proc.Handler(func(p *proc.Proc, m proc.Msg) error { return p.SendValue(m.From, m.Value) }))
		sender := w.start(y, proc.Func(func(p *proc.Proc) error {
			for i := range 20 {
				name := fmt.Sprint("room", i%7)
				is(x.Group(name).Join(p, member), nil)
				is(y.Group(name).Send(p, proc.Msg{Value: i}), nil)
				check(must(proc.RecvAs[int](p, time.Second)) == i)
				x.Group(name).Leave(member)
				answers++
			}
			return nil
		}))
		is(sender.Wait(w), nil)
		check(answers == 20, answers)
	})
}

func TestJoinOutlastsADeadNode(t *testing.T) {
	simulate(t, 2, func(w world) {
		x := w.add()
		w.add().Kill()
		is(x.Group("g").Join(w, w.start(x, idle)), nil)
		check(len(x.Members()) == 1)
	})
}

func TestStalledMemberIsRemoved(t *testing.T) {
	simulate(t, 1, func(w world) {
		const free, total = 16384 + 4, 21000 // its backlog and its mailbox
		x, y, got, began := w.add(), w.add(), 0, time.Now()
		var held time.Duration
		var last any
		stalled := w.start(x, proc.Func(func(p *proc.Proc) error {
			_ = p.Sleep(time.Minute)
			for i := 0; ; i++ {
				if last = must(p.Recv()).Value; last != i {
					return nil
				}
			}
		}), proc.WithMailboxCap(4))
		healthy := w.start(x, proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
			check(m.Value == got, m.Value, got)
			if got++; got == free {
				held = time.Since(began)
			}
			return nil
		}))
		is(x.Group("g").Join(w, stalled), nil)
		is(x.Group("g").Join(w, healthy), nil)
		for i := range total {
			is(y.Group("g").Send(w, proc.Msg{Value: i}), nil)
		}
		check(time.Since(began) > 9*time.Second, "the sender was not slowed")
		is(stalled.Wait(w), nil)
		check(got == total && held < time.Second && last == cluster.Removed{Group: "g"}, got, held, last)
		check(len(must(y.Group("g").Members(w))) == 1)
	})
}

func TestWatchFollowsMembers(t *testing.T) {
	simulate(t, 4, func(w world) {
		x, y, z := w.add(), w.add(), w.add()
		join := func(n *clustertest.Node, value string) proc.PID {
			pid := w.start(n, idle)
			is(n.Group("g").JoinWith(w, pid, value), nil)
			return pid
		}
		present := map[proc.PID]string{}
		expect := func(after time.Duration, want string) {
			w.sleep(after)
			got := strings.Join(slices.Sorted(maps.Values(present)), " ")
			check(got == want, "got", got, "want", want)
		}
		a, b := join(x, "a"), join(y, "b")
		w.start(z, proc.Func(func(p *proc.Proc) error {
			for e := range z.Group("g").Watch(p) {
				old, known := present[e.PID]
				if present[e.PID] = e.Value; e.Left {
					check(known && old == e.Value, e, "was never there")
					delete(present, e.PID)
				}
			}
			return nil
		}))
		expect(time.Second, "a b")
		c := join(z, "c")
		join(y, "d")
		is(x.Group("g").JoinWith(w, a, "A"), nil)
		expect(time.Second, "A b c d")
		b.Kill()
		z.Group("g").Leave(c)
		expect(time.Second, "A d")

		passing := w.start(x, idle) // often enough for the log to be replaced
		for range 1500 {
			is(x.Group("g").JoinWith(w, passing, "e"), nil)
			x.Group("g").Leave(passing)
		}
		expect(time.Second, "A d")
		y.Kill()
		expect(11*time.Second, "A")
		heal := x.CutEtcd()
		expect(11*time.Second, "")
		heal()
		expect(2*time.Second, "A")
		is(x.Group("g").JoinWith(context.Background(), a, strings.Repeat("x", 1025)), xtc.ErrInvalid)
	})
}

func TestManyMembersComeInPages(t *testing.T) {
	simulate(t, 1, func(w world) {
		x, y := w.add(), w.add()
		for range 1100 {
			is(x.Group("g").Join(w, w.start(x, idle)), nil)
		}
		check(len(must(y.Group("g").Members(w))) == 1100)
	})
}

// Mail that is on its way to a node whose last member has left was for nobody, and so is not lost.
func TestMailForMembersThatHaveLeftIsNoLoss(t *testing.T) {
	simulate(t, 10, func(w world) {
		x, y, z := w.add(), w.add(), w.add()
		leaver, stayer := w.start(y, idle), w.start(z, idle)
		is(y.Group("g").Join(w, leaver), nil)
		is(z.Group("g").Join(w, stayer), nil)
		sender := w.start(x, proc.Func(func(p *proc.Proc) error {
			for p.Sleep(500*time.Microsecond) == nil {
				is(x.Group("g").Send(context.WithoutCancel(p), proc.Msg{Value: 0}), nil)
			}
			return nil
		}))
		w.sleep(20 * time.Millisecond)
		y.Group("g").Leave(leaver)
		w.sleep(time.Duration(sim.Rand(w).IntN(2)) * 100 * time.Millisecond)
		began := time.Now()
		is(y.Shutdown(w), nil)
		is(z.Leave(w), nil)
		check(time.Since(began) < time.Second, "leaving took", time.Since(began))
		sender.Stop(xtc.ErrShutdown)
		is(sender.Wait(w), nil)
		for _, n := range []*clustertest.Node{x, y, z} {
			check(n.Loop().Stats().Dropped == 0, n, "has dropped", n.Loop().Stats().Dropped)
		}
	})
}

func TestRelayEndsAfterItsLastMember(t *testing.T) {
	simulate(t, 1, func(w world) {
		x := w.add()
		member, before := w.start(x, idle), x.Loop().Stats().Procs
		is(x.Group("g").Join(w, member), nil)
		x.Group("g").Leave(member)
		w.sleep(2 * time.Second)
		check(x.Loop().Stats().Procs == before, x.Loop().Stats().Procs, before)
	})
}
