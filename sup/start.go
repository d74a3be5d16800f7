package sup

import (
	"context"
	"fmt"
	"runtime/debug"
	"slices"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
)

// start starts c, for the first time or again. The ctx comes from the tree.
func (s *supervisor) start(ctx context.Context, c *child) error {
	c.since = s.now()
	err := core.Err(ctx)
	if err == nil {
		err = s.reserveName(c)
	}
	if err == nil {
		if c.held == nil && c.Restart != Temporary {
			c.held = &heldNames{keeper: s.self(), above: s.heldAbove}
		}
		c.held.starting()
		var ref proc.MonitorRef
		if c.pid, ref, err = s.launcher(ctx, c).run(); err == nil {
			c.held.started(procOf(c.pid))
			s.clearPending(c)
			s.watch(c, ref)
			s.countSignificant(c, true)
			c.dropSpec()
			return nil
		}
	}
	if exits.Reason(exits.Original(err)) == nil { // its Init has finished its work
		if s.markFinished(c); c.Significant {
			s.self().AfterTurn(0, finishedInInit{s, c})
		}
		return nil
	}
	return startError(c.ID, err)
}

func startError(id string, err error) error {
	return fmt.Errorf("sup: start of %q: %w", id, exits.Foreign(err))
}

// A launcher is one start of a child. It is the context that the child's Spec gets,
// through which a nested tree finds its supervisor.
type launcher struct {
	context.Context
	spec         Child
	role         *core.Role
	reservedBy   *core.Proc
	pendingKills *pendingKills
	held         *heldNames
	monitors     []*core.Monitor // one for each process that the Spec has tried to start
}

func (s *supervisor) launcher(ctx context.Context, c *child) *launcher {
	l := &launcher{Context: ctx, spec: c.Child, pendingKills: &s.pendingKills, held: c.held}
	l.role = &core.Role{Supervisor: s.self(), ID: c.ID, Restarts: c.restarts}
	if c.reserved {
		l.reservedBy = s.self()
	}
	return l
}

type launcherKey struct{}

func (l *launcher) Value(key any) any {
	if key == (launcherKey{}) {
		return l
	}
	return l.Context.Value(key)
}

// UnparksOnEnd is core.Unparking's: the context is a process or a call to one.
func (*launcher) UnparksOnEnd() bool { return true }

// run starts the child, monitored by the process that l comes from.
func (l *launcher) run() (proc.PID, proc.MonitorRef, error) {
	pid, ref, err := proc.From(l).StartMonitor(l)
	if err == nil {
		return pid, ref, nil
	}
	for _, m := range l.monitors {
		l.pendingKills.kill(l.spec.ID, m.Target())
	}
	return proc.PID{}, ref, err
}

// Start is proc.Spec's. It keeps the faults of a user's Spec from the tree.
func (l *launcher) Start(_ context.Context, opts ...proc.Option) (pid proc.PID, err error) {
	defer func() {
		if v := recover(); v != nil {
			err = &proc.PanicError{Value: v, Stack: debug.Stack()}
		}
	}()
	pid, err = l.spec.Spec.Start(l, append(slices.Concat(l.spec.Options, opts), l.configure)...)
	switch {
	case err != nil:
	case procOf(pid).IsProxy(): // after a broken link, a restart would make a second copy
		err = errs.Invalidf("the Spec returned %v, which is on another node", pid)
	case pid == proc.PID{} || l.spec.Name != "" && l.monitors == nil:
		l.pendingKills.kill(l.spec.ID, procOf(pid))
		err = errs.Invalidf("the Spec must pass its options on and return the PID")
	}
	return pid, err
}

func (l *launcher) configure(o *core.Options) {
	o.Loop, o.Link, o.Supervised = l.role.Supervisor.Loop(), false, true
	o.ReservedBy, o.Role, o.KillWait = l.reservedBy, l.role, killGrace
	if l.spec.Name != "" {
		o.Name = l.spec.Name
	}
	l.monitors = append(l.monitors, o.Monitor)
}
