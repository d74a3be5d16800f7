package sim_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

// These scenarios turn the simulator on the runtime. XTC_SIM_SEEDS=100000 widens the search.
var scenarios = []scenario{
	{"mail", mailScenario, []string{"dropped", "refused", "postponed", "restart"}},
	{"calls", callScenario, []string{"answered", "unstarted", "cut short", "late reply", "postponed", "then", "restart"}},
	{"trees", treeScenario, []string{"restart", "dynamic", "stopped", "on demand", "top lost"}},
	{"shutdown", shutdownScenario, []string{"answered", "unstarted", "restart"}},
	{"ties", tieScenario, []string{"down", "exit", "late monitor", "stopped by link", "tick"}},
	{"groups", groupScenario, []string{"dropped", "refused", "left"}},
	{"pumps", pumpScenario, []string{"left over", "missed", "end"}},
}

type scenario struct {
	name    string
	run     func(p *proc.Proc, l *ledger)
	reaches []string // what some seed must see, lest the invariants hold for lack of trying
}

// Delays of no length keep timers and deadlines tied, which longer ones pull apart.
var paces = map[string]time.Duration{"slow": time.Millisecond, "tied": 0}

func faults(longest time.Duration, more ...sim.Option) []sim.Option {
	return append(more, sim.WithKills(0.03, nil), sim.WithDelays(0.08, longest), sim.WithLeakCheck(), sim.WithMaxSteps(50_000))
}

func scaled(seeds int) int {
	if testenv.Race {
		return seeds / 10
	}
	return seeds
}

func TestRuntime(t *testing.T) {
	for _, s := range scenarios {
		for pace, seeds := range map[string]int{"slow": 400, "tied": 100} {
			t.Run(s.name+"/"+pace, func(t *testing.T) {
				t.Parallel()
				seen := new(sync.Map)
				sim.Test(t, func(p *proc.Proc) error {
					s.run(p, newLedger(t, seen))
					return nil
				}, faults(paces[pace], sim.WithSeeds(scaled(seeds)))...)
				for _, what := range s.reaches {
					if _, ok := seen.Load(what); !ok && pace == "slow" && os.Getenv("XTC_SIM_SEED") == "" {
						t.Errorf("no seed reached %q", what)
					}
				}
			})
		}
	}
}

func TestRuntimeReplays(t *testing.T) {
	errOver := errors.New("over") // only a run that fails shows its events
	for _, s := range scenarios {
		for pace, longest := range paces {
			t.Run(s.name+"/"+pace, func(t *testing.T) {
				t.Parallel()
				trace := func(seed uint64) []string {
					l := newLedger(t, new(sync.Map))
					l.trace = []string{}
					f := failure(t, sim.Check(t, func(p *proc.Proc) error {
						s.run(p, l)
						return errOver
					}, faults(longest, sim.WithSeed(seed))...), "over")
					return slices.Concat(l.trace, f.Events)
				}
				for seed := range uint64(scaled(20)) {
					a, b := trace(seed), trace(seed)
					if !slices.Equal(a, b) {
						i := 0
						for i < min(len(a), len(b))-1 && a[i] == b[i] {
							i++
						}
						t.Fatalf("seed %d gave two traces, which part at:\n%s\n%s", seed, a[i], b[i])
					}
				}
			})
		}
	}
}

// A job is one message or request. Its Buf, if it has one, spells it out.
type job struct{ sender, seq byte }

func (j job) buf() xtc.Buf {
	b := xtc.Alloc(2 + int(j.seq%2)*300) // in the envelope, or in a block
	copy(b.Bytes(), []byte{j.sender, j.seq})
	return b
}

func jobIn(b xtc.Buf) job { return job{b.Bytes()[0], b.Bytes()[1]} }

// A delivery is a job at one receiver.
type delivery struct {
	to string
	job
}

// A ledger is what happened in one run. It needs no lock, because processes write to it
// only after a call of the library, when they run alone.
type ledger struct {
	t        *testing.T
	seen     *sync.Map
	trace    []string // nil unless it is wanted
	calm     bool
	accepted int
	handled  map[delivery]bool
	never    map[delivery]bool
	latest   map[delivery]byte   // by receiver and sender
	holders  map[string]proc.PID // zero once it has cleaned up
}

func newLedger(t *testing.T, seen *sync.Map) *ledger {
	return &ledger{
		t: t, seen: seen, handled: map[delivery]bool{}, never: map[delivery]bool{},
		latest: map[delivery]byte{}, holders: map[string]proc.PID{},
	}
}

func (l *ledger) saw(what string, details ...any) {
	l.seen.LoadOrStore(what, true)
	if l.trace != nil {
		l.trace = append(l.trace, fmt.Sprintln(time.Now().UnixNano(), what, details))
	}
}

func (l *ledger) require(ok bool, format string, args ...any) {
	if !ok {
		l.t.Helper()
		l.t.Errorf(format, args...)
	}
}

