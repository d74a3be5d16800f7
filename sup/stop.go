package sup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/text"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// terminate stops the children on every path by which the tree exits.
func (s *supervisor) terminate(reason error) {
	all := slices.Collect(s.children.All)
	restarting := s.heldAbove.takes(s.self())
	for _, c := range all {
		if !restarting || c.dynamic {
			s.releaseNames(c)
		}
		s.clearPending(c)
	}
	err := s.stop(all)
	// Only now, so that a child that waits for a sibling's name is seen to wait for this tree.
	for _, c := range all {
		s.passNames(c, s.heldAbove)
	}
	if err == nil {
		return
	}
	if !errors.Is(reason, ErrStuck) {
		s.p.Log().Error("child is stuck", "reason", err)
	}
	if s.parentKills != nil {
		s.parentKills.add(s.pendingKills.take()...)
	}
}

// stop stops children, last first, and returns once they have exited or are stuck.
// Neighbours that have no order stop side by side.
func (s *supervisor) stop(children []*child) error {
	untilKilled := context.WithoutCancel(s.p)
	for end := len(children); end > 0; {
		killed := core.Err(untilKilled) != nil
		from := end - 1
		for from > 0 && (killed || s.unordered(children[from]) && s.unordered(children[from-1])) {
			from--
		}
		// First the starts that are under way, then whatever runs.
		s.stopTogether(untilKilled, children[from:end], func(c *child) proc.PID { return c.asyncStart.process() })
		s.stopTogether(untilKilled, children[from:end], func(c *child) proc.PID {
			pid := c.pid
			if f := c.asyncStart; f != nil && procOf(f.by).Gone() {
				pid = f.pid
			}
			s.unwatch(c)
			c.pid, c.asyncStart = proc.PID{}, nil
			return pid
		})
		end = from
	}
	return s.pendingKills.awaitAll()
}

func (s *supervisor) unordered(c *child) bool { return c.onDemand || c.dynamic && s.ConcurrentStop }

// stopTogether ends the process that pick gives for each child, if any, all at once.
func (s *supervisor) stopTogether(ctx context.Context, children []*child, pick func(*child) proc.PID) {
	type target struct {
		id       string
		p        *core.Proc
		deadline core.Deadline
	}
	var targets []target
	for _, c := range slices.Backward(children) {
		if p := procOf(pick(c)); !p.Gone() {
			targets = append(targets, target{c.ID, p, p.Loop().Deadline(c.shutdown(p))})
		}
	}
	if targets == nil {
		return
	}
	if core.Err(ctx) == nil { // else the tree has been killed, and so are they
		for _, t := range targets {
			t.p.Stop(xtc.ErrShutdown)
		}
	}
	slices.SortStableFunc(targets, func(a, b target) int { return cmp.Compare(a.deadline.When, b.deadline.When) })
	for _, t := range targets {
		if t.p.WaitUntil(ctx, t.deadline) != nil {
			s.pendingKills.kill(t.id, t.p)
		}
	}
	core.Block(ctx)
	s.pendingKills.await()
}

// pendingKills are processes that have been killed and have yet to exit. A tree that
// exits leaves its own to its supervisor, so that no tree above starts a second copy.
type pendingKills struct {
	mu   sync.Mutex
	list []pendingKill
}

type pendingKill struct {
	id       string
	p        *core.Proc
	deadline core.Deadline
}

// kill kills p, which may be nil or have exited.
func (s *pendingKills) kill(id string, p *core.Proc) {
	if !p.Gone() {
		p.Kill()
		s.add(pendingKill{id, p, p.Loop().Deadline(killGrace)})
	}
}

func (s *pendingKills) add(more ...pendingKill) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.list = append(s.list, more...)
}

func (s *pendingKills) take() []pendingKill {
	s.mu.Lock()
	defer s.mu.Unlock()
	list := s.list
	s.list = nil
	return list
}

// await waits for each until its deadline, even if the tree has been killed, and
// returns those that are left. One that exits may leave others.
func (s *pendingKills) await() (stuck []pendingKill) {
	for list := s.take(); len(list) > 0; list = s.take() {
		for _, x := range list {
			if x.p.WaitUntil(context.Background(), x.deadline) != nil {
				stuck = append(stuck, x)
			}
		}
	}
	s.add(stuck...)
	return stuck
}

// awaitAll is await with an error that names those that are left.
func (s *pendingKills) awaitAll() error {
	stuck := s.await()
	if stuck == nil {
		return nil
	}
	names := text.List(stuck, ", ", func(x pendingKill) string { return fmt.Sprintf("%q %v", x.id, x.p.PID()) })
	return fmt.Errorf("%w: %s", ErrStuck, names)
}
