package core

import "sync/atomic"

// An Edge says that a process is blocked until another acts.
type Edge struct {
	To *Proc

	// State is the owner's to use. The wait is over once it has the Resolved bit.
	State atomic.Uint32
}

// Resolved is the bit of Edge.State that ends the wait.
const Resolved = 1 << 31

// Depend records e until Close, and reports whether it did. Nobody can be
// waiting for a process without extras, so it cannot lie on a cycle.
func (w *Waiter) Depend(e *Edge) bool {
	w.on = e.To
	if w.own == nil {
		return false
	}
	x := w.self.extras.Load()
	if x != nil {
		x.edge.Store(e)
	}
	w.depends = x != nil
	return w.depends
}

func (w *Waiter) undepend() {
	w.self.extras.Load().edge.Store(nil)
	w.depends = false
}

// Deadlocked reports whether the edge that w has just recorded closes a cycle,
// and if so removes it. Each party records before it looks, so the last one
// sees the whole cycle.
func (w *Waiter) Deadlocked() bool {
	p := w.self
	if !p.onCycle(nil) {
		return false
	}
	p.loop.cycles.Lock()
	defer p.loop.cycles.Unlock()
	// The edges were read one by one. If all still stand, they stood together.
	var edges []*Edge
	if !p.onCycle(&edges) {
		return false
	}
	from := p
	for _, e := range edges {
		if from.liveEdge() != e {
			return false
		}
		from = e.To
	}
	w.undepend()
	return true
}

// onCycle follows the edges from p. Brent's method stops it in a cycle of others.
func (p *Proc) onCycle(path *[]*Edge) bool {
	mark := p
	for q, steps := p, 1; ; steps++ {
		e := q.liveEdge()
		if e == nil {
			return false
		}
		if path != nil {
			*path = append(*path, e)
		}
		if q = e.To; q == p || q == mark {
			return q == p
		}
		if steps&(steps-1) == 0 {
			mark = q
		}
	}
}

func (p *Proc) liveEdge() *Edge {
	if x := p.extras.Load(); x != nil {
		if e := x.edge.Load(); e != nil && e.State.Load()&Resolved == 0 {
			return e
		}
	}
	return nil
}
