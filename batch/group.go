package batch

import (
	"cmp"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

// A group is the state that a driver shares with its submitters. Accepting a request
// and closing take the same lock, so no request falls between them. Only the driver
// changes active, and whoever removes a Ticket from a list completes it.
type group struct {
	capacity, maxActive int
	maxCost             int64
	self                atomic.Pointer[core.Proc] // nil until Init

	mu            sync.Mutex
	queue, active list.List[Ticket]
	awake         []*Ticket // those of active that the driver looks at: a blocked one costs it nothing
	admissions    uint64
	live, nActive int
	cost          int64 // of active
	closed        bool
	canceled      bool // all requests are
}

func (g *group) shared() *group { return g }

// wakeDriver makes the driver look again.
func (g *group) wakeDriver() {
	if p := g.self.Load(); p != nil {
		p.Unpark()
	}
}

// simEnter orders an operation among the others of a simulation.
func (g *group) simEnter(op string) {
	if p := g.self.Load(); p != nil {
		p.Loop().SimEnter(op, p)
	}
}

func (g *group) accept(t *Ticket) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return xtc.ErrClosed
	case t.cost > g.maxCost:
		return fmt.Errorf("%w: cost %d is over MaxCost, %d", xtc.ErrTooLarge, t.cost, g.maxCost)
	case g.live == g.capacity:
		return xtc.ErrFull
	}
	g.live++
	g.queue.Push(&t.node, t)
	g.wakeDriver()
	return nil
}

// wake has the driver look at t, if that is admitted. The lock is held.
func (g *group) wake(t *Ticket) {
	if t.admitted != 0 && !t.awake && !t.complete {
		t.awake, g.awake = true, append(g.awake, t)
	}
}

// sortAwake puts the oldest first. The lock is held.
func (g *group) sortAwake() {
	slices.SortFunc(g.awake, func(a, b *Ticket) int { return cmp.Compare(a.admitted, b.admitted) })
}

// collectFinished appends to over the admitted requests that have a result.
func (g *group) collectFinished(over []*Ticket) []*Ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.sortAwake()
	for _, t := range g.awake {
		if t.canceled || g.canceled {
			t.setResult(ErrCanceled)
		}
		if t.hasResult {
			over = append(over, t)
		}
	}
	return over
}

// gather admits what fits and begins a step, whose members it appends to ready. The
// driver is idle if only wakeDriver can give it work, and has ended if nothing can.
func (g *group) gather(ready []*Ticket, draining bool) (_ []*Ticket, idle, ended bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = g.closed || draining
	for !g.canceled && g.nActive < g.maxActive {
		t := g.queue.Front()
		if t == nil || t.cost > g.maxCost-g.cost { // a sum could overflow
			break
		}
		g.queue.Pop()
		g.active.Push(&t.node, t)
		g.nActive++
		g.cost += t.cost
		g.admissions++
		t.admitted = g.admissions
		g.wake(t)
	}
	g.awake = slices.DeleteFunc(g.awake, func(t *Ticket) bool {
		t.awake = !t.complete && (t.hasResult || t.canceled || g.canceled || !t.blocked || t.resumed)
		return !t.awake
	})
	g.sortAwake()
	for _, t := range g.awake {
		if !t.hasResult && !t.canceled && !g.canceled { // else it has ended since collectFinished
			t.blocked, t.resumed, t.stepping, t.started = false, false, true, true
			ready = append(ready, t)
		}
	}
	return ready, len(g.awake) == 0, g.closed && g.live == 0
}

// endStep follows a step that returned err.
func (g *group) endStep(err error) {
	if err != nil {
		err = inUse(err)
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, t := range g.awake {
		if t.stepping && err != nil {
			t.setResult(err)
		}
		t.stepping = false
	}
}

// abandon fails and returns the oldest admitted request, if there is one, of a
// driver that is exiting with err.
func (g *group) abandon(err error) *Ticket {
	g.mu.Lock()
	defer g.mu.Unlock()
	t := g.active.Front()
	switch {
	case t == nil:
		g.awake = nil
	case t.stepping:
		t.setResult(inUse(err))
	case t.canceled || g.canceled:
		t.setResult(ErrCanceled)
	default:
		t.setResult(err)
	}
	return t
}

// freeSlot completes an admitted request.
func (g *group) freeSlot(t *Ticket) {
	g.mu.Lock()
	g.active.Remove(&t.node)
	g.nActive--
	g.cost -= t.cost
	t.completeAndUnlock()
}

// failQueue closes g and completes the requests that are not admitted.
func (g *group) failQueue(err error) {
	for {
		g.mu.Lock()
		g.closed = true
		t := g.queue.Pop()
		if t == nil {
			g.mu.Unlock()
			return
		}
		t.setResult(err)
		t.completeAndUnlock()
	}
}
