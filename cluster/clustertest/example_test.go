package clustertest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/clustertest"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
)

var tokenOf = svr.NewMethod[struct{}, cluster.Token]("token").Idempotent()

func service(c *cluster.Cluster) sup.Tree {
	cart := func(_ string, token cluster.Token) proc.Spec {
		return svr.Def[cluster.Token]{
			Init: func(*proc.Proc) (cluster.Token, error) { return token, nil },
			Routes: []svr.Route[cluster.Token]{
				svr.Handle(tokenOf, func(t cluster.Token, _ context.Context, _ struct{}) (cluster.Token, error) { return t, nil }),
			},
		}
	}
	return sup.Tree{Children: []sup.Child{{Spec: c.Entities("cart", cart)}}}
}

func cartSurvivesAKill(p *proc.Proc) error {
	net := clustertest.New(p, clustertest.Config{Tree: service})
	a, err := net.Add(p)
	if err != nil {
		return err
	}
	before, err := tokenOf.Call(p, a.Entity("cart", "alice"), struct{}{})
	if err != nil {
		return err
	}
	b, err := net.Add(p)
	if err != nil {
		return err
	}
	a.Kill()
	after, err := tokenOf.Call(p, b.Entity("cart", "alice"), struct{}{})
	if err == nil && after <= before {
		err = fmt.Errorf("token %d after %d", after, before)
	}
	return err
}

func TestCartSurvivesAKill(t *testing.T) { sim.Test(t, cartSurvivesAKill, sim.WithSeeds(10)) }

func Example() {
	_ = func(t *testing.T) { sim.Test(t, cartSurvivesAKill) } // the body of a test
}

func TestLocalRequestsCrossTheCodec(t *testing.T) {
	for direct, want := range map[bool]error{false: node.ErrCannotCross, true: nil} {
		sim.Test(t, func(p *proc.Proc) error {
			n, err := clustertest.New(p, clustertest.Config{Tree: service, DirectLocal: direct}).Add(p)
			if err != nil {
				return err
			}
			if err := svr.Inspect(p, n.Entity("cart", "alice"), func(cluster.Token) {}); !errors.Is(err, want) {
				return fmt.Errorf("with DirectLocal %v: %w", direct, errors.Join(err, errors.New("wrong result")))
			}
			return nil
		}, sim.WithSeeds(2))
	}
}

// A seed that fails must fail again, so two runs of one have the same events at the same times.
func TestSeedsReplay(t *testing.T) {
	t.Parallel()
	for seed := range uint64(3) {
		var traces [2]string
		for i := range traces {
			traces[i] = sim.Check(t, func(p *proc.Proc) error {
				return errors.Join(runScenario(p), errors.New("the end"))
			}, sim.WithSeed(seed+1)).Error()
		}
		if traces[0] != traces[1] {
			t.Errorf("%s\nbecame\n%s", traces[0], traces[1])
		}
	}
}
