// Package ctxwatch tells many watchers that their contexts may have ended, without the
// goroutine for each that context.AfterFunc would start.
package ctxwatch

import (
	"context"
	"sync"

	"github.com/goxtc/goxtc/internal/list"
)

// A Watcher looks at its context when asked, and calls Remove if that has ended. Check
// must not block.
type Watcher interface{ Check() }

// A Watch is a Watcher's place in a Set.
type Watch struct {
	node    list.Node[Watch]
	group   *group
	watcher Watcher
}

// A Set is watchers, in groups by their contexts' Done channels. The zero Set is empty.
type Set struct {
	mu     sync.Mutex
	byDone map[<-chan struct{}]*group
	groups list.List[group] // the same, in an order that a simulation can repeat
}

type group struct {
	node    list.Node[group]
	ctx     context.Context
	done    <-chan struct{}
	fork    func(func()) func()
	unhook  func() bool // nil unless an AfterFunc is set
	watches list.List[Watch]
}

// Add has watcher checked when done, the channel of ctx, is closed. With a nil channel
// only CheckAll does so. SimGo wraps what another goroutine is to run.
func (s *Set) Add(w *Watch, watcher Watcher, ctx context.Context, done <-chan struct{}, fork func(func()) func()) { //nolint:revive // ctx is what is watched
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.byDone[done]
	if g == nil {
		if s.byDone == nil {
			s.byDone = map[<-chan struct{}]*group{}
		}
		g = &group{ctx: ctx, done: done, fork: fork}
		s.byDone[done] = g
		s.groups.Push(&g.node, g)
	}
	w.group, w.watcher = g, watcher
	g.watches.Push(&w.node, w)
	s.hook(g)
}

func (s *Set) hook(g *group) {
	if g.unhook == nil && g.done != nil {
		g.unhook = context.AfterFunc(g.ctx, g.fork(func() { s.check(g) }))
	}
}

func (g *group) suspend() {
	if g.unhook != nil {
		g.unhook()
		g.unhook = nil
	}
}

// Remove undoes Add, if that has been called.
func (s *Set) Remove(w *Watch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := w.group
	if g == nil {
		return
	}
	g.watches.Remove(&w.node)
	if w.group = nil; g.watches.Front() != nil {
		return
	}
	g.suspend()
	s.groups.Remove(&g.node)
	if delete(s.byDone, g.done); len(s.byDone) == 0 && g.done != nil {
		s.byDone = nil // a map never shrinks
	}
}

func (s *Set) check(g *group) {
	var watchers []Watcher
	s.mu.Lock()
	g.unhook = nil // a watcher that is added from now on needs another
	for w := range g.watches.All {
		watchers = append(watchers, w.watcher)
	}
	s.mu.Unlock()
	for _, w := range watchers {
		w.Check()
	}
}

// Suspend comes before the end of a context that many in s may derive from. CheckAll must
// follow that.
func (s *Set) Suspend() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for g := range s.groups.All {
		g.suspend()
	}
}

// CheckAll checks every watcher, and watches again for those that stay.
func (s *Set) CheckAll() {
	var watchers []Watcher
	s.mu.Lock()
	for g := range s.groups.All {
		for w := range g.watches.All {
			watchers = append(watchers, w.watcher)
		}
	}
	s.mu.Unlock()
	for _, w := range watchers {
		w.Check()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for g := range s.groups.All {
		s.hook(g)
	}
}
