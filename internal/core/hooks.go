package core

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/flight"
	"github.com/goxtc/goxtc/internal/labels"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/sched"
)

// This file has every place where a simulator, an observer, the flight recorder (record.go) or
// the watchdog (progress.go) sees a loop. Each costs one branch on a loop that has none.
//
// When the library needs a hook for the simulator:
//   - SimEnter or SimStep begins each operation that another process could observe, before its
//     first read or write of shared state and with no lock held. Give it a name if a failure's
//     report should list it and the recorder does not. What follows up to the next wait is
//     atomic and needs no more.
//   - SimEnter also follows any block outside a Waiter, such as user code that may have slept.
//   - SimGo wraps whatever the library gives to another goroutine.
//   - A wait goes through a Waiter, and a random choice through Loop.Rand.
//
// The observer needs none outside this package: it sees receives, waits, refusals and exits.

// A Simulator takes over a loop's scheduling and randomness, for simulation. Under one,
// each process has a goroutine, and the Simulator lets one run at a time by holding up
// the others in these methods. They are called with no lock held.
type Simulator interface {
	// SimEnter comes before the calling goroutine does op, to target if that is not nil.
	SimEnter(op string, target *Proc)
	// NextMail comes before a process takes its next message.
	NextMail()
	// Park comes before a wait for what, and Unpark after it.
	Park(what string, on *Proc)
	Unpark()
	// SimGo returns the function for a new goroutine that is to run f. If p is not
	// nil, that goroutine is p's.
	SimGo(p *Proc, f func()) func()
	// Exited reports p's exit reason.
	Exited(p *Proc, reason error)
	Rand() uint64
	// Recording takes the events of all the simulation's loops.
	Recording() *Recording
}

// Simulator returns l's Simulator, or nil if l is nil or a real loop.
func (l *Loop) Simulator() Simulator {
	if l == nil {
		return nil
	}
	return l.simulator
}

// World is Simulator for a caller that needs the run itself, which a loop may see through a
// wrapper.
func (l *Loop) World() Simulator {
	if w, ok := l.Simulator().(interface{ Unwrap() Simulator }); ok {
		return w.Unwrap()
	}
	return l.Simulator()
}

// SimEnter marks a point at which a simulation can order what goroutines do.
func (l *Loop) SimEnter(op string, target *Proc) {
	if l.simulator != nil {
		l.simulator.SimEnter(op, target)
	}
}

// SimStep is SimEnter for an operation on p, which may be nil.
func (p *Proc) SimStep(op string) {
	if p != nil && p.loop.simulator != nil {
		p.loop.simulator.SimEnter(op, p)
	}
}

// SimYield is SimStep for an operation with no name.
func (p *Proc) SimYield() { p.SimStep("") }

func (p *Proc) simEnter(op string) { p.loop.SimEnter(op, p) }

// SimGo wraps f, which another goroutine will run, so that a simulation can name that
// goroutine and order it among the others. The loop may be nil.
func (l *Loop) SimGo(f func()) func() {
	if d := l.Simulator(); d != nil {
		return d.SimGo(nil, f)
	}
	return f
}

// Rand returns a random number, for jitter and the like.
func (l *Loop) Rand() uint64 {
	if l.simulator != nil {
		return l.simulator.Rand()
	}
	return rand.Uint64()
}

func (l *Loop) simNextMail() {
	if l.simulator != nil {
		l.simulator.NextMail()
	}
}

// Observer returns nil unless l is observed.
func (l *Loop) Observer() *meter.Loop { return l.observer.Load() }

// Observe starts to record, for good.
func (l *Loop) Observe() *meter.Loop {
	l.observeOnce.Do(func() {
		l.observer.Store(new(meter.Loop))
		l.hooks.Or(observed)
		for p := range l.All { // Spawn sees to those that this misses
			p.box.Watch()
			p.handled.Store(0)
		}
	})
	return l.Observer()
}

// The bits of Loop.hooks.
const (
	simulated = 1 << iota
	observed
	recorded
	awaitingActivity
	countingTurns
)

