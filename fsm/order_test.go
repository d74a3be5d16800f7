package fsm_test

import (
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestOrderAfterAChangeOfState(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var r *rig
		r = start(t, p, def{Handle: waitInA, Enter: func(m *machine, from string) error {
			if from != m.State() {
				r.note("%s>%s", from, m.State())
				m.SetNamedTimeout("z3", 0)
			}
			return nil
		}})
		r.send("p1", "p2", goTo("a"))
		r.saw("a:p1 a:p2") // the same state replays nothing
		r.send(func(m *machine) {
			_ = m.Proc().SendValue(m.Proc().Self(), "mail")
			m.SetNamedTimeout("z1", 0)
			m.SetEventTimeout(0)
			m.SetStateTimeout(-1)
			m.Insert("i1")
			m.Goto("b")
			m.Insert("i2")
		})
		r.saw("a>b b:i1 b:i2 b:p1 b:p2 b:z1 b:StateTimeout b:z3 b:mail")
	})
}

func TestFirstEnterAndInitsActions(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{
			Init: func(m *machine) (string, int, error) {
				m.Postpone()
				m.SetStateTimeout(0)
				m.Insert("first")
				return "a", 1, m.Proc().SendValue(m.Proc().Self(), "mail")
			},
			Enter: func(m *machine, from string) error { return m.Proc().SendValue(p.Self(), from+m.State()) },
		})
		r.saw("a:first a:StateTimeout a:mail")
		looptest.Equal(t, looptest.Recv[string](t, p), "aa")
	})
}

func TestTimeouts(t *testing.T) {
	all := func(d time.Duration) act {
		return func(m *machine) {
			m.SetEventTimeout(d)
			m.SetStateTimeout(min(d, xtc.Forever-1) + 1)
			m.SetNamedTimeout("n", min(d, xtc.Forever-2)+2)
		}
	}
	late := func(then act) act { // acts once the ticks are in the mailbox
		return func(m *machine) { _ = m.Proc().Sleep(2 * time.Second); then(m) }
	}
	for name, c := range map[string]struct {
		mail []any
		want string
	}{
		"all expire":        {nil, "a:EventTimeout a:StateTimeout a:n"},
		"an event":          {[]any{"x"}, "a:x a:StateTimeout a:n"},
		"the same state":    {[]any{goTo("a")}, "a:StateTimeout a:n"},
		"another state":     {[]any{goTo("b")}, "b:n"},
		"cancelled":         {[]any{all(xtc.Forever)}, ""},
		"cancelled, queued": {[]any{late(all(xtc.Forever))}, ""},
		"replaced, queued":  {[]any{late(all(time.Hour))}, ""},
		"left, queued":      {[]any{late(goTo("b"))}, "b:n"},
		"set, then Goto":    {[]any{func(m *machine) { m.SetStateTimeout(1); m.Goto("b") }}, "b:StateTimeout b:n"},
		"zero, cancelled":   {[]any{func(m *machine) { all(0)(m); m.SetNamedTimeout("n", 0); all(xtc.Forever)(m) }}, ""},
		"zero, state left":  {[]any{func(m *machine) { m.SetStateTimeout(0); m.Insert(goTo("b")) }}, "b:n"},
		"zero, before mail": {[]any{func(m *machine) { m.SetEventTimeout(0) }, goTo("b")}, "a:EventTimeout b:n"},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
				r := start(t, p, def{})
				r.send(all(time.Second))
				r.send(c.mail...)
				time.Sleep(time.Second - 1)
				if c.mail == nil {
					r.saw("")
				}
				time.Sleep(time.Minute)
				r.saw(c.want)
				looptest.Is(t, r.exit(r.pid.Kill), xtc.ErrKilled)
				looptest.Equal(t, p.Loop().Stats().Timers, 0)
			})
		})
	}
}

func TestHousekeepingKeepsTheEventTimeout(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		slow, r := start(t, p, def{Handle: waitInA}), start(t, p, def{})
		r.send(func(m *machine) {
			m.SetEventTimeout(time.Second)
			double.Go(m.Proc(), slow.pid, 21).Then(m.Proc(), func(n int, err error) error { m.Data = n; return err })
		})
		time.Sleep(time.Second / 2)
		slow.send(goTo("b"))
		synctest.Wait()
		var data int
		looptest.OK(t, svr.Inspect(p, r.pid, func(m *machine) { data = m.Data }))
		looptest.Equal(t, data, 42)
		looptest.Is(t, svr.Inspect(p, r.pid, func(int) {}), svr.ErrUnhandled)
		r.saw("")
		time.Sleep(time.Second / 2)
		r.saw("a:EventTimeout")
	})
}

func TestActionsInOtherTurns(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{})
		looptest.OK(t, svr.Inspect(p, r.pid, func(m *machine) { m.Insert("alone"); m.SetStateTimeout(time.Second) }))
		r.saw("a:alone")
		var kept *machine
		looptest.OK(t, svr.Inspect(p, r.pid, func(m *machine) {
			kept = m
			_ = m.Proc().Sleep(2 * time.Second) // the state timeout is queued, and must be void
			_ = m.Proc().SendValue(m.Proc().Self(), "mail")
			m.Goto("b")
			m.Insert("inserted")
		}))
		r.saw("b:inserted b:mail")
		looptest.Panics(t, func() { kept.Goto("c") })
	})
}

// Each value waits for the state that it names, so must be handled once, in that
// state, and after the earlier values for that state.
func TestPostponingKeepsOrder(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		states := []string{"a", "b", "c"}
		for seed := range uint64(30) {
			random := rand.New(rand.NewPCG(seed, 0))
			var got, want [3][]int
			r := start(t, p, def{Handle: func(m *machine, ev fsm.Event) error {
				if n := ev.Msg.Value.(int); states[n%3] == m.State() {
					got[n%3] = append(got[n%3], n)
				} else {
					m.Postpone()
				}
				if m.Data++; m.Data%97 == 0 { // also in the middle of a replay
					m.Goto(states[m.Data%3])
				}
				return nil
			}})
			for i := range 60 {
				s := random.IntN(3)
				want[s] = append(want[s], 3*i+s)
				if r.send(3*i + s); random.IntN(8) == 0 {
					r.send(goTo(states[random.IntN(3)]))
				}
			}
			for i := range 12 {
				r.send(goTo(states[i%3]))
			}
			synctest.Wait()
			if !slices.EqualFunc(got[:], want[:], slices.Equal) {
				t.Fatalf("seed %d: got %v, want %v", seed, got, want)
			}
		}
	})
}
