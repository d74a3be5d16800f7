package sup

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A new process may exit before all who waited for it have used it. These bound how
// often one Resolve then asks again, in case each does.
const (
	maxStarts  = 100
	maxCrashes = 5
)

// OnDemand resolves to the running holder of name, starting it as a Temporary child
// of tree if there is none. Racing callers share one start, and its error; different
// names start side by side. A start goes on if its callers leave.
//
// If the holder is exiting, as a server with [svr.Def.Idle] does, the next one starts
// after its cleanup, and a call or cast that it had not started goes there.
func OnDemand(tree proc.Addr, name string, s proc.Spec) proc.Addr { return &onDemand{tree, name, s} }

// onDemand is a call.Address too. One is often made for each request, so it checks its Spec
// only when it has to start that.
type onDemand struct {
	tree proc.Addr
	name string
	spec proc.Spec
}

func (d *onDemand) String() string { return d.name }
func (d *onDemand) Key() call.Key  { return call.Key{Name: d.name} }

func (d *onDemand) Loop() *core.Loop {
	switch tree := d.tree.(type) {
	case proc.PID:
		if p := procOf(tree); p != nil && p.RemoteState() == nil {
			return p.Loop()
		}
	case call.Address:
		if tree.Key().Scope == nil {
			return tree.Loop()
		}
	}
	return nil
}

func (d *onDemand) Current() *core.Proc {
	if l := d.Loop(); l != nil && d.spec != nil {
		if p := l.Whereis(d.name); p.Serving() {
			return p
		}
	}
	return nil
}

func (d *onDemand) Resolve(ctx context.Context) (proc.PID, error) {
	p, err := d.Find(ctx)
	return proc.PID(p.PID()), err
}

func (d *onDemand) child() (Child, error) {
	c, err := Child{Name: d.name, Spec: d.spec, Restart: Temporary}.checked(1)
	switch {
	case err != nil:
		err = errs.Invalidf("sup.OnDemand: %w", err)
	case d.name == "":
		err = errs.Invalidf("sup.OnDemand: Name is empty")
	case d.tree == nil:
		err = errs.Invalidf("sup.OnDemand: the tree is nil")
	}
	return c, err
}

func (d *onDemand) Find(ctx context.Context) (*core.Proc, error) {
	if p := d.Current(); p != nil {
		return p, nil
	}
	child, err := d.child()
	if err != nil {
		return nil, err
	}
	for starts, crashes := 0, 0; starts < maxStarts; {
		if p, err := d.holder(ctx); p != nil || err != nil {
			return p, err
		}
		l, err := demandMethod.Call(ctx, local{d.tree}, child)
		if err != nil || l.holder != (proc.PID{}) {
			return procOf(l.holder), err
		}
		if procOf(l.after).Running() {
			return nil, fmt.Errorf("%w: the start on demand waits for the caller", svr.ErrDeadlock)
		}
		if err := l.after.Wait(ctx); err != nil {
			return nil, err
		}
		if l.asyncStart != nil {
			if pid, err := l.asyncStart.outcome(); pid != (proc.PID{}) || err != nil {
				return procOf(pid), err
			}
			starts++
			if p := procOf(l.asyncStart.pid); !exits.ClassOf(p.ExitReason()).Orderly() {
				if crashes++; crashes == maxCrashes {
					return nil, p.Exited()
				}
			}
		}
	}
	return nil, fmt.Errorf("%w: %q keeps exiting as soon as it has started", xtc.ErrNoProc, d.name)
}

// holder returns the name's holder if that is ready, without calling the tree.
func (d *onDemand) holder(ctx context.Context) (*core.Proc, error) {
	tree, err := local{d.tree}.Resolve(ctx)
	if err != nil || tree == (proc.PID{}) {
		return nil, err
	}
	p, err := procOf(tree).Loop().Resolve(ctx, d.name)
	switch {
	case p.Serving():
		return p, nil
	case errors.Is(err, xtc.ErrNoProc):
		return nil, nil
	}
	return nil, err
}

// A demandReply is the tree's answer to a demand. Callers do their own waiting, which keeps
// the tree free and lets a cycle of starts be seen.
type demandReply struct {
	holder     proc.PID    // the process to use, or else
	after      proc.PID    // one whose exit to await before asking again,
	asyncStart *asyncStart // which may be running this
}

// An asyncStart is a start that runs in a process of its own. The rest may be read once
// that has exited.
type asyncStart struct {
	by      proc.PID
	id      string
	pid     proc.PID
	err     error
	decided bool // the start was not cut short
}

func (f *asyncStart) process() proc.PID {
	if f == nil {
		return proc.PID{}
	}
	return f.by
}

// outcome returns neither a PID nor an error if it is worth asking again.
func (f *asyncStart) outcome() (none proc.PID, err error) {
	switch {
	case !f.decided:
		return none, nil
	case f.err != nil && exits.Reason(exits.Original(f.err)) == nil: // its Init has finished its work
		return none, startError(f.id, xtc.ErrNoProc)
	case f.err != nil:
		return none, startError(f.id, f.err)
	case procOf(f.pid).Serving():
		return f.pid, nil
	}
	return none, nil
}

func (s *supervisor) demand(_ context.Context, spec Child) (demandReply, error) {
	c, holder := s.byID.m[spec.ID], s.loop.Whereis(spec.Name)
	switch {
	case c != nil && c.asyncStart != nil:
		return demandReply{after: c.asyncStart.by, asyncStart: c.asyncStart}, nil
	case holder.Accepting() && !holder.Stopped():
		return demandReply{holder: proc.PID(holder.PID())}, nil
	case holder != nil:
		return demandReply{after: proc.PID(holder.PID())}, nil
	case c == nil:
		return s.startAsync(spec)
	case c.pid != proc.PID{} && !procOf(c.pid).Serving():
		return demandReply{after: c.pid}, nil
	}
	return demandReply{}, errTaken(c)
}

func (s *supervisor) startAsync(spec Child) (demandReply, error) {
	c, f := s.add(spec), &asyncStart{id: spec.ID}
	c.dynamic, c.onDemand = true, true
	l := s.launcher(s.p, c)
	c.dropSpec()
	by, ref, err := s.p.StartMonitor(proc.Func(func(p *proc.Proc) error {
		l.Context = p
		f.pid, _, f.err = l.run()
		lost := errors.Is(f.err, xtc.ErrNameTaken) && s.loop.Whereis(f.id) != nil // to another tree
		f.decided = p.Err() == nil && !lost
		return nil
	}), func(o *core.Options) { o.Supervised = true })
	if err != nil {
		s.markFinished(c)
		return demandReply{}, startError(c.ID, err)
	}
	f.by, c.asyncStart = by, f
	s.watch(c, ref)
	return demandReply{after: by, asyncStart: f}, nil
}

// finishStart takes over the child from an asyncStart that has ended.
func (s *supervisor) finishStart(c *child) {
	if c.pid, c.asyncStart = c.asyncStart.pid, nil; c.pid == (proc.PID{}) {
		s.markFinished(c)
	} else {
		s.watch(c, s.p.Monitor(c.pid))
	}
}
