package memory_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/durable/storetest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func TestContract(t *testing.T) {
	storetest.Run(t, func(*testing.T) durable.Store { return memory.New() })
}

func TestFaultsFollowTheSeed(t *testing.T) {
	trace := func(seed uint64) (outcomes string) {
		s := memory.New()
		s.SetFaults(memory.Faults{Seed: seed, Refuse: 0.3, LoseAnswer: 0.3})
		for range 50 {
			records, err := s.Load(t.Context(), []durable.ID{{Kind: "k"}}, time.Now())
			outcomes += fmt.Sprint(records, errors.Is(err, memory.ErrFault))
		}
		return outcomes
	}
	if first := trace(1); first != trace(1) || first == trace(2) {
		t.Error(first)
	}
}

// A third of the store's requests fail, and each call still has one effect.
func Example() {
	const counters durable.Kind = "counter"
	add := svr.NewMethod[int, int]("add")
	store := memory.New()
	store.SetFaults(memory.Faults{Seed: 1, Refuse: 0.15, LoseAnswer: 0.15})
	system, err := durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{
		durable.Def[int]{Kind: counters, Routes: []svr.Route[*int]{
			svr.Handle(add, func(n *int, _ context.Context, d int) (int, error) { *n += d; return *n, nil }),
		}},
	}})
	if err != nil {
		panic(err)
	}
	err = proc.Run(context.Background(), func(p *proc.Proc) error {
		_, err := system.Start(p)
		for n := 0; err == nil && n < 5; {
			n, err = add.Call(p, system.Addr(counters.ID("a")), 1)
			fmt.Print(n, " ")
		}
		return err
	})
	fmt.Println(err)
	// Output: 1 2 3 4 5 <nil>
}
