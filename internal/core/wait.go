package core

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/park"
	"github.com/goxtc/goxtc/internal/timerq"
	"github.com/goxtc/goxtc/internal/waits"
)

// A Waker ends a Park.
type Waker = *park.Parker

// A parker is what one goroutine needs in order to wait.
type parker struct {
	waker park.Parker
	timer timerq.Timer
	wait  waits.Wait
	node  list.Node[parker] // in a WaitList
}

func (k *parker) Fire() { k.waker.Wake() }

// Unparking is a context that can promise to Unpark its process when it ends, which
// spares that process's waits a Done channel.
type Unparking interface{ UnparksOnEnd() bool }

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

	on       waits.Dependency
	priority waits.Priority
	recorded bool // with the loop's monitor
}

// NewWaiter prepares the calling goroutine to wait under ctx. The loop lends a
// channel to a goroutine that has none, and may be nil.
func NewWaiter(ctx context.Context, l *Loop) Waiter { return WaiterOf(ctx, From(ctx), l) }

// WaiterOf is NewWaiter for a caller that knows From(ctx).
func WaiterOf(ctx context.Context, self *Proc, l *Loop) Waiter {
	if l == nil && self != nil {
		l = self.loop
	}
	w := Waiter{ctx: ctx, self: self, own: self.here(), loop: l}
	if w.own != nil {
		w.k = &w.own.parker
		return w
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

// Depend says, before the first Park, what w waits for. If that turns out to be waiting for
// w's goroutine, and w is chosen by its priority, Park gives ErrDeadlock.
func (w *Waiter) Depend(on waits.Dependency, priority waits.Priority) {
	w.on, w.priority = on, priority
}

// Close ends the use of w, with no lock held. Its Waker stays harmless.
func (w *Waiter) Close() {
	if w.recorded {
		w.loop.waits.End(&w.k.wait)
		w.k.wait.On, w.recorded = nil, false
	}
	// A simulation must not depend on the stray wake-ups of a pooled parker.
	if w.k != nil && w.own == nil && w.loop != nil && w.loop.simulator == nil {
		w.loop.parkers.Put(w.k)
	}
	w.k = nil
}

// Waker returns what ends w's Park.
func (w *Waiter) Waker() Waker { return &w.k.waker }

// Err returns why w must stop waiting, or nil.
func (w *Waiter) Err() error {
	if w.recorded && w.k.wait.Failed() {
		return fmt.Errorf("%w: waiting for %s", errs.Deadlock, w.k.wait.What)
	}
	return ErrOf(w.ctx, w.self)
}

// Park returns [Waiter.Err] at once if that is not nil. Otherwise it blocks until there
// is reason to look again, and returns nil.
func (w *Waiter) Park(what string) error {
	if err := w.Err(); err != nil {
		return err
	}
	w.park(what)
	return nil
}

// ParkUntil is Park with a deadline on the clock of w's loop, after which it
// returns ErrTimeout.
func (w *Waiter) ParkUntil(deadline Deadline, what string) error {
	if deadline.When == timerq.Never {
		return w.Park(what)
	}
	if err := w.Err(); err != nil {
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

// unparks reports whether the end of w's context wakes w's own process.
func (w *Waiter) unparks() bool {
	c, ok := w.ctx.(Unparking)
	// A receive may wait under the context of a call to another process. And the caller of
	// an Inline server is this very goroutine, so it notices nothing.
	return ok && c.UnparksOnEnd() && len(w.own.callers) == 0 && From(w.ctx) == w.self || w.self.IsContext(w.ctx)
}

func (w *Waiter) park(what string) {
	if w.on != nil && !w.recorded && w.loop != nil {
		wait := &w.k.wait
		wait.On, wait.What, wait.Priority, wait.Waker, w.recorded = w.on, what, w.priority, &w.k.waker, true
		w.loop.waits.Begin(wait, gid.ID())
	}
	if w.loop != nil && w.loop.simulator != nil || w.own != nil && w.self.loop.hooked() {
		w.onPark(what)
		defer w.onUnpark(what)
	}
	var done, kill <-chan struct{}
	if w.own == nil || !w.unparks() {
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

// A WaitList is goroutines that wait for a change in what its owner's lock guards, oldest
// first. The zero WaitList is empty.
type WaitList struct{ parkers list.List[parker] }

// WakeAll makes each look at its condition again.
func (l *WaitList) WakeAll() {
	for k := range l.parkers.All {
		k.waker.Wake()
	}
}

// WakeFirst is WakeAll for waiters that go on in order.
func (l *WaitList) WakeFirst() {
	if k := l.parkers.Front(); k != nil {
		k.waker.Wake()
	}
}

// Empty reports whether nobody waits.
func (l *WaitList) Empty() bool { return l.parkers.Front() == nil }

// IsFirst reports whether w has waited longest.
func (l *WaitList) IsFirst(w *Waiter) bool { return l.parkers.Front() == w.k }

// Join puts w at the back of l until Leave, for a wait that Await does not fit.
func (w *Waiter) Join(l *WaitList)  { l.parkers.Push(&w.k.node, w.k) }
func (w *Waiter) Leave(l *WaitList) { l.parkers.Remove(&w.k.node) }

// Await waits in l until ready reports true, or fails as Park does. Mu, which guards l, is
// held on entry, on return and for each call of ready.
func (w *Waiter) Await(mu sync.Locker, l *WaitList, what string, ready func() bool) error {
	return w.AwaitUntil(mu, l, Deadline{When: timerq.Never}, what, ready)
}

// AwaitUntil is Await with a deadline, as ParkUntil has.
func (w *Waiter) AwaitUntil(mu sync.Locker, l *WaitList, deadline Deadline, what string, ready func() bool) (err error) {
	w.Join(l)
	defer w.Leave(l)
	for !ready() {
		if err != nil {
			return err
		}
		mu.Unlock()
		err = w.ParkUntil(deadline, what)
		mu.Lock()
	}
	return nil
}

// A Deadline is a time on a loop's clock.
type Deadline = timerq.Deadline

// Deadline returns the time d from now, for ParkUntil.
func (l *Loop) Deadline(d time.Duration) Deadline { return l.timers.Deadline(d) }

// Block announces a wait that does not go through a Waiter.
func Block(ctx context.Context) {
	if r := From(ctx).callingRunner(); r != nil && r.worker != nil {
		r.worker.Handover()
	}
}

// Sleep waits for d, or until p is stopped.
func (p *Proc) Sleep(d time.Duration) error {
	p.simEnter("sleep")
	w := WaiterOf(p.Context(), p, p.loop)
	defer w.Close()
	for deadline := p.loop.Deadline(d); w.ParkUntil(deadline, "time to pass") == nil; { //nolint:revive // the wait is the loop
	}
	if p.is(ctxCanceled) {
		return p.stopErr()
	}
	return nil
}

// Wait returns once p, which may be nil, has exited and its links and monitors have been told.
func (p *Proc) Wait(ctx context.Context) error {
	return p.awaitExit(ctx, Deadline{When: timerq.Never}, waits.LastResort)
}

// WaitUntil is Wait with a deadline on the clock of p's loop. If it lies on a cycle, another
// wait gives way.
func (p *Proc) WaitUntil(ctx context.Context, deadline Deadline) error {
	return p.awaitExit(ctx, deadline, waits.Never)
}

func (p *Proc) awaitExit(ctx context.Context, deadline Deadline, priority waits.Priority) error {
	p.SimStep("wait for")
	if p.Gone() {
		return nil
	}
	if p.Running() {
		return fmt.Errorf("%w: a process cannot wait for its own exit", errs.Invalid)
	}
	w := NewWaiter(ctx, p.loop)
	defer w.Close()
	w.Depend(p, priority)
	if p.IsProxy() {
		return p.RemoteState().awaitExit(&w, deadline)
	}
	x := p.lock()
	defer p.unlock()
	return w.AwaitUntil(&p.box, &x.waiters, deadline, "the exit", p.Gone)
}

// Next is waits.Dependency's: a process is held up by the long wait of its goroutine.
func (p *Proc) Next(g *waits.Graph) waits.Dependency {
	if p.is(sendsRemote) {
		return p.Remote()
	}
	if w := p.longWait(g); w != nil {
		return w
	}
	return nil
}

func (p *Proc) longWait(g *waits.Graph) *waits.Wait {
	if r := p.runner.Load(); r != nil {
		if w := g.Of(r.id.Load()); w != nil && (r.current == p || slices.Contains(r.callers, p)) {
			return w
		}
	}
	return nil
}

// Party returns p. A Dependency with this method names the process that has to act.
func (p *Proc) Party() *Proc { return p }

func partyOf(d waits.Dependency) *Proc {
	if d, ok := d.(interface{ Party() *Proc }); ok {
		return d.Party()
	}
	return nil
}