// hooked reports whether anything sees l.
func (l *Loop) hooked() bool { return l.hooks.Load() != 0 }

// Hooked is hooked, for package call.
func (l *Loop) Hooked() bool { return l.hooked() }

// OnSend precedes the delivery of m, which is not a call, to p, which may be nil.
func (p *Proc) OnSend(m *Mail) {
	if p != nil && p.loop.hooks.Load()&(simulated|recorded) != 0 {
		p.recordSend(m)
	}
}

// onSpawn runs once p has its name, and before it runs.
func (p *Proc) onSpawn(parent *Proc) {
	if p.loop.Observer() != nil {
		p.box.Watch()
	}
	p.loop.record(&Event{Kind: flight.Start, Proc: p, Peer: parent})
}

// onStart runs on the goroutine of a new process, which has its starter's labels.
func (r *runner) onStart() {
	p := r.current
	if o := p.loop.Observer(); o != nil && o.EverLabelled() {
		r.labelled = true
		r.label(o, nil)
	}
}

// tallyBatch bounds a tally outside the workers, which publish by the clock.
const tallyBatch = 16

// onReceive follows the opening of m by p, which r runs.
func (r *runner) onReceive(m *Mail) {
	p := r.current
	hooks := p.loop.hooks.Load()
	if hooks&recorded != 0 {
		if p.recordReceive(m); hooks == recorded {
			return
		}
	}
	if hooks&awaitingActivity != 0 {
		p.loop.noteActivity()
	}
	if hooks&(observed|countingTurns) != 0 {
		p.handled.Add(1)
	}
	o := p.loop.Observer()
	if o == nil {
		return
	}
	t := &r.tally
	if t.Messages++; m.Kind&isCopy != 0 {
		t.Copied += m.Cell.Len()
	} else {
		t.Moved += m.Cell.Len()
	}
	if r.labelled || o.Labelling() {
		r.label(o, m)
	}
	if w := r.worker; w == nil {
		if t.Messages >= tallyBatch || !p.box.Ready() {
			t.Publish(o)
		}
	} else if w.OnLeave == nil {
		w.OnLeave = func() { t.Publish(o) }
	}
}

// label sets the profiler's labels for p's turn with m, which may be nil.
func (r *runner) label(o *meter.Loop, m *Mail) {
	p := r.current
	if len(r.callers) > 0 { // the goroutine is its caller's
		return
	}
	if r.labelled = o.Labelling(); !r.labelled {
		labels.Clear()
		return
	}
	var method string
	if m != nil && m.Kind&isTurn != 0 {
		if request, ok := m.Value.(interface{ MethodName() string }); ok {
			method = request.MethodName()
		}
	}
	x := p.extras.Load()
	if x == nil && method == "" {
		(*labels.Set)(nil).Apply("")
		return
	}
	x = p.needExtras()
	set := x.labels.Load()
	if set == nil {
		set = new(labels.Set)
		x.labels.Store(set) // first, so that a change of name from now on discards it
		set.Name(p.title())
	}
	set.Apply(method)
}

// title returns p's name, or else the ID of its Role, or "".
func (p *Proc) title() string {
	var id string
	if r := p.Role(); r != nil {
		id = r.ID
	}
	return cmp.Or(p.Name(), id)
}

// One in so many wakings is timed: fewer on a worker, where they are far quicker.
const (
	timedOnWorker = 512
	timedOutside  = 64
)

// skipsTiming counts a waking by r, which may be nil, and reports true if it is not to be timed.
func (r *runner) skipsTiming() bool {
	if r == nil || r.worker == nil {
		return false
	}
	r.untilTimed--
	return r.untilTimed >= 0
}

// timeWake may time the wait of p, which the caller is about to queue. R is the caller's
// runner, or nil.
func (p *Proc) timeWake(r *runner) {
	weight := uint32(timedOutside)
	if r != nil && r.worker != nil {
		weight, r.untilTimed = timedOnWorker, rand.IntN(2*timedOnWorker-1)
	} else if rand.Uint32()%timedOutside != 0 {
		return
	}
	if _, timed := p.task.Runner.(*timedWake); !timed {
		p.task.Runner = &timedWake{p, p.loop.timers.Now(), weight}
	}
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
	p.task.Runner = (*asTask)(p)
	p.task.Runner.Run(w)
}

