package sup

import (
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// An asyncStop is a StopChild that runs beside the tree. The child's Down ends it. It is also the
// core.Turn that comes if the child is late: first to kill that, and then to find it stuck.
type asyncStop struct {
	s       *supervisor
	c       *child
	callers []svr.Reply[proc.PID]
	timer   *core.Timer
	killed  bool
}

// stopAsync stops c, which is running, and answers once that has exited.
func (s *supervisor) stopAsync(c *child, reply svr.Reply[proc.PID]) {
	if c.asyncStop == nil {
		c.Restart, c.Significant = Temporary, false // so that nothing follows from its exit
		s.releaseNames(c)
		s.countSignificant(c, false)
		c.asyncStop = &asyncStop{s: s, c: c}
		c.asyncStop.timer = s.self().AfterTurn(c.shutdown(procOf(c.pid)), c.asyncStop)
		c.pid.Stop(xtc.ErrShutdown)
	}
	c.asyncStop.callers = append(c.asyncStop.callers, reply)
	call.Reply[proc.PID](reply).Call().DeferTo(procOf(c.pid))
}

func (l *asyncStop) Run(p *core.Proc) error {
	if !l.killed {
		l.c.pid.Kill()
		l.killed, l.timer = true, p.AfterTurn(killGrace, l)
		return nil
	}
	l.s.pendingKills.add(pendingKill{l.c.ID, procOf(l.c.pid), p.Loop().Deadline(0)})
	stuck := l.s.pendingKills.awaitAll()
	if stuck != nil {
		l.s.unwatch(l.c)
		l.c.pid = proc.PID{} // the tree's exit must not wait for it again
		l.finish(stuck)
	}
	return stuck
}

func (*asyncStop) Drop(*core.Proc) {}

// finish answers the callers. L may be nil.
func (l *asyncStop) finish(err error) {
	if l == nil {
		return
	}
	l.timer.Stop()
	for _, reply := range l.callers {
		_ = reply.Send(proc.PID{}, err) // its caller may have left
	}
	l.callers = nil
}
