package sim_test

import (
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

// An Example is given no *testing.T, so TestExamples runs these with its own.
var t *testing.T

func TestExamples(own *testing.T) {
	t = own
	ExampleTest()
	ExampleWithKills()
	ExampleCheck()
	ExampleExpect()
}

// Two deposits must add up in every order. The t is the enclosing test's.
func ExampleTest() {
	sim.Test(t, func(p *proc.Proc) error {
		acct, err := account.Start(p)
		if err != nil {
			return err
		}
		deposit := func(p *proc.Proc) error {
			_, err := add.Call(p, acct, 1)
			return err
		}
		if err := twice(p, deposit); err != nil {
			return err
		}
		if n, err := get.Call(p, acct, struct{}{}); n != 2 {
			return fmt.Errorf("the balance is %d (%w)", n, err)
		}
		return nil
	})
}

// A supervised server answers again once the faults are over.
func ExampleWithKills() {
	sim.Test(t, func(p *proc.Proc) error {
		tree := sup.Tree{MaxRestarts: 100, Children: []sup.Child{{Name: "account", Spec: account}}}
		if _, err := tree.Start(p); errors.Is(err, xtc.ErrKilled) {
			return nil // killed during its first start
		}
		acct := proc.Named(p.Loop(), "account")
		for range 10 {
			_, _ = add.Call(p, acct, 1) // a kill may cut it short
		}
		sim.Calm(p)
		_, err := add.Call(p, acct, 1)
		return err
	},
		sim.WithKills(0.05, func(_ proc.PID, name string) bool { return name == "account" }),
		sim.WithDelays(0.1, time.Second),
		sim.WithLeakCheck(),
	)
}

// Check returns the failure, for a test that expects one.
func ExampleCheck() {
	err := sim.Check(t, func(p *proc.Proc) error {
		_, err := p.Recv() // nobody sends
		return err
	})
	if !errors.Is(err, sim.ErrDeadlock) {
		t.Errorf("got %v, want a deadlock", err)
	}
}

// The probes also work in a plain bubble, where this hour takes no time.
func ExampleExpect() {
	synctest.Test(t, func(t *testing.T) {
		err := proc.Run(t.Context(), func(p *proc.Proc) error {
			p.After(time.Hour, "wake up")
			sim.ExpectSilence(t, p, 59*time.Minute)
			if got := sim.Expect[string](t, p, 2*time.Minute); got != "wake up" {
				return fmt.Errorf("got %q", got)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	})
}
