package lab

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/clustertest"
	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/internal/ledger"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const lease = 2 * time.Second

var encoding = node.Encoding{Errors: []error{ledger.ErrBotched}}

// A world is one seed's cluster. Its checks panic, which fails the run with its events.
type world struct {
	*proc.Proc
	random  *rand.Rand
	net     *clustertest.Net
	store   *memory.Store // of the nodes that are added from now on
	defs    []durable.AnyDef
	systems map[*cluster.Cluster]*durable.System
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func want(ok bool, args ...any) {
	if !ok {
		panic(fmt.Sprintln(args...))
	}
}

func simulate(t *testing.T, seeds int, f func(*world), opts ...sim.Option) {
	t.Parallel()
	sim.Test(t, func(p *proc.Proc) error {
		w := &world{Proc: p, random: sim.Rand(p), store: memory.New(), systems: map[*cluster.Cluster]*durable.System{}}
		w.defs = []durable.AnyDef{ledger.Def(time.Duration(1+w.random.IntN(5000)) * time.Millisecond)}
		w.net = clustertest.New(p, clustertest.Config{
			Lease: lease, Encoding: encoding, DirectLocal: w.random.IntN(2) == 0,
			Tree: func(c *cluster.Cluster) sup.Tree {
				w.systems[c] = must(durable.New(durable.Config{Store: w.store, Cluster: c, Defs: w.defs}))
				return sup.Tree{Children: []sup.Child{{Spec: w.systems[c]}}}
			},
		})
		f(w)
		return nil
	}, append(opts, sim.WithSeeds(seeds))...)
}

func (w *world) add() *clustertest.Node { return must(w.net.Add(w)) }
func (w *world) sleep(d time.Duration)  { must(0, w.Sleep(d)) }

func (w *world) at(n *clustertest.Node, key string) proc.Addr {
	return w.systems[n.Cluster].Addr(ledger.Kind.ID(key))
}

// Callers on one node, which may be frozen or cut off but lives, never see a failure, while the
// others are killed, drained and replaced. A caller on one of those repeats its request elsewhere.
func TestLedgerOnACluster(t *testing.T) {
	seeds := 10
	if testenv.Long() {
		seeds = 1000
	}
	simulate(t, seeds, func(w *world) {
		home, keys := w.add(), ledger.Keys(4)
		w.add()
		w.add()
		w.store.SetFaults(memory.Faults{Seed: w.random.Uint64(), Refuse: 0.02, LoseAnswer: 0.03, Delay: 10 * time.Millisecond})
		var h ledger.History
		for range 2 {
			r := sim.Rand(w)
			must(startMonitor(w, func(p *proc.Proc) error { return w.callFrom(p, r, home, keys, &h) }, proc.WithLoop(home.Loop())))
		}
		r := sim.Rand(w)
		must(startMonitor(w, func(p *proc.Proc) error { return w.callAnywhere(p, r, keys, &h) }))
		for range 2 {
			w.sleep(time.Duration(w.random.Int64N(int64(200 * time.Millisecond))))
			w.fault(home)
		}
		for range 3 {
			must(0, must(proc.RecvAs[proc.Down](w.Proc, 10*time.Minute)).Reason)
		}
		sim.Calm(w)
		w.store.SetFaults(memory.Faults{})
		ctx, cancel := context.WithTimeout(w, time.Minute)
		defer cancel()
		must(0, ledger.Settle(ctx, w.systems[home.Cluster], w.Sleep))
		must(0, h.Check(must(ledger.Accounts(ctx, w.systems[home.Cluster], keys))))
	})
}

func startMonitor(w *world, f proc.Func, opts ...proc.Option) (proc.PID, error) {
	pid, _, err := w.StartMonitor(f, opts...)
	return pid, err
}

func (w *world) fault(home *clustertest.Node) {
	nodes := w.net.Nodes()
	anyone, other := nodes[w.random.IntN(len(nodes))], nodes[1+w.random.IntN(len(nodes)-1)]
	end := func() {}
	switch w.random.IntN(6) {
	case 0:
		other.Kill()
		w.add()
		return
	case 1:
		ctx, cancel := context.WithTimeout(w, time.Minute)
		defer cancel()
		must(0, other.Shutdown(ctx))
		w.add()
		return
	case 2, 3:
		end = anyone.Freeze()
	case 4:
		end = w.net.Partition(anyone)
	case 5:
		end = w.net.Cut(home, other)
	}
	w.sleep(time.Duration(w.random.Int64N(int64(2 * lease))))
	end()
}

func (w *world) callFrom(p *proc.Proc, r *rand.Rand, n *clustertest.Node, keys []string, h *ledger.History) (err error) {
	for i := 0; i < 10 && err == nil; i++ {
		key, op := ledger.Random(r, keys, lease)
		if i%5 == 4 {
			h.Cast(key)
			err = ledger.Tick.Cast(p, w.at(n, key), struct{}{})
		} else {
			err = h.Do(key, op, func() (int, error) { return ledger.Do.Call(p, w.at(n, key), op) })
		}
	}
	return err
}

// callAnywhere is a client outside the cluster, which gives each attempt a second.
func (w *world) callAnywhere(p *proc.Proc, r *rand.Rand, keys []string, h *ledger.History) (err error) {
	for i := 0; i < 8 && err == nil; i++ {
		key, op := ledger.Random(r, keys, lease)
		err = h.Do(key, op, func() (int, error) {
			for {
				nodes := w.net.Nodes()
				n := nodes[r.IntN(len(nodes))]
				type answer struct {
					ops int
					err error
				}
				var got *answer
				attempt, err := proc.Spawn(p, func(p *proc.Proc) error {
					ops, err := ledger.Do.Call(durable.WithRequestID(p, fmt.Sprint(i)), w.at(n, key), op)
					got = &answer{ops, err}
					return nil
				}, proc.WithLoop(n.Loop()))
				ctx, cancel := context.WithTimeout(p, time.Second)
				err = errors.Join(err, attempt.Wait(ctx))
				cancel()
				if err == nil && got != nil && (got.err == nil || errors.Is(got.err, ledger.ErrBotched) || slices.Contains(w.net.Nodes(), n)) {
					return got.ops, got.err
				}
			}
		})
	}
	return err
}

func TestNodeWithAnotherStoreIsRefused(t *testing.T) {
	simulate(t, 5, func(w *world) {
		first := w.add()
		w.store = memory.New()
		_, err := w.net.Add(w)
		want(errors.Is(err, durable.ErrOtherStore), err)
		for _, key := range ledger.Keys(10) {
			must(ledger.Do.Call(w, w.at(first, key), ledger.Op{}))
		}
	})
}

func TestServersSpreadToANewNode(t *testing.T) {
	simulate(t, 1, func(w *world) {
		w.defs = []durable.AnyDef{ledger.Def(time.Hour)}
		first, keys := w.add(), append(ledger.Keys(100), "", "\xff\x00")
		for _, key := range keys {
			must(ledger.Do.Call(w, w.at(first, key), ledger.Op{Verb: ledger.Remind, After: time.Hour}))
		}
		second := w.add()
		w.sleep(10 * time.Second)
		moved := w.systems[second.Cluster].Stats().Servers
		want(moved > 40 && moved < 60, moved, "servers have moved")
		for _, key := range keys {
			want(must(ledger.Do.Call(w, w.at(second, key), ledger.Op{})) == 1, "the state of", key, "is lost")
		}
		want(w.systems[first.Cluster].Stats().Fenced+w.systems[second.Cluster].Stats().Fenced == 0, "a move fenced somebody")
	})
}

func TestErrorsAndCyclesCrossNodes(t *testing.T) {
	const kind durable.Kind = "relay"
	pass := svr.NewMethod[[]string, int]("pass")
	simulate(t, 3, func(w *world) {
		w.defs = append(w.defs, durable.Def[int]{Kind: kind, Routes: []svr.Route[*int]{
			svr.Handle(pass, func(_ *int, ctx context.Context, keys []string) (int, error) {
				here := slices.IndexFunc(w.net.Nodes(), func(n *clustertest.Node) bool { return n.Loop() == proc.From(ctx).Loop() })
				return pass.Call(ctx, w.systems[w.net.Nodes()[here].Cluster].Addr(kind.ID(keys[0])), keys[1:])
			}),
		}})
		a, b := w.add(), w.add()
		w.sleep(time.Second)
		for _, key := range ledger.Keys(4) {
			ctx := durable.WithRequestID(w, "\xffid")
			must(ledger.Do.Call(ctx, w.at(a, key), ledger.Op{}))
			_, err := ledger.Do.Call(ctx, w.at(b, key), ledger.Op{Amount: 1})
			want(errors.Is(err, durable.ErrRequestID), err)
		}
		_, err := pass.Call(w, w.systems[a.Cluster].Addr(kind.ID("a")), []string{"b", "c", "d", "e", "a", "never"})
		want(errors.Is(err, svr.ErrDeadlock), err)

		must(0, b.Leave(w))
		_, err = ledger.Do.Call(w, w.at(b, "k0"), ledger.Op{})
		want(errors.Is(err, xtc.ErrClosed), err)
	})
}
