package ledger

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/proc"
)

// CheckBackup calls backUp while store is busy. The store that restore then returns must have all
// that was acknowledged before, and books that balance.
func CheckBackup(t *testing.T, store durable.Store, backUp func(), restore func() durable.Store) {
	keys, r := Keys(8), rand.New(rand.NewPCG(1, 2))
	var stop atomic.Bool
	busy, done := make(chan struct{}), make(chan error, 1)
	acknowledged := 0
	go func() {
		done <- serve(t.Context(), store, func(p *proc.Proc, s *durable.System) error {
			for i := 0; !stop.Load(); i++ {
				if i == 100 {
					close(busy)
				}
				key, op := Random(r, keys, 100*time.Millisecond)
				if _, err := Do.Call(p, s.Addr(Kind.ID(key)), op); err != nil && op.Verb != Botch {
					return err
				}
				if i < 100 && op.Changes() {
					acknowledged++
				}
			}
			return nil
		})
	}()
	select {
	case <-busy:
	case err := <-done:
		t.Fatal(err)
	}
	backUp()
	stop.Store(true)
	err := errors.Join(<-done, serve(t.Context(), restore(), func(p *proc.Proc, s *durable.System) error {
		if err := Settle(p, s, p.Sleep); err != nil {
			return err
		}
		accounts, err := Accounts(p, s, keys)
		for _, a := range accounts {
			acknowledged -= a.Ops
		}
		return errors.Join(err, checkBooks(accounts))
	}))
	if err != nil || acknowledged > 0 {
		t.Errorf("the copy lacks %d changes: %v", max(acknowledged, 0), err)
	}
}

func serve(ctx context.Context, store durable.Store, f func(*proc.Proc, *durable.System) error) error {
	s, err := durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{Def(0)}})
	if err != nil {
		return err
	}
	return proc.Run(ctx, func(p *proc.Proc) error {
		if _, err := s.Start(p); err != nil {
			return err
		}
		return f(p, s)
	})
}
