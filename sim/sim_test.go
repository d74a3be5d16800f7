package sim_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// failure returns the Failure of a simulation that must fail with text in its report.
func failure(t *testing.T, err error, texts ...string) *sim.Failure {
	t.Helper()
	f, ok := errors.AsType[*sim.Failure](err)
	if !ok {
		t.Fatalf("got %v, want a Failure", err)
	}
	for _, text := range texts {
		if !regexp.MustCompile(text).MatchString(f.Error()) {
			t.Errorf("no %q in:\n%v", text, f)
		}
	}
	return f
}

var next = svr.NewMethod[int, int]("next")

// busy mixes every way of waiting, and traces what happens in order.
func busy(trace *strings.Builder) proc.Func {
	return func(p *proc.Proc) error {
		counter, err := svr.Def[*int]{
			Init: func(*proc.Proc) (*int, error) { return new(int), nil },
			Routes: []svr.Route[*int]{svr.Handle(next, func(n *int, _ context.Context, by int) (int, error) {
				*n = *n*31 + by
				return *n, nil
			})},
		}.Start(p, proc.WithMailboxCap(1))
		if err != nil {
			return err
		}
		const workers = 5
		for i := range workers {
			_, _, err := p.StartMonitor(proc.Func(func(w *proc.Proc) error {
				for r := sim.Rand(w); r.IntN(8) > 0; {
					d := time.Duration(r.IntN(3)) * time.Millisecond
					ctx, cancel := context.WithTimeout(w, d)
					switch r.IntN(4) {
					case 0:
						time.Sleep(d)
					case 1:
						<-ctx.Done()
					case 2:
						_ = w.Sleep(d)
					}
					n, _ := next.Go(ctx, counter, i).Wait(w)
					m, _ := next.Call(w, counter, i)
					cancel()
					_ = w.SendValue(p.Self(), [2]int{n, m})
				}
				return nil
			}))
			if err != nil {
				return err
			}
		}
		for left := workers; left > 0; {
			m, err := p.Recv()
			if err != nil {
				return err
			}
			if down, ok := m.Value.(proc.Down); ok {
				left--
				m.Value = down.Reason
			}
			fmt.Fprintln(trace, time.Now().UnixNano(), m.From, m.Value)
		}
		return nil
	}
}

func TestOneSeedGivesOneTrace(t *testing.T) {
	faults := []sim.Option{sim.WithKills(0.005, nil), sim.WithDelays(0.1, time.Millisecond)}
	for _, opts := range [][]sim.Option{nil, faults} {
		all := map[string]bool{}
		for seed := range uint64(10) {
			traces := map[string]bool{}
			for range 5 {
				var trace strings.Builder
				sim.Test(t, busy(&trace), append(opts, sim.WithSeed(seed), sim.WithLeakCheck())...)
				traces[trace.String()], all[trace.String()] = true, true
			}
			if len(traces) != 1 {
				t.Errorf("seed %d with %d faults gave %d traces", seed, len(opts), len(traces))
			}
		}
		Equal(t, len(all), 10)
	}
}

func TestSearchCoversEveryOrder(t *testing.T) {
	orders := map[string]bool{}
	sim.Test(t, func(p *proc.Proc) error {
		for i := range 3 {
			Start(t, p, proc.Func(func(w *proc.Proc) error { return w.SendValue(p.Self(), i) }))
		}
		orders[fmt.Sprint(Recv[int](t, p), Recv[int](t, p), Recv[int](t, p))] = true
		return nil
	})
	Equal(t, len(orders), 6)
}

func TestDeadlockNamesWhoWaitsForWhat(t *testing.T) {
	hang := svr.NewMethod[int, int]("store.get")
	f := failure(t, sim.Check(t, func(p *proc.Proc) error {
		store := Start(t, p, svr.Def[int]{
			Init:   func(*proc.Proc) (int, error) { return 0, nil },
			Routes: []svr.Route[int]{svr.HandleDeferred(hang, func(int, context.Context, int, svr.Reply[int]) error { return nil })},
		}, proc.WithName("store"))
		Start(t, p, proc.Func(func(p *proc.Proc) error { <-p.Done(); return nil }), proc.WithName("idler"))
		_, err := hang.Call(p, store, 0)
		return err
	}), `<0000.1> waits for the reply to store.get of "store"`, `"store" <0000.2> waits for mail`, `"idler" .* outside the library`, `serve "store.get" from`)
	Is(t, f, sim.ErrDeadlock)
}

func TestStuckRootBesideATickerReachesTheStepLimit(t *testing.T) {
	Is(t, failure(t, sim.Check(t, func(p *proc.Proc) error {
		Start(t, p, proc.Init(func(p *proc.Proc) (proc.Body, error) {
			p.Every(time.Second, 0)
			return proc.Handler(func(*proc.Proc, proc.Msg) error { return nil }), nil
		}))
		_, err := p.Recv()
		return err
	}, sim.WithMaxSteps(500)), "waits for mail"), xtc.ErrLimit)
}

func TestLongSleepIsNoDeadlock(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		time.Sleep(365 * 24 * time.Hour)
		return p.Sleep(365 * 24 * time.Hour)
	}, sim.WithSeeds(2))
}

