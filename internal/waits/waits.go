// Package waits finds goroutines that wait for each other in a cycle.
//
// A goroutine that blocks until another acts records a [Wait] with its loop's [Monitor].
// Most are over within microseconds, and nothing looks at them. One that lasts a few
// milliseconds becomes a long wait, and the monitor follows its chain of [Dependency]
// values. The wait that closes a cycle is the last to become long, so its chain shows the
// whole cycle, and one wait on it is failed.
//
// A chain that leaves the node goes on as a [Probe]. Each node that the probe visits
// follows the chain to the next link. The probe names the newest wait that it has left a
// node by, and that wait is failed if the probe comes to it again.
package waits

import (
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/park"
)

// A wait becomes long after one to two ticks.
const tick = 2 * time.Millisecond

// A Dependency is something that a wait needs, such as a reply or a process's next turn.
type Dependency interface {
	// Next returns what holds it up now, or nil if nothing does. The Graph is locked, and
	// its lock comes before all others.
	Next(g *Graph) Dependency
}

// A Remote is a Dependency whose chain goes on at another node.
type Remote interface {
	Dependency
	SendProbe(Probe)
}

// A Yielder is a Dependency that can sometimes end its wait with no error.
type Yielder interface{ Yield() bool }

// A Priority says which wait of a cycle is failed: the newest of those with the highest.
type Priority uint8

// The priorities.
const (
	Never Priority = iota
	LastResort
	First
)

// A Wait is one goroutine's wait for a Dependency.
type Wait struct {
	On       Dependency
	What     string
	Priority Priority
	Waker    *park.Parker

	goroutine int64
	failed    atomic.Bool

	// Guarded by the monitor's lock, while the wait is not long.
	node  list.Node[Wait]
	ticks uint64

	// Guarded by the Graph's lock.
	serial uint64
	walk   uint64 // the latest to pass it
	rank   Rank
	since  time.Time
}

// Failed reports whether w was chosen to end a cycle.
func (w *Wait) Failed() bool { return w.failed.Load() }

// Since returns when w became long. The Graph is locked.
func (w *Wait) Since() time.Time { return w.since }

// Next is Dependency's.
func (w *Wait) Next(*Graph) Dependency {
	if w.Failed() {
		return nil
	}
	return w.On
}

func (w *Wait) fail() {
	w.failed.Store(true)
	w.Waker.Wake()
}

// A Graph is the long waits, by goroutine.
type Graph struct {
	mu            sync.Mutex
	waits         map[int64]*Wait
	serial, walks uint64
}

// A call under context.Background names no loop, and a cycle may span several, so there
// is one Graph for the program.
var graph Graph

// Of returns the long wait of a goroutine, or nil. The goroutine stays in that wait for
// as long as g is locked.
func (g *Graph) Of(goroutine int64) *Wait { return g.waits[goroutine] }

// Inspect calls f with the Graph locked.
func Inspect(f func(*Graph)) {
	graph.mu.Lock()
	defer graph.mu.Unlock()
	f(&graph)
}

// A Helper is a goroutine of the library that works for others, as a Dependency. Its own
// wait is failed only as a last resort, since it has no caller to tell.
type Helper int64

// Next is Dependency's.
func (h Helper) Next(g *Graph) Dependency {
	w := g.Of(int64(h))
	if w == nil {
		return nil
	}
	w.Priority = min(w.Priority, LastResort)
	return w
}

// A Monitor watches the waits of one loop. It runs only while some are not yet long.
type Monitor struct {
	// SimGo and Rand, which are set before its first use, let a simulation control it.
	SimGo func(func()) func()
	Rand  func() uint64

	// OnLong, if it is set before then, is called when waits become long. The Graph is locked.
	OnLong func()

	mu     sync.Mutex
	recent list.List[Wait] // oldest first
	ticks  uint64
	timer  *time.Timer // nil unless it is set
}

// Begin records w, the wait of the given goroutine.
func (m *Monitor) Begin(w *Wait, goroutine int64) {
	w.goroutine = goroutine
	m.mu.Lock()
	defer m.mu.Unlock()
	w.ticks = m.ticks
	m.recent.Push(&w.node, w)
	m.arm()
}

