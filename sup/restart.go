package sup

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/restarts"
	"github.com/goxtc/goxtc/xtc"
)

// exited decides what follows from the exit of c.
func (s *supervisor) exited(c *child, reason error) error {
	if c.Restart == Temporary || c.Restart == Transient && exits.ClassOf(reason).Orderly() {
		s.markFinished(c)
		return s.autoShutdown(c)
	}
	if s.now()-c.since >= s.Within {
		c.backoff = 0
	}
	return s.restart(c, reason)
}

// autoShutdown returns the tree's exit reason, if it ends now that c has finished.
func (s *supervisor) autoShutdown(c *child) error {
	if c.Significant && (s.AutoShutdown == AnySignificant || s.significant == 0) {
		return fmt.Errorf("%w: the significant child %q has finished", xtc.ErrShutdown, c.ID)
	}
	return nil
}

// A finishedInInit is autoShutdown as a core.Turn, which lets the starts under way end first.
type finishedInInit struct {
	s *supervisor
	c *child
}

func (f finishedInInit) Run(*core.Proc) error { return f.s.autoShutdown(f.c) }
func (finishedInInit) Drop(*core.Proc)        {}

// restart applies the strategy to c, which is down.
func (s *supervisor) restart(c *child, reason error) error {
	if s.loop.Closed() { // nothing can start, and the tree's own stop is on its way
		s.markFinished(c)
		return nil
	}
	if !s.allowRestart() {
		// The child's reason is only quoted, lest it pass for the tree's.
		return fmt.Errorf("%w: child %q, after %d restarts: %v", ErrRestartLimit, c.ID, c.restarts, reason) //nolint:errorlint // see above
	}
	delay := s.delay(c)
	s.p.Log().Info("restarting child", "id", c.ID, "restart", c.restarts+1, "after", reason, "backoff", delay)
	if c.pendingRestart != nil { // its start has failed, and what shows that names it already
		reason = cmp.Or(errors.Unwrap(reason), reason)
	}
	r := &pendingRestart{s: s, group: s.group(c)}
	if err := s.stop(r.group); err != nil {
		return err
	}
	for _, member := range r.group {
		switch member.pendingRestart = r; {
		case member.Restart == Temporary:
			s.markFinished(member)
		case member == c:
			s.showPending(c, reason, delay)
		default:
			s.showPending(member, fmt.Errorf("its sibling %q failed", c.ID), delay)
		}
	}
	if delay == 0 {
		return r.Run(s.self())
	}
	s.self().AfterTurn(delay, r)
	return nil
}

// showPending lets an operator see c, which has no process until its restart.
func (s *supervisor) showPending(c *child, reason error, delay time.Duration) {
	restarts.Put(restarts.Child{
		Role: core.Role{Supervisor: s.self(), ID: c.ID, Restarts: c.restarts},
		Name: c.Name, Last: c.last, Reason: reason, NextTry: time.Now().Add(delay),
	})
}

// clearPending says that c waits for no restart.
func (s *supervisor) clearPending(c *child) {
	if c.pendingRestart != nil {
		c.pendingRestart = nil
		restarts.Remove(s.self(), c.ID)
	}
}

// group returns the children that are restarted with c, in order. As in OTP, that
// includes those which had finished or been stopped.
func (s *supervisor) group(c *child) []*child {
	switch s.Strategy {
	case OneForAll:
		return slices.Collect(s.children.All)
	case RestForOne:
		return slices.Collect(c.node.Onward)
	}
	return []*child{c}
}

// allowRestart counts a restart, unless it is one too many.
func (s *supervisor) allowRestart() bool {
	now := s.now()
	for len(s.recent) > 0 && now-s.recent[0] > s.Within {
		s.recent = s.recent[1:]
	}
	s.recent = append(s.recent, now)
	return len(s.recent) <= s.MaxRestarts
}

// delay returns how long c's next restart waits.
func (s *supervisor) delay(c *child) time.Duration {
	if s.MinBackoff == 0 {
		return 0
	}
	c.backoff = backoff.Next(c.backoff, s.MinBackoff, s.MaxBackoff)
	// At the ceiling the jitter goes downwards, so that children still spread out.
	high := c.backoff + min(c.backoff/4, s.MaxBackoff-c.backoff)
	low := max(s.MinBackoff, high-high/5)
	return low + time.Duration(s.loop.Rand()%uint64(high-low+1))
}

// A pendingRestart is the second half of a restart, as a core.Turn. It starts those of its
// group that no other restart or StopChild has claimed meanwhile.
type pendingRestart struct {
	s     *supervisor
	group []*child
	err   error // why the first of the group has just failed to start
}

func (r *pendingRestart) Run(p *core.Proc) error {
	s := r.s
	if r.err != nil && r.group[0].pendingRestart == r {
		return s.restart(r.group[0], r.err)
	}
	for i, c := range r.group {
		if c.pendingRestart != r {
			continue
		}
		c.restarts++
		s.self().Restarting(c.ID, c.restarts)
		err := s.start(s.p, c)
		if err == nil {
			continue
		}
		if stuck := s.pendingKills.awaitAll(); stuck != nil || p.Stopped() {
			return stuck
		}
		if s.loop.Closed() {
			s.markFinished(c)
			continue
		}
		// The next try queues behind the tree's other mail.
		r.group, r.err = r.group[i:], err
		p.AfterTurn(0, r)
		break
	}
	return nil
}

func (*pendingRestart) Drop(*core.Proc) {}
