package sim

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/core"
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

// An event is formatted only if it is shown.
type event struct {
	at     time.Duration
	who    *task // nil for the simulation itself
	what   string
	target *core.Proc
}

func (e event) String() string {
	who := "sim"
	if e.who != nil {
		who = e.who.String()
	}
	line := fmt.Sprintf("%v %s: %s", e.at, who, e.what)
	if e.target != nil && (e.who == nil || e.target != e.who.proc) {
		line += " " + e.target.Label()
	}
	return line
}

// record adds an event. The lock is held.
func (w *world) record(who *task, what string, target *core.Proc) {
	w.events[w.recorded%keptEvents] = event{time.Since(w.began), who, what, target}
	w.recorded++
}

// note records an event of the simulation's own, such as a fault.
func (w *world) note(what string, target *core.Proc) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.record(nil, what, target)
}

// fail keeps the first failure of a run.
func (w *world) fail(err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.failure != nil {
		return
	}
	w.failure = &Failure{Seed: w.seed, Err: err, Replay: w.replay()}
	for i := max(0, w.recorded-keptEvents); i < w.recorded; i++ {
		w.failure.Events = append(w.failure.Events, w.events[i%keptEvents].String())
	}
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
