package sim

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/flight"
	"github.com/goxtc/goxtc/internal/text"
)

var (
	// ErrDeadlock means that root has not exited and nothing can ever run again.
	ErrDeadlock = errors.New("sim: deadlock")

	// ErrLeak means that a process, a goroutine or a Buf outlived the shutdown.
	ErrLeak = errors.New("sim: leak")
)

// A Failure is a run that went wrong.
type Failure struct {
	_      struct{}
	Seed   uint64
	Err    error    // root's exit reason, or what the simulation found
	Replay string   // a command, for the test's directory
	Events []string // the last ones, oldest first; for people to read
}

func (f *Failure) Error() string {
	return fmt.Sprintf("seed %d: %v\nreplay: %s\nlast events:\n\t%s", f.Seed, f.Err, f.Replay, strings.Join(f.Events, "\n\t"))
}

// Unwrap returns Err.
func (f *Failure) Unwrap() error { return f.Err }

// keptEvents is how many events a Failure shows.
const keptEvents = 50

// record adds an event of who's, which is nil for the simulation itself.
func (w *world) record(who *task, what string, target *core.Proc) {
	switch {
	case who == nil:
		w.loop.Mark(nil, target, ownEvent+what)
	case who.proc == nil:
		w.loop.Mark(nil, target, plainGoroutine+": "+what)
	default:
		w.loop.Mark(who.proc, target, what)
	}
}

const (
	ownEvent       = "sim: "
	plainGoroutine = "a goroutine"
)

// note records an event of the simulation's own, such as a fault.
func (w *world) note(what string, target *core.Proc) { w.record(nil, what, target) }

// lastEvents returns the end of the flight recorder's events, as text.
func (w *world) lastEvents() (lines []string) {
	events, names := w.recording.All(), map[*core.Proc]string{}
	for _, e := range events {
		if e.Kind == flight.Exit && e.Subject() != "" { // a process gives up its name after that
			names[e.Proc] = fmt.Sprintf("%q %v", e.Subject(), e.Proc.PID())
		}
	}
	label := func(p *core.Proc) string { return cmp.Or(names[p], p.Label()) }
	for _, e := range events[max(0, len(events)-keptEvents):] {
		var who string
		if e.Proc != nil {
			who = label(e.Proc) + ": "
		} else if e.Kind != flight.Mark {
			who = plainGoroutine + ": "
		}
		lines = append(lines, fmt.Sprintf("%v %s%s", e.At, who, core.Describe(&e, label)))
	}
	return lines
}

// fail keeps the first failure of a run.
func (w *world) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil {
		return
	}
	w.failure = &Failure{Seed: w.seed, Err: err, Replay: w.replay(), Events: w.lastEvents()}
}

// waits says who waits for what, with a line for each.
func (w *world) waits() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return "\n\t" + text.List(w.processes(), "\n\t", (*task).status)
}

func (t *task) status() string {
	switch {
	case t.ready:
		return fmt.Sprintf("%v can run", t)
	case t.waitsFor == "":
		return fmt.Sprintf("%v is blocked outside the library", t)
	case t.waitsOn != nil:
		return fmt.Sprintf("%v waits for %s of %s", t, t.waitsFor, t.waitsOn.Label())
	}
	return fmt.Sprintf("%v waits for %s", t, t.waitsFor)
}