func (l *ledger) ok(err error) {
	l.t.Helper()
	l.require(err == nil, "unexpected error: %v", err)
}

// handle notes that a job has run, which it may do once, and not if it was refused.
func (l *ledger) handle(to string, j job) {
	d := delivery{to, j}
	l.require(!l.handled[d], "%v ran twice", d)
	l.require(!l.never[d], "%v ran after it was refused", d)
	l.handled[d] = true
	l.saw("handled", d)
}

// handleInOrder is handle for a job that must not overtake any of its sender's.
func (l *ledger) handleInOrder(to string, j job) {
	l.handle(to, j)
	pair := delivery{to, job{sender: j.sender}}
	l.require(j.seq >= l.latest[pair], "%s got %v after number %d", to, j, l.latest[pair])
	l.latest[pair] = j.seq
}

// sent notes the outcome of a send.
func (l *ledger) sent(to string, j job, err error) {
	if err == nil {
		l.accepted++
		return
	}
	d := delivery{to, j}
	l.require(!l.handled[d], "%v ran, but its sender was told: %v", d, err)
	l.never[d] = true
	l.saw("refused", d, err)
}

// takeBack releases a Buf that must be its sender's again. A stale one would panic.
func (l *ledger) takeBack(b xtc.Buf, j job) {
	l.require(jobIn(b) == j, "%v came back as %v", j, jobIn(b))
	b.Release()
}

// hold makes p the only incarnation of name, from now until the end of a slow cleanup.
func (l *ledger) hold(p *proc.Proc, name string, r *rand.Rand) {
	old, again := l.holders[name]
	l.require(old == proc.PID{}, "%s: %v overlaps %v", name, p.Self(), old)
	if l.holders[name] = p.Self(); again {
		l.saw("restart", name, p.Self())
	}
	l.forbidPanic(p)
	p.AtExit(func(reason error) {
		if r.IntN(3) == 0 {
			time.Sleep(tick(r))
			sim.Rand(p) // waits for its turn
		}
		l.holders[name] = proc.PID{}
		l.saw("gone", name, reason)
	})
}

// forbidPanic is needed because a simulation takes a crash for an event. The use of a
// Buf by two owners shows as one.
func (l *ledger) forbidPanic(p *proc.Proc) {
	p.AtExit(func(reason error) {
		if e, ok := errors.AsType[*proc.PanicError](reason); ok {
			l.t.Errorf("%v\n%s", e, e.Stack)
		}
	})
}

// spawn starts n processes, and returns them.
func (l *ledger) spawn(p *proc.Proc, n int, f func(p *proc.Proc, id byte, r *rand.Rand), opts ...proc.Option) (pids []proc.PID) {
	for id := range byte(n) {
		pid, err := proc.Spawn(p, func(p *proc.Proc) error {
			l.forbidPanic(p)
			f(p, id, sim.Rand(p))
			return nil
		}, opts...)
		l.ok(err)
		pids = append(pids, pid)
	}
	return pids
}

// wait turns a call that hangs into a deadlock, which the simulation reports.
func (l *ledger) wait(p *proc.Proc, pids ...proc.PID) {
	for _, pid := range pids {
		l.ok(pid.Wait(p))
	}
}

// recover ends the faults, and lets every backoff pass.
func (l *ledger) recover(p *proc.Proc) {
	sim.Calm(p)
	l.calm = true
	l.ok(p.Sleep(time.Minute))
}

// finish stops pids, after which nothing but p may be left.
func (l *ledger) finish(p *proc.Proc, pids ...proc.PID) {
	for _, pid := range pids {
		pid.Stop(nil)
	}
	l.wait(p, pids...)
	sim.Settle(p)
	st := p.Loop().Stats()
	l.require(st.Procs == 1 && st.Timers == 0, "%d processes and %d timers are left", st.Procs-1, st.Timers)
}

// balance checks that each accepted message was handled or counted as dropped.
func (l *ledger) balance(p *proc.Proc) {
	dropped := int(p.Loop().Stats().Dropped)
	l.require(l.accepted == len(l.handled)+dropped, "%d accepted, but %d handled and %d dropped", l.accepted, len(l.handled), dropped)
	if dropped > 0 {
		l.saw("dropped", dropped)
	}
}

// tick is a short time, from so few that they often coincide.
func tick(r *rand.Rand) time.Duration { return time.Duration(r.IntN(3)) * time.Millisecond }

// pause sometimes blocks outside the library, so that the next call has to restore order.
func pause(r *rand.Rand) {
	if r.IntN(3) == 0 {
		time.Sleep(tick(r))
	}
}

// patience returns a context that has a deadline half of the time.
func patience(p *proc.Proc, r *rand.Rand) (context.Context, context.CancelFunc) {
	if r.IntN(2) == 0 {
		return p, func() {}
	}
	return context.WithTimeout(p, tick(r)+time.Millisecond)
}

func oneOf[T any](r *rand.Rand, all ...T) T { return all[r.IntN(len(all))] }
