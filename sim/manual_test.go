package sim_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
)

var (
	deposit = svr.NewMethod[int, int]("wallet.deposit")
	wallet  = svr.Def[*int]{
		Init: func(*proc.Proc) (*int, error) { return new(0), nil },
		Routes: []svr.Route[*int]{svr.Handle(deposit, func(sum *int, _ context.Context, n int) (int, error) {
			*sum += n
			return *sum, nil
		})},
	}
)

func TestDepositsAddUp(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		w, err := wallet.Start(p)
		if err != nil {
			return err
		}
		payer := proc.Func(func(p *proc.Proc) error {
			_, err := deposit.Call(p, w, 1)
			return err
		})
		for range 2 {
			if _, _, err := p.StartMonitor(payer); err != nil {
				return err
			}
		}
		first, second := sim.Expect[proc.Down](t, p, time.Hour), sim.Expect[proc.Down](t, p, time.Hour)
		sum, err := deposit.Call(p, w, 0)
		if sum != 2 {
			err = errors.Join(err, fmt.Errorf("the sum is %d", sum))
		}
		return errors.Join(first.Reason, second.Reason, err)
	}, sim.WithDelays(0.1, time.Second))
}
