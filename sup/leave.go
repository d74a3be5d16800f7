package sup

import (
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A leaving is a StopChild that runs beside the tree. The child's Down ends it. It is also the
// core.Turn that comes if the child is late: first to kill that, and then to find it stuck.
type leaving struct {
	s       *supervisor
	c       *child
	callers []svr.Reply[proc.PID]
	timer   *core.Timer
	killed  bool
}

// beginLeaving stops c, which is running, and answers once that has exited.
func (s *supervisor) beginLeaving(c *child, reply svr.Reply[proc.PID]) {
	if c.leaving == nil {
		c.Restart, c.Significant = Temporary, false // so that nothing follows from its exit
		s.release(c)
		s.count(c, false)
		c.leaving = &leaving{s: s, c: c}
		c.leaving.timer = s.self().AfterTurn(c.Shutdown, c.leaving)
		c.pid.Stop(xtc.ErrShutdown)
	}
	c.leaving.callers = append(c.leaving.callers, reply)
}

func (l *leaving) Run(p *core.Proc) error {
	if !l.killed {
		l.c.pid.Kill()
		l.killed, l.timer = true, p.AfterTurn(killGrace, l)
		return nil
	}
	l.s.strays.add(stray{l.c.ID, procOf(l.c.pid), p.Loop().Deadline(0)})
	stuck := l.s.strays.settle()
	if stuck != nil {
		l.s.unwatch(l.c)
		l.c.pid = proc.PID{} // the tree's exit must not wait for it again
		l.finish(stuck)
	}
	return stuck
}

func (*leaving) Drop(*core.Proc) {}

// finish answers the callers. L may be nil.
func (l *leaving) finish(err error) {
	if l == nil {
		return
	}
	l.timer.Stop()
	for _, reply := range l.callers {
		_ = reply.Send(proc.PID{}, err) // its caller may have left
	}
	l.callers = nil
}
