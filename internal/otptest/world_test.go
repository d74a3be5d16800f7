package otptest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

// A script is its kind and then its steps, with semicolons between.
type script string

func (s script) parse() (kind string, steps [][]string) {
	for step := range strings.SplitSeq(string(s), ";") {
		steps = append(steps, strings.Fields(step))
	}
	return steps[0][0], steps[1:]
}

// A trace has the events of each step. An event's first word is its lane.
type trace [][]string

// An interpreter runs one kind of script on goxtc.
type interpreter interface {
	step(op string, args []string)
	report() // logs what is to be seen once a step has run its course
}

// A world is what the interpreters share.
type world struct {
	t      *testing.T
	driver *proc.Proc

	mu     sync.Mutex
	events []string
	pids   map[string]proc.PID // the latest of each name
	names  map[proc.PID]string

	// The step "strict" stops the interpreters from bridging three differences
	// that would otherwise be in most scripts, so that a scenario can pin them.
	strict bool
}

func runHere(t *testing.T, s script) (tr trace) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		w := &world{t: t, driver: p, pids: map[string]proc.PID{}, names: map[proc.PID]string{}}
		kind, steps := s.parse()
		in := map[string]interpreter{"link": links{w}, "sup": newTrees(w), "fsm": &machine{world: w}}[kind]
		for _, step := range steps {
			if step[0] == "strict" {
				w.locked(func() { w.strict = true })
			} else {
				in.step(step[0], step[1:])
				synctest.Wait()
				for m := range queued(p) {
					down := m.Value.(proc.Down)
					w.log(w.name(down.PID), "died", w.word(down.Reason))
				}
				in.report()
			}
			w.locked(func() { tr, w.events = append(tr, w.events), nil })
		}
	})
	return tr
}

func queued(p *proc.Proc) func(func(proc.Msg) bool) {
	return func(yield func(proc.Msg) bool) {
		for {
			if m, err := p.RecvTimeout(0); err != nil || !yield(m) {
				return
			}
		}
	}
}

func (w *world) locked(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

func (w *world) log(words ...string) {
	w.locked(func() { w.events = append(w.events, strings.Join(words, " ")) })
}

func (w *world) enter(name string, pid proc.PID) {
	w.locked(func() { w.pids[name], w.names[pid] = pid, name })
}

func (w *world) pid(name string) (pid proc.PID) {
	w.locked(func() { pid = w.pids[name] })
	return pid
}

func (w *world) name(pid proc.PID) (name string) {
	w.locked(func() { name = w.names[pid] })
	return name
}

func (w *world) isStrict() (strict bool) {
	w.locked(func() { strict = w.strict })
	return strict
}

// alive relies on the names under which the interpreters start their processes.
func (w *world) alive(name string) bool {
	_, ok := proc.Whereis(w.driver.Loop(), name)
	return ok
}

var (
	errBoom    = errors.New("boom")
	errWrapped = fmt.Errorf("wrapped: %w", xtc.ErrShutdown) // {shutdown, Term}
)

// fail returns, or panics with, what ends a process for the given reason.
func fail(reason string) error {
	if reason == "panic" {
		panic(reason)
	}
	return map[string]error{"normal": proc.ErrDone, "shutdown": xtc.ErrShutdown, "wrapped": errWrapped, "boom": errBoom}[reason]
}

// word is the atom for an exit reason.
func (w *world) word(reason error) string {
	var crash *proc.PanicError
	switch {
	case reason == nil:
		return "normal"
	case errors.Is(reason, sup.ErrRestartLimit):
		if w.isStrict() {
			return "restart_limit"
		}
		return "shutdown"
	case errors.As(reason, &crash):
		return "panic"
	}
	for _, r := range []struct {
		word string
		err  error
	}{{"wrapped", errWrapped}, {"boom", errBoom}, {"killed", xtc.ErrKilled}, {"shutdown", xtc.ErrShutdown}, {"noproc", xtc.ErrNoProc}} {
		if errors.Is(reason, r.err) {
			return r.word
		}
	}
	return reason.Error()
}

func number(word string) int {
	n, err := strconv.Atoi(word)
	if err != nil {
		panic(err)
	}
	return n
}

// canonical orders a step's events where OTP promises no order: between lanes,
// among the signals that one exit sends to one process, and among the orphans
// of a killed supervisor.
func canonical(step, events []string) string {
	events = slices.Clone(events)
	field := func(event string, i int) string { return strings.Fields(event)[i] }
	slices.SortStableFunc(events, func(a, b string) int { return strings.Compare(field(a, 0), field(b, 0)) })
	signal := func(event string) bool { return field(event, 1) == "exit" || field(event, 1) == "down" }
	for i := 0; i < len(events); i++ {
		j := i
		for j < len(events) && signal(events[j]) && field(events[j], 0) == field(events[i], 0) {
			j++
		}
		slices.Sort(events[i:j])
	}
	if step[0] == "kill" && strings.HasPrefix(step[1], "t") {
		slices.Sort(events)
	}
	return strings.Join(events, "; ")
}
