package core

import (
	"iter"
	"runtime"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/park"
)

// A deputy runs an idle server's turn for a Func that has called it and has nothing to
// do but wait. The two goroutines swap directly, as coroutines do, which costs a fifth
// of a trip through Go's scheduler.
//
// An iter.Pull serves only as the place where one of them rests while the other runs.
// Its own goroutine runs no handler, because that one could not end with its thread
// locked, and nobody who is locked ever swaps. A caller that is woken during the turn,
// by a stop for instance, is relieved: a new goroutine takes its place and is the deputy
// from then on, and the old one ends with its turn.
type deputy struct {
	state   atomic.Uint64
	loop    *Loop
	resume  func() (struct{}, bool) // swaps the deputy for the caller
	suspend func(struct{}) bool     // and the caller for the deputy

	server *Proc
	errand Errand
	caller Waker

	_ [64]byte
}

// A deputy's states.
const (
	absent = iota
	taken
	vacant

	// The rest of the word counts an observed loop's errands, in a write that each makes anyway.
	oneErrand = 1 << 2
	stateMask = oneErrand - 1
)

const (
	// A Func gets deputies from this call on, so that a few calls start no goroutines.
	deputyAfter = 16

	// A swap gives no other goroutine the core, so a caller yields after this many.
	deputyRun = 256

	maxDeputies = 64
)

// An Errand is a call as a deputy runs it. An answer within the turn wakes nobody.
type Errand interface{ RunErrand(p *Proc) error }

// Deputize runs e as a turn of p, if that is an idle handler and w's goroutine can lend
// its core. It returns when the turn has ended or w has been woken.
func (w *Waiter) Deputize(p *Proc, e Errand, method *string) bool {
	r, l := w.own, p.loop
	if r == nil || !r.calls.lock.Quick() || !l.quick || w.self.loop != l {
		return false
	}
	if r.calls.count++; r.calls.count < deputyAfter || r.calls.lock.Held() {
		return false
	}
	if r.calls.count%deputyRun == 0 {
		runtime.Gosched()
	}
	r.waker.Forget()
	if w.Direct() == nil {
		return false
	}
	d := l.takeDeputy(&r.calls.deputy)
	if d == nil {
		return false
	}
	if !p.Claim() {
		d.state.Add(vacant - taken)
		return false
	}
	step := uint64(vacant - taken)
	if l.Observer() != nil {
		r.wait.lend(p, method)
		step += oneErrand
	}
	d.server, d.errand, d.caller = p, e, &r.waker
	d.suspend(struct{}{})
	d.state.Add(step)
	return true
}

// errands returns how many messages the deputies have counted.
func (l *Loop) errands() (n uint64) {
	for i := range l.deputies {
		n += l.deputies[i].state.Load() / oneErrand
	}
	return n
}

// calls is what a process with its own goroutine keeps for Deputize.
type calls struct {
	lock   gid.Lock // zero on any other runner
	count  uint32
	deputy uint32 // the one to try first
}

func (l *Loop) takeDeputy(hint *uint32) *deputy {
	for range 2 {
		d := &l.deputies[*hint]
		switch state := d.state.Load(); {
		case state&stateMask == vacant && d.state.CompareAndSwap(state, state-vacant+taken):
			return d
		case state == absent && d.state.CompareAndSwap(absent, taken):
			d.loop = l
			l.sched.Go(d.appoint)
			return nil
		}
		*hint = (*hint + 1) % uint32(len(l.deputies))
	}
	return nil
}

func (d *deputy) appoint() {
	d.resume, _ = iter.Pull(func(yield func(struct{}) bool) {
		d.suspend = yield
		d.state.Store(vacant)
		<-d.loop.sched.Closing() // no process is left to call, so this returns to the deputy
	})
	d.serve()
}

func (d *deputy) serve() {
	r, lock := d.loop.newRunner(nil, nil), gid.NewLock()
	r.id.Store(gid.ID())
	loan := &park.Loan{Relieve: func() { d.loop.sched.Go(d.serve) }}
	var caller Waker
	returned := false
	defer func() {
		if p := r.current; !returned {
			exit := p.Panicked(recover())
			r.current = nil
			p.letGo(nil, exit)
		}
		caller.Wake()
	}()
	for {
		if _, ok := d.resume(); !ok {
			caller = nil
			break
		}
		p, e := d.server, d.errand
		caller, d.server, d.errand, d.caller = d.caller, nil, nil, nil
		caller.Lend(loan)
		if r.current = p; p.runner.Load() != r {
			p.runner.Store(r)
		}
		if o := p.loop.Observer(); o != nil {
			if mode := o.labels.Load(); mode != 0 {
				r.label(mode, p, &buf.Cell{Kind: isTurn, Value: e})
			}
		}
		exit := e.RunErrand(p)
		r.current = nil
		p.letGo(nil, exit)
		if lock.Held() || !caller.Reclaim(loan) {
			break
		}
	}
	returned = true
}
