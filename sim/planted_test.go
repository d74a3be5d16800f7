package sim_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// Each of these small applications has an ordering bug, unless it is mended.
func TestPlantedBugs(t *testing.T) {
	reorder := sim.WithDelays(0.2, 0)
	killStore := sim.WithKills(0.1, func(_ proc.PID, name string) bool { return name == "store" })
	for _, bug := range []struct {
		name    string
		app     func(t *testing.T, p *proc.Proc, mended bool) error
		fault   sim.Option
		symptom string
	}{
		{"lost update", lostUpdate, nil, "the balance is 1"},
		{"spawn then monitor", spawnThenMonitor, reorder, "the job ended with .*no such process"},
		{"check then register", checkThenRegister, reorder, "name.*taken"},
		{"reply after a timeout", replyAfterTimeout, sim.WithDelays(0.1, 2*time.Second), `asked for \d and got \d`},
		{"subscribe after publish", subscribeAfterPublish, nil, `(?s)deadlock.*"listener" \S+ waits for mail`},
		{"stale PID", stalePID, killStore, "exited: .*killed"},
	} {
		t.Run(bug.name, func(t *testing.T) {
			check := func(mended bool, seeds sim.Option) error {
				return sim.Check(t, func(p *proc.Proc) error { return bug.app(t, p, mended) }, bug.fault, seeds)
			}
			found := failure(t, check(false, nil), bug.symptom)
			for range 10 {
				again := failure(t, check(false, sim.WithSeed(found.Seed)))
				if again.Err.Error() != found.Err.Error() || !slices.Equal(again.Events, found.Events) {
					t.Fatalf("found %v\nbut replayed %v", found, again)
				}
			}
			passes := 0
			for seed := range uint64(30) {
				if check(false, sim.WithSeed(seed)) == nil {
					passes++
				}
			}
			if passes == 0 {
				t.Error("every seed fails, so the bug is not one of order")
			}
			t.Logf("%d of 30 seeds miss it; %v", passes, found)
			OK(t, check(true, sim.WithSeeds(scaled(150))))
		})
	}
}

var (
	get = svr.NewMethod[struct{}, int]("get")
	set = svr.NewMethod[int, int]("set")
	add = svr.NewMethod[int, int]("add")

	account = svr.Def[*int]{
		Init: func(*proc.Proc) (*int, error) { return new(int), nil },
		Routes: []svr.Route[*int]{
			svr.Handle(get, func(n *int, _ context.Context, _ struct{}) (int, error) { return *n, nil }),
			svr.Handle(set, func(n *int, _ context.Context, to int) (int, error) { *n = to; return *n, nil }),
			svr.Handle(add, func(n *int, _ context.Context, by int) (int, error) { *n += by; return *n, nil }),
		},
	}
)

// twice runs f in two processes, and returns their exit reasons.
func twice(p *proc.Proc, f proc.Func) (err error) {
	for range 2 {
		if _, _, err := p.StartMonitor(f); err != nil {
			return err
		}
	}
	for range 2 {
		down, stopped := proc.RecvAs[proc.Down](p, xtc.Forever)
		err = errors.Join(err, stopped, down.Reason)
	}
	return err
}

func lostUpdate(t *testing.T, p *proc.Proc, mended bool) error {
	acct := Start(t, p, account)
	OK(t, twice(p, func(p *proc.Proc) error {
		if mended {
			_, err := add.Call(p, acct, 1)
			return err
		}
		n, err := get.Call(p, acct, struct{}{})
		if err == nil {
			_, err = set.Call(p, acct, n+1)
		}
		return err
	}))
	if n, err := get.Call(p, acct, struct{}{}); n != 2 {
		return errors.Join(err, fmt.Errorf("the balance is %d after two deposits", n))
	}
	return nil
}

func spawnThenMonitor(t *testing.T, p *proc.Proc, mended bool) error {
	quick := proc.Func(func(*proc.Proc) error { return nil })
	if mended {
		_, _, err := p.StartMonitor(quick)
		OK(t, err)
	} else {
		p.Monitor(Start(t, p, quick))
	}
	if reason := Recv[proc.Down](t, p).Reason; reason != nil {
		return fmt.Errorf("the job ended with %w", reason)
	}
	return nil
}

func checkThenRegister(_ *testing.T, p *proc.Proc, mended bool) error {
	return twice(p, func(p *proc.Proc) error {
		if _, ok := proc.Whereis(p.Loop(), "cache"); ok {
			return nil
		}
		_, err := account.Start(p, proc.WithName("cache"))
		if mended && errors.Is(err, xtc.ErrNameTaken) {
			return nil
		}
		return err
	})
}

func replyAfterTimeout(t *testing.T, p *proc.Proc, mended bool) error {
	mirror := Start(t, p, proc.Handler(func(p *proc.Proc, m proc.Msg) error { return p.SendValue(m.From, m.Value) }))
	for asked := range 3 {
		OK(t, p.SendValue(mirror, asked))
		got, err := proc.RecvAs[int](p, time.Second)
		for mended && err == nil && got != asked {
			got, err = proc.RecvAs[int](p, time.Second)
		}
		if err == nil && got != asked {
			return fmt.Errorf("asked for %d and got %d", asked, got)
		}
	}
	return nil
}

func subscribeAfterPublish(t *testing.T, p *proc.Proc, mended bool) error {
	topic := pg.Named(p.Loop(), "topic")
	listen := proc.Func(func(p *proc.Proc) error {
		if err := topic.Join(p.Self()); err != nil {
			return err
		}
		_, err := p.Recv()
		return err
	})
	var spec proc.Spec = listen
	if mended { // Start waits for an Init
		spec = proc.Init(func(p *proc.Proc) (proc.Body, error) { return listen, topic.Join(p.Self()) })
	}
	listener := Start(t, p, spec, proc.WithName("listener"))
	Start(t, p, proc.Func(func(p *proc.Proc) error { _ = topic.SendValue(p, "news"); return nil }))
	return listener.Wait(p)
}

func stalePID(t *testing.T, p *proc.Proc, mended bool) error {
	spec := sup.Tree{MaxRestarts: 100, Children: []sup.Child{{Name: "store", Spec: account}}}
	for _, err := spec.Start(p); err != nil; _, err = spec.Start(p) {
		Is(t, err, xtc.ErrKilled)
	}
	store := proc.Named(p.Loop(), "store")
	if !mended {
		pid, err := store.Resolve(p)
		OK(t, err)
		store = pid
	}
	for range 3 {
		_, _ = add.Call(p, store, 1) // a kill may cut it short
	}
	sim.Calm(p)
	_, err := get.Call(p, store, struct{}{})
	return err
}
