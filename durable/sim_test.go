package durable_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/ledger"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
)

// Two Systems that know nothing of each other fight over the same keys, on a store that fails,
// while their servers are killed. No call may fail.
func TestLedgerUnderFaults(t *testing.T) {
	isServer := func(pid proc.PID, _ string) bool { return core.PID(pid).Proc().Gated() }
	sim.Test(t, func(p *proc.Proc) error {
		ctx, cancel := context.WithTimeout(p, time.Hour)
		defer cancel()
		store, keys, r := memory.New(), ledger.Keys(3), sim.Rand(p)
		store.SetFaults(memory.Faults{Seed: r.Uint64(), Refuse: 0.03, LoseAnswer: 0.05, Delay: 5 * time.Millisecond})
		var systems [2]*durable.System
		for i := range systems {
			idle := time.Duration(1+r.IntN(200)) * time.Millisecond
			systems[i], _ = durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{ledger.Def(idle)}})
			if _, err := systems[i].Start(p); err != nil {
				return err
			}
		}
		var h ledger.History
		for i := range 4 {
			s, r := systems[i/3], sim.Rand(p)
			if _, _, err := p.StartMonitor(proc.Func(func(p *proc.Proc) error { return callLedger(p, s, r, keys, &h) })); err != nil {
				return err
			}
		}
		for range 4 {
			if down, err := proc.RecvAs[proc.Down](p, time.Hour); err != nil || down.Reason != nil {
				return errors.Join(err, down.Reason)
			}
		}
		sim.Calm(p)
		store.SetFaults(memory.Faults{})
		if err := ledger.Settle(ctx, systems[0], p.Sleep); err != nil {
			return err
		}
		accounts, err := ledger.Accounts(ctx, systems[1], keys)
		return errors.Join(err, h.Check(accounts))
	}, sim.WithSeeds(60), sim.WithKills(0.005, isServer), sim.WithDelays(0.02, time.Millisecond))
}

func callLedger(p *proc.Proc, s *durable.System, r *rand.Rand, keys []string, h *ledger.History) (err error) {
	for i := 0; i < 12 && err == nil; i++ {
		key, op := ledger.Random(r, keys, time.Second)
		to := s.Addr(ledger.Kind.ID(key))
		if i%6 == 5 {
			h.Cast(key)
			err = ledger.Tick.Cast(p, to, struct{}{})
		} else {
			err = h.Do(key, op, func() (int, error) { return ledger.Do.Call(p, to, op) })
		}
	}
	return err
}