// Refused counts a send to p, which may be nil, whose sender gets err, and returns err.
func (p *Proc) Refused(from *Proc, err error) error {
	if p != nil {
		p.onRefusal(from, err)
	}
	return err
}

func (p *Proc) onRefusal(from *Proc, err error) {
	if !p.loop.hooked() {
		return
	}
	switch o := p.loop.Observer(); {
	case errors.Is(err, errs.NoProc) || errors.Is(err, errs.NodeDown):
		p.loop.record(&Event{Kind: flight.Refusal, Proc: from, Peer: p, What: flight.Text("gone")})
		if o != nil {
			o.Gone.Add(1)
		}
	case errors.Is(err, errs.Full):
		p.loop.record(&Event{Kind: flight.Refusal, Proc: from, Peer: p, What: flight.Text("full")})
		if o != nil {
			o.Full.Add(1)
			p.box.CountRefusal()
		}
	}
}

// CountMoved counts the bytes of a request or response that is a Buf.
func (l *Loop) CountMoved(n int) {
	if o := l.Observer(); o != nil && n > 0 {
		o.Moved.Add(n)
	}
}

// forMail is the one wait that the mailbox itself shows.
const forMail = "mail"

// A waitNote says what a runner of an observed loop is blocked in.
type waitNote struct {
	mu     sync.Mutex
	by, on *Proc
	what   string
}

func (n *waitNote) set(by, on *Proc, what string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.by, n.on, n.what = by, on, what
}

func (n *waitNote) read(p *Proc) (what string, on *Proc) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.by != p {
		return "", nil
	}
	return n.what, n.on
}

func (w *Waiter) onPark(what string) {
	if d := w.loop.Simulator(); d != nil {
		d.Park(what, partyOf(w.on))
	}
	if r := w.own; r != nil {
		if w.recorded && w.loop != w.self.loop { // whose own monitor will not hear of it
			w.self.loop.noteActivity()
		}
		if o := w.self.loop.Observer(); o != nil {
			if r.tally.Publish(o); what != forMail {
				r.note.set(w.self, partyOf(w.on), what)
			}
		}
	}
}

func (w *Waiter) onUnpark(what string) {
	if w.own != nil && what != forMail {
		w.own.note.set(nil, nil, "")
	}
	if d := w.loop.Simulator(); d != nil {
		d.Unpark()
		w.k.waker.Clear() // whether a second wake-up came before or after the first must not matter
	}
}

// onExit runs as p's receiver, once the reason is known.
func (p *Proc) onExit(reason error, class exits.Class) {
	if !p.loop.hooked() {
		return
	}
	if p.loop.recording(p, nil) != nil {
		p.loop.record(&Event{Kind: flight.Exit, Proc: p, What: flight.Text(p.Name()), Outcome: uint8(class)})
	}
	if d := p.loop.simulator; d != nil {
		d.Exited(p, reason)
	}
	if o := p.loop.Observer(); o != nil {
		if r := p.here(); r != nil {
			r.tally.Publish(o)
		}
		// The orderly ends of processes that nobody can name would only push the others out.
		if o.Exits[class].Add(1); !class.Orderly() || p.title() != "" {
			o.AddExit(p.exitRecord(reason))
		}
	}
}

func (p *Proc) onCrash(reason error, stack []byte, events []string) {
	if o := p.loop.Observer(); o != nil {
		o.AddCrash(p.exitRecord(reason), stack, events)
	}
}

func (p *Proc) exitRecord(reason error) meter.Exit {
	e := meter.Exit{
		Time: time.Now(), Serial: p.serial, PID: p.PID().String(), Name: p.title(), Kind: p.kind(p.extras.Load()), Reason: meter.ReasonText(reason),
	}
	if r := p.Role(); r != nil && r.Supervisor != nil {
		e.Supervisor, e.ID = r.Supervisor.serial, r.ID
	}
	return e
}
