package core

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/labels"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/sched"
)

// This file has every place where a simulator or an observer sees a loop. Each costs one
// branch on a loop that has neither.
//
// When the library needs a hook for the simulator:
//   - SimEnter or SimStep begins each operation that another process could observe, before its
//     first read or write of shared state and with no lock held. Give it a name if a failure's
//     report should list it. What follows up to the next wait is atomic and needs no more.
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
	// Received follows a receive of n bytes and v, which may be a Turn.
	Received(from *Proc, n int, v any)
	// Park comes before a wait for what, and Unpark after it.
	Park(what string, on *Proc)
	Unpark()
	// SimGo returns the function for a new goroutine that is to run f. If p is not
	// nil, that goroutine is p's.
	SimGo(p *Proc, f func()) func()
	// Exited reports p's exit reason.
	Exited(p *Proc, reason error)
	Rand() uint64
}

// Simulator returns l's Simulator, or nil if l is nil or a real loop.
func (l *Loop) Simulator() Simulator {
	if l == nil {
		return nil
	}
	return l.simulator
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
		l.hasHooks.Store(true)
		for p := range l.All { // Spawn sees to those that this misses
			p.box.Watch()
		}
	})
	return l.Observer()
}

// hooked reports whether l is simulated or observed.
func (l *Loop) hooked() bool { return l.hasHooks.Load() }

// onStart runs on the goroutine of a new process, which has its starter's labels.
func (p *Proc) onStart(r *runner) {
	if o := p.loop.Observer(); o != nil && o.EverLabelled() {
		r.labelled = true
		p.label(r, o, nil)
	}
}

// tallyBatch bounds a tally outside the workers, which publish by the clock.
const tallyBatch = 16

// onReceive follows the opening of m by p, which r runs.
func (p *Proc) onReceive(r *runner, m *Mail) {
	if d := p.loop.simulator; d != nil {
		d.Received(m.From, m.Cell.Len(), m.Value)
	}
	o := p.loop.Observer()
	if o == nil {
		return
	}
	p.handled.Add(1)
	t := &r.tally
	if t.Messages++; m.Kind&isCopy != 0 {
		t.Copied += m.Cell.Len()
	} else {
		t.Moved += m.Cell.Len()
	}
	if r.labelled || o.Labelling() {
		p.label(r, o, m)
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
func (p *Proc) label(r *runner, o *meter.Loop, m *Mail) {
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
	if r := p.role(); r != nil {
		id = r.ID
	}
	return cmp.Or(p.Name(), id)
}

// One in so many wakings is timed: fewer on a worker, where they are far quicker.
const (
	timedOnWorker = 512
	timedOutside  = 64
)

// timeWake may time the wait of p, which the caller is about to queue. R is the caller's
// runner, or nil.
func (p *Proc) timeWake(r *runner) {
	weight := uint32(timedOutside)
	if r != nil && r.worker != nil {
		if r.untilTimed--; r.untilTimed >= 0 {
			return
		}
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
func (p *Proc) Refused(err error) error {
	if p != nil {
		p.countRefusal(err)
	}
	return err
}

func (p *Proc) countRefusal(err error) {
	switch o := p.loop.Observer(); {
	case o == nil:
	case errors.Is(err, errs.NoProc) || errors.Is(err, errs.NodeDown):
		o.Gone.Add(1)
	case errors.Is(err, errs.Full):
		o.Full.Add(1)
		p.box.CountRefusal()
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
	if d := p.loop.simulator; d != nil {
		d.Exited(p, reason)
	}
	if o := p.loop.Observer(); o != nil {
		if r := p.here(); r != nil {
			r.tally.Publish(o)
		}
		o.Exits[class].Add(1)
	}
}

func (p *Proc) onCrash(reason error, stack []byte) {
	if o := p.loop.Observer(); o != nil {
		o.AddCrash(p.PID().String(), p.title(), reason, stack)
	}
}
