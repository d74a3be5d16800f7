package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/clustertest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
)

// A world is one seed of a simulated test. Its checks panic, which fails the run with its events.
type world struct {
	*proc.Proc
	net   *clustertest.Net
	idler proc.PID
}

func simulate(t *testing.T, seeds int, f func(world), opts ...sim.Option) {
	if t.Parallel(); testenv.Race {
		seeds = min(seeds, 2)
	}
	sim.Test(t, func(p *proc.Proc) error {
		f(world{p, clustertest.New(p, clustertest.Config{DirectLocal: sim.Rand(p).IntN(2) == 0}), must(idle.Start(p))})
		return nil
	}, append(opts, sim.WithSeeds(seeds), sim.WithMaxSteps(5_000_000))...)
}

func check(ok bool, args ...any) {
	if !ok {
		panic(fmt.Sprintln(args...))
	}
}

func is(err, want error)                { check(errors.Is(err, want), "got", err, "want", want) }
func errOf[T any](_ T, err error) error { return err }

func (w world) add() *clustertest.Node { return must(w.net.Add(w)) }

func (w world) start(n *clustertest.Node, s proc.Spec, opts ...proc.Option) proc.PID {
	return must(s.Start(w, append(opts, proc.WithLoop(n.Loop()))...))
}

// host runs the entities of the kind "k" on n, and returns their host's supervisor.
func (w world) host(n *clustertest.Node, spec func(key string) proc.Spec, opts ...cluster.EntityOption) proc.PID {
	host := n.Entities("k", func(key string, _ cluster.Token) proc.Spec { return spec(key) }, opts...)
	return w.start(n, sup.Tree{Children: []sup.Child{{Spec: host}}})
}

func (w world) sleep(d time.Duration) { is(w.Sleep(d), nil) }

func always(s proc.Spec) func(string) proc.Spec { return func(string) proc.Spec { return s } }

type none = struct{}

var (
	echo = svr.NewMethod[int, int]("echo")
	work = svr.NewMethod[int, int]("work")
)

// server has no state. It answers echo, and work with f.
func server(f func(ctx context.Context, n int) (int, error)) svr.Def[none] {
	return svr.Def[none]{
		Init: func(*proc.Proc) (none, error) { return none{}, nil },
		Routes: []svr.Route[none]{
			svr.Handle(echo, func(_ none, _ context.Context, n int) (int, error) { return n, nil }),
			svr.Handle(work, func(_ none, ctx context.Context, n int) (int, error) { return f(ctx, n) }),
		},
	}
}

// pause is for a process on a node. It waits through that one's stop, but not through its kill.
func (w world) pause(ctx context.Context, d time.Duration) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), d)
	defer cancel()
	_ = w.idler.Wait(ctx)
}

func entities(nodes ...*clustertest.Node) (counts []int) {
	for _, n := range nodes {
		counts = append(counts, n.Stats().Kinds["k"].Entities)
	}
	return counts
}