func (m *Monitor) arm() {
	if m.timer == nil {
		m.timer = time.AfterFunc(tick, m.SimGo(m.check))
	}
}

// End undoes Begin. The caller holds no lock.
func (m *Monitor) End(w *Wait) {
	m.mu.Lock()
	recent := m.recent.Remove(&w.node)
	m.mu.Unlock()
	if recent {
		return
	}
	graph.mu.Lock()
	defer graph.mu.Unlock()
	if delete(graph.waits, w.goroutine); len(graph.waits) == 0 {
		graph.waits = nil // a map never shrinks
	}
	w.failed.Store(false)
}

// Close stops the timer, if no wait needs it.
func (m *Monitor) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil && m.recent.Front() == nil && m.timer.Stop() {
		m.timer = nil
	}
}

// check makes the waits that have lasted a whole tick long, and follows each.
func (m *Monitor) check() {
	g := &graph
	g.mu.Lock()
	defer g.mu.Unlock()
	var long []*Wait
	m.mu.Lock()
	for w := m.recent.Front(); w != nil && w.ticks < m.ticks; w = m.recent.Front() {
		m.recent.Remove(&w.node)
		long = append(long, w)
	}
	m.ticks++
	if m.timer = nil; m.recent.Front() != nil {
		m.arm()
	}
	m.mu.Unlock()

	for _, w := range long {
		if g.waits == nil {
			g.waits = map[int64]*Wait{}
		}
		g.serial++
		w.since = time.Now()
		g.waits[w.goroutine], w.serial, w.rank = w, g.serial, Rank{uint64(w.since.UnixMicro()), m.Rand() >> 1}
	}
	if long != nil && m.OnLong != nil {
		m.OnLong()
	}
	round := g.walks + 1
	for _, w := range long {
		g.follow(w, round, Probe{})
	}
}

// A Rank orders the waits of all nodes, and tells them apart.
type Rank struct{ Time, Random uint64 }

func (r Rank) compare(s Rank) int {
	return cmp.Or(cmp.Compare(r.Time, s.Time), cmp.Compare(r.Random, s.Random))
}

// A Probe follows a chain across nodes.
type Probe struct {
	Newest Rank
	Hops   uint8
}

// maxHops ends a probe that has joined a cycle of older waits, which have their own.
const maxHops = 255

// Follow takes a probe that has come from another node along the chain from d.
func Follow(d Dependency, p Probe) {
	Inspect(func(g *Graph) { g.follow(d, g.walks+1, p) })
}

// follow walks the chain from d. It stops at a wait that another walk of the same round
// has passed, which keeps a round linear.
func (g *Graph) follow(d Dependency, round uint64, p Probe) {
	g.walks++
	var path []*Wait
	for ; d != nil; d = d.Next(g) {
		switch d := d.(type) {
		case *Wait:
			if d.walk == g.walks {
				breakCycle(path, d)
			}
			if d.walk >= round {
				return
			}
			d.walk, path = g.walks, append(path, d)
		case Remote:
			leave(d, path, p)
			return
		}
	}
}

// breakCycle ends one of the waits from first to the end of path.
func breakCycle(path []*Wait, first *Wait) {
	for path[0] != first {
		path = path[1:]
	}
	victim := first
	for _, w := range path {
		if y, ok := w.On.(Yielder); ok && y.Yield() {
			return
		}
		if cmp.Or(cmp.Compare(w.Priority, victim.Priority), cmp.Compare(w.serial, victim.serial)) > 0 {
			victim = w
		}
	}
	if victim.Priority != Never {
		victim.fail()
	}
}

// leave passes p on to r, where path ends. The path is empty at a node that only relays.
func leave(r Remote, path []*Wait, p Probe) {
	if n := len(path); n > 0 && path[n-1].Priority != Never {
		switch last := path[n-1]; last.rank.compare(p.Newest) {
		case 0:
			last.fail()
			return
		case 1:
			p.Newest = last.rank
		}
	}
	if p.Hops < maxHops {
		p.Hops++
		r.SendProbe(p)
	}
}