func TestLeaks(t *testing.T) {
	Is(t, failure(t, sim.Check(t, func(p *proc.Proc) error {
		Start(t, p, proc.Func(func(*proc.Proc) error { select {} }), proc.WithName("deaf"))
		return nil
	}), `"deaf"`), sim.ErrLeak)
	Is(t, failure(t, sim.Check(t, func(*proc.Proc) error {
		go func() { select {} }()
		return nil
	}), "goroutines are still blocked"), sim.ErrLeak)

	leaky := func(p *proc.Proc) error {
		a, _ := xtc.Alloc(1000).Split(1)
		a.Release()
		OK(t, p.Send(p.Self(), nil))
		OK(t, p.Send(p.Self(), nil)) // released by the exit
		_, err := p.Recv()
		return err
	}
	sim.Test(t, leaky, sim.WithSeeds(1))
	f := failure(t, sim.Check(t, leaky, sim.WithLeakCheck()))
	Is(t, f, sim.ErrLeak)
	Equal(t, len(regexp.MustCompile(`\t1 made at \S+sim_test.go:\d+`).FindAllString(f.Error(), -1)), 2)
}

func TestFaultsAreOffUntilAskedFor(t *testing.T) {
	var killed, late int
	root := func(p *proc.Proc) error {
		start := time.Now()
		for _, name := range []string{"victim", "spared"} {
			Start(t, p, proc.Handler(func(*proc.Proc, proc.Msg) error { return nil }), proc.WithName(name))
		}
		sim.Settle(p)
		sim.Calm(p)
		if _, ok := proc.Whereis(p.Loop(), "victim"); !ok {
			killed++
		}
		if time.Since(start) > 0 {
			late++
		}
		if _, ok := proc.Whereis(p.Loop(), "spared"); !ok {
			return errors.New("the wrong process was killed")
		}
		return nil
	}
	sim.Test(t, root)
	Equal(t, killed+late, 0)
	sim.Test(t, root, sim.WithKills(0.2, func(_ proc.PID, name string) bool { return name == "victim" }), sim.WithDelays(0.1, time.Second))
	if killed == 0 || killed == 100 || late == 0 || late == 100 {
		t.Errorf("of 100 runs, %d had a kill and %d a delay", killed, late)
	}
}

func TestMutexAcrossASendIsFine(t *testing.T) {
	sim.Test(t, func(p *proc.Proc) error {
		var mu sync.Mutex
		for i := range 3 {
			Start(t, p, proc.Func(func(w *proc.Proc) error {
				mu.Lock()
				defer mu.Unlock()
				return w.SendValue(p.Self(), i)
			}))
		}
		Equal(t, Recv[int](t, p)+Recv[int](t, p)+Recv[int](t, p), 3)
		return nil
	})
}

func TestProbes(t *testing.T) {
	probes := func(t *testing.T, p *proc.Proc) {
		relay := Start(t, p, proc.Handler(func(r *proc.Proc, m proc.Msg) error { return r.SendValue(m.From, m.Value) }))
		OK(t, p.SendValue(relay, 1))
		sim.Settle(p)
		Equal(t, sim.Expect[int](t, p, 0), 1)
		sim.ExpectSilence(t, p, time.Hour)
		for want, probe := range map[string]func(testing.TB){
			"expected a string, got int 2": func(tb testing.TB) { p.After(0, 2); sim.Expect[string](tb, p, 0) },
			"expected a message within 1s": func(tb testing.TB) { sim.ExpectMsg(tb, p, time.Second) },
			"and int 3":                    func(tb testing.TB) { p.After(time.Second, 3); sim.ExpectSilence(tb, p, time.Hour) },
		} {
			var got fatals
			if probe(&got); len(got.texts) != 1 || !strings.Contains(got.texts[0], want) {
				t.Errorf("got %q, want %q", got.texts, want)
			}
		}
	}
	Bubble(t, probes)
	sim.Test(t, func(p *proc.Proc) error { probes(t, p); return nil }, sim.WithDelays(0.2, time.Millisecond))
}

type fatals struct {
	testing.TB
	texts []string
}

func (*fatals) Helper() {}
func (f *fatals) Fatalf(format string, args ...any) {
	f.texts = append(f.texts, fmt.Sprintf(format, args...))
}

func TestBadOptions(t *testing.T) {
	root := func(*proc.Proc) error { return nil }
	for _, opt := range []sim.Option{sim.WithSeeds(0), sim.WithMaxSteps(-1), sim.WithKills(2, nil), sim.WithDelays(0, -1)} {
		Is(t, sim.Check(t, root, opt), xtc.ErrInvalid)
	}
	Is(t, sim.Check(t, nil), xtc.ErrInvalid)
	t.Setenv("XTC_SIM_SEED", "x")
	Is(t, sim.Check(t, root), xtc.ErrInvalid)
}

// The test runs itself, to see a real failure as a user does and then replay it.
func TestPrintedCommandReplays(t *testing.T) {
	if os.Getenv("SIM_TEST_CHILD") != "" {
		t.Run("a (sub)test", func(t *testing.T) {
			sim.Test(t, func(p *proc.Proc) error {
				t.Log("a run")
				if sim.Rand(p).IntN(10) == 0 {
					t.Fatal("unlucky")
				}
				return nil
			})
		})
		return
	}
	run := func(pattern string, env ...string) string {
		cmd := exec.Command(os.Args[0], "-test.run", pattern)
		cmd.Env = append(append(os.Environ(), "SIM_TEST_CHILD=1"), env...)
		out, err := cmd.CombinedOutput()
		if err == nil || !strings.Contains(string(out), "unlucky") {
			t.Fatalf("%v:\n%s", err, out)
		}
		return string(out)
	}
	first := run(t.Name())
	command := regexp.MustCompile(`replay: (XTC_SIM_SEED=\d+) go test -run '(.*)'`).FindStringSubmatch(first)
	if command == nil || strings.Count(first, "a run") < 2 || !strings.Contains(first, "last events") {
		t.Fatal(first)
	}
	Equal(t, strings.Count(run(command[2], command[1]), "a run"), 1)
}
