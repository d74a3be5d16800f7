package core

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/sched"
)

// An Observer is what a loop records once it has been asked to. Until then each place
// that would record something costs one branch.
type Observer struct {
	labels atomic.Uint32 // see SetLabels
	Calls  *meter.Stopwatches
	_      [48]byte

	Messages      messageCounter
	Copied, Moved meter.Counter
	Full, Gone    meter.Counter // refusals
	Exits         [ExitKinds]meter.Counter
	Delay         meter.Histogram // from the waking of a handler to its turn

	mu      sync.Mutex
	crashes []Crash
}

// A messageCounter includes what a loop's deputies count for themselves.
type messageCounter struct {
	meter.Counter
	loop *Loop
}

// Load returns the sum.
func (c *messageCounter) Load() uint64 { return c.Counter.Load() + c.loop.errands() }

// Observer returns nil unless l is observed.
func (l *Loop) Observer() *Observer { return l.observer.Load() }

// Observe starts to record, for good.
func (l *Loop) Observe() *Observer {
	l.observeOnce.Do(func() {
		l.observer.Store(&Observer{Calls: new(meter.Stopwatches), Messages: messageCounter{loop: l}})
		for p := range l.All { // Spawn sees to those that this misses
			p.box.Watch()
		}
	})
	return l.Observer()
}

// CountRestart counts a supervisor's restart of a child.
func (l *Loop) CountRestart() { l.restarts.Add(1) }

// CountMoved counts the bytes of a request or response that is a Buf.
func (l *Loop) CountMoved(n int) {
	if o := l.Observer(); o != nil && n > 0 {
		o.Moved.Add(n)
	}
}

// A tally is what a runner has counted and not yet added to the Observer: an atomic
// write for each message would be a tenth of a hop.
type tally struct {
	messages, copied, moved int
	wakes                   int // until the next that is timed
	labels                  uint32
}

// tallyBatch bounds a tally outside the workers, which publish by the clock.
const tallyBatch = 16

// took records that p, which r runs, has taken c.
func (r *runner) took(o *Observer, p *Proc, c *buf.Cell) {
	t := &r.tally
	t.messages++
	if c.Kind&isCopy != 0 {
		t.copied += c.Len()
	} else {
		t.moved += c.Len()
	}
	if mode := o.labels.Load(); mode == labelsOn || mode != t.labels {
		r.label(mode, p, c)
	}
	if w := r.worker; w == nil {
		if t.messages >= tallyBatch || p.box.First() == nil {
			t.publish(o)
		}
	} else if w.OnLeave == nil {
		w.OnLeave = func() { t.publish(o) }
	}
}

func (t *tally) publish(o *Observer) {
	if t.messages == 0 {
		return
	}
	if t.copied != 0 {
		o.Copied.Add(t.copied)
	}
	if t.moved != 0 {
		o.Moved.Add(t.moved)
	}
	o.Messages.Add(t.messages)
	t.messages, t.copied, t.moved = 0, 0, 0
}

// One in so many wakings is timed: fewer on a worker, where they are far quicker.
const (
	timedOnWorker = 512
	timedOutside  = 64
)

// timeWake may time the wait of p, which the caller is about to queue. If the caller
// is a worker, r is its runner.
func (p *Proc) timeWake(r *runner) {
	weight := uint32(timedOutside)
	if r != nil {
		weight, r.tally.wakes = timedOnWorker, rand.IntN(2*timedOnWorker-1)
	} else if rand.Uint32()%timedOutside != 0 {
		return
	}
	p.task.Runner = &timedWake{p, p.loop.timers.Now(), weight}
}

// A timedWake stands in for a process in the queue, so that the others check nothing.
type timedWake struct {
	p      *Proc
	since  time.Duration
	weight uint32
}

func (t *timedWake) Run(w *sched.Worker) {
	p := t.p
	p.loop.Observer().Delay.Add(p.loop.timers.Now()-t.since, t.weight)
	p.task.Runner = (*onWorker)(p)
	p.task.Runner.Run(w)
}

// refused counts a send to p that failed with err, and returns err.
func (p *Proc) refused(err error) error {
	switch o := p.loop.Observer(); {
	case o == nil:
	case errors.Is(err, errs.NoProc) || errors.Is(err, errs.NodeDown):
		o.Gone.Add(1)
	default:
		o.Full.Add(1)
		p.box.CountRefusal()
	}
	return err
}

// highWater runs p's callback, whose faults are not the sender's.
func (p *Proc) highWater() {
	defer func() {
		if v := recover(); v != nil {
			p.logError("high-water callback panicked", "panic", v)
		}
	}()
	p.extras.Load().highWater(p)
}

// An ExitKind is a class of exit reasons.
type ExitKind uint8

// The kinds of exit.
const (
	ExitNormal ExitKind = iota
	ExitShutdown
	ExitKilled
	ExitError
	ExitPanic
	ExitKinds
)

func (k ExitKind) String() string {
	return [...]string{"normal", "shutdown", "killed", "error", "panic"}[k]
}

// exited counts the exit of p, whose own goroutine calls it.
func (o *Observer) exited(p *Proc, reason error) {
	if r := p.here(); r != nil {
		r.tally.publish(o)
	}
	kind := ExitNormal
	if reason != nil {
		panicked := p.lock().stack != nil
		p.unlock()
		switch {
		case panicked:
			kind = ExitPanic
		case errors.Is(reason, errs.Shutdown):
			kind = ExitShutdown
		case errors.Is(reason, errs.Killed):
			kind = ExitKilled
		default:
			kind = ExitError
		}
	}
	o.Exits[kind].Add(1)
}

// The bounds on what is kept of crashes.
const (
	maxCrashes = 64
	maxReason  = 2 << 10
	maxStack   = 16 << 10
)

// A Crash is an abnormal exit, where it arose. It is text, so it keeps nothing alive.
type Crash struct {
	Time                     time.Time
	PID, Name, Reason, Stack string
}

func (o *Observer) crashed(p *Proc, reason error, stack []byte) {
	text := fmt.Sprint(reason) // which survives a panic in the Error method
	c := Crash{time.Now(), p.PID().String(), p.title(), strings.Clone(text[:min(len(text), maxReason)]), string(stack[:min(len(stack), maxStack)])}
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.crashes) == maxCrashes {
		o.crashes = slices.Delete(o.crashes, 0, 1)
	}
	o.crashes = append(o.crashes, c)
}

// Crashes returns the latest crashes, oldest first.
func (o *Observer) Crashes() []Crash {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.crashes)
}
