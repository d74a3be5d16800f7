package core

import (
	"context"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/park"
	"github.com/goxtc/goxtc/internal/timerq"
)

// A Waker ends a Park.
type Waker = *park.Spot

// A parker is what one goroutine needs in order to wait.
type parker struct {
	waker  park.Spot
	timer  timerq.Timer
	sender mailbox.Sender
}

func (k *parker) Fire() { k.waker.Wake() }

// A sleeper is a place in a list of waiting goroutines.
type sleeper struct {
	node  list.Node[sleeper]
	waker Waker
}

func wakeAll(l *list.List[sleeper]) {
	for s := l.Pop(); s != nil; s = l.Pop() {
		s.waker.Wake()
	}
}

// Poking is a context that can promise to Poke its process when it ends, which
// spares that process's waits a Done channel.
type Poking interface{ PokesOnEnd() bool }

// A Waiter is how the library blocks. Wake-ups may be spurious:
//
//	w := NewWaiter(ctx, loop)
//	defer w.Close()
//	for !condition() {
//		if err := w.Park("what"); err != nil {
//			return err
//		}
//	}
type Waiter struct {
	ctx  context.Context
	self *Proc   // the process that ctx comes from
	own  *runner // set if this goroutine is running self, whose Stop and Kill then wake it
	loop *Loop
	k    *parker

	depends bool
	on      *Proc // whom it waits for, if anyone
}

// NewWaiter prepares the calling goroutine to wait under ctx. The loop lends a
// channel to a goroutine that has none, and may be nil.
func NewWaiter(ctx context.Context, l *Loop) Waiter { return WaiterOf(ctx, From(ctx), l) }

// WaiterOf is NewWaiter for a caller that knows From(ctx).
func WaiterOf(ctx context.Context, self *Proc, l *Loop) Waiter {
	if l == nil && self != nil {
		l = self.loop
	}
	w := Waiter{ctx: ctx, self: self, loop: l}
	if self != nil {
		if w.own = self.here(); w.own != nil {
			w.k = &w.own.parker
			return w
		}
	}
	if l != nil {
		w.k, _ = l.parkers.Get().(*parker)
	}
	if w.k == nil {
		w.k = new(parker)
		w.k.waker.Quick = l != nil && l.quick
	}
	return w
}

// Close ends the use of w. Its Waker stays harmless.
func (w *Waiter) Close() {
	if w.depends {
		w.undepend()
	}
	// A simulation must not depend on the stray wake-ups of a pooled parker.
	if w.own == nil && w.loop != nil && w.loop.driver == nil {
		w.loop.parkers.Put(w.k)
	}
}

// Waker returns what ends w's Park.
func (w *Waiter) Waker() Waker { return &w.k.waker }

// Direct returns a Waker that can be waited on in place of Park, or nil if
// the wait needs more than that. Every frame above a goroutine switch costs a
// mispredicted return, which shows in the quickest waits.
func (w *Waiter) Direct() Waker {
	if r := w.own; r != nil && r.worker == nil && w.self.loop.driver == nil && w.self.flags.Load() == 0 && w.self.isContext(w.ctx) {
		return &r.waker
	}
	return nil
}

// Park returns [Err] at once if that is not nil. Otherwise it blocks until there
// is reason to look again, and returns nil.
func (w *Waiter) Park(what string) error {
	if err := ErrOf(w.ctx, w.self); err != nil {
		return err
	}
	w.park(what)
	return nil
}

// pokes reports whether the end of w's context wakes w's own process.
func (w *Waiter) pokes() bool {
	c, ok := w.ctx.(Poking)
	// A receive may wait under the context of a call to another process.
	return ok && c.PokesOnEnd() && From(w.ctx) == w.self || w.self.isContext(w.ctx)
}

func (w *Waiter) park(what string) {
	if d := w.loop.Driver(); d != nil {
		d.Park(what, w.on)
		defer w.k.waker.Clear() // whether a second wake-up came before or after the first must not matter
		defer d.Unpark()
	}
	if r := w.own; r != nil {
		if o := w.self.loop.Observer(); o != nil {
			if r.tally.publish(o); what != forMail {
				r.wait.set(w.self, w.on, what)
				defer r.wait.set(nil, nil, "")
			}
		}
	}
	var done, kill <-chan struct{}
	if w.own == nil || !w.pokes() {
		done = w.ctx.Done()
	}
	if w.own == nil && w.self != nil {
		kill = w.self.killContext().Done()
	} else if w.own != nil && w.own.worker != nil {
		w.own.worker.Handover()
	}
	if done == nil && kill == nil {
		w.k.waker.Wait()
	} else {
		w.k.waker.Select(done, kill)
	}
}

// ParkUntil is Park with a deadline on the clock of w's loop, after which it
// returns ErrTimeout.
func (w *Waiter) ParkUntil(deadline Deadline, what string) error {
	if deadline.When == timerq.Never {
		return w.Park(what)
	}
	if err := ErrOf(w.ctx, w.self); err != nil {
		return err
	}
	timers := w.loop.timers
	if deadline.Now = timers.Now(); deadline.Now >= deadline.When {
		return errs.Timeout
	}
	timers.Set(&w.k.timer, deadline, w.k)
	w.park(what)
	timers.Cancel(&w.k.timer)
	return nil
}

// A Deadline is a time on a loop's clock.
type Deadline = timerq.Deadline

// Deadline returns the time d from now, for ParkUntil.
func (l *Loop) Deadline(d time.Duration) Deadline { return l.timers.Deadline(d) }

// Block announces a wait that does not go through a Waiter.
func Block(ctx context.Context) {
	if p := From(ctx); p != nil {
		if w := p.workerOn(p.loop); w != nil {
			w.Handover()
		}
	}
}

// Sleep waits for d, or until p is stopped.
func (p *Proc) Sleep(d time.Duration) error {
	p.enter("sleep")
	w := WaiterOf(p.Context(), p, p.loop)
	defer w.Close()
	for deadline := p.loop.Deadline(d); ; {
		if err := w.ParkUntil(deadline, "time to pass"); err != nil {
			if p.is(stopped) {
				return p.stopErr()
			}
			return nil
		}
	}
}

// Wait returns once p, which may be nil, has exited and its ties have been told.
func (p *Proc) Wait(ctx context.Context) error { return p.WaitUntil(ctx, Deadline{When: timerq.Never}) }

// WaitUntil is Wait with a deadline on the clock of p's loop.
func (p *Proc) WaitUntil(ctx context.Context, deadline Deadline) error {
	if p == nil {
		return nil
	}
	if p.enter("wait for"); p.is(gone) {
		return nil
	}
	w := NewWaiter(ctx, p.loop)
	defer w.Close()
	if p.IsProxy() {
		return p.awaitFar(&w, deadline)
	}
	if w.own != nil && w.self == p {
		return fmt.Errorf("%w: a process cannot wait for its own exit", errs.Invalid)
	}
	w.Depend(&Edge{To: p})
	s := &sleeper{waker: w.Waker()}
	p.lock().waiters.Push(&s.node, s)
	p.unlock()
	defer func() {
		p.lock().waiters.Remove(&s.node)
		p.unlock()
	}()
	for !p.is(gone) {
		if err := w.ParkUntil(deadline, "the exit"); err != nil {
			return err
		}
	}
	return nil
}
