package sup

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// ChildInfo describes a child as it is now.
type ChildInfo struct {
	_        struct{}
	ID       string
	PID      proc.PID // zero if it is not running
	Restarts int      // by the strategy, whether for its own failure or a sibling's
}

type stopRequest struct {
	id string
	by proc.PID
}

var (
	startMethod    = svr.NewMethod[Child, proc.PID]("sup.start_child")
	stopMethod     = svr.NewMethod[stopRequest, proc.PID]("sup.stop_child")
	restartMethod  = svr.NewMethod[string, proc.PID]("sup.restart_child")
	childrenMethod = svr.NewMethod[struct{}, []ChildInfo]("sup.children")
	demandMethod   = svr.NewMethod[Child, demandReply]("sup.on_demand")
)

func routes() []svr.Route[*supervisor] {
	return []svr.Route[*supervisor]{
		route(startMethod, (*supervisor).startChild),
		svr.HandleDeferred(stopMethod, (*supervisor).stopChild),
		route(restartMethod, (*supervisor).restartChild),
		svr.Handle(childrenMethod, (*supervisor).list),
		svr.Handle(demandMethod, (*supervisor).demand),
	}
}

// route makes the tree answer and then exit, if f has left a child stuck.
func route[Req any](m *svr.Method[Req, proc.PID], f func(*supervisor, context.Context, Req) (proc.PID, error)) svr.Route[*supervisor] {
	return svr.Handle(m, func(s *supervisor, ctx context.Context, req Req) (proc.PID, error) {
		pid, err := f(s, ctx, req)
		if stuck := s.pendingKills.awaitAll(); stuck != nil {
			s.self().Fail(stuck)
			return proc.PID{}, stuck
		}
		return pid, err
	})
}

// A local is the address of a tree that must be in this program, since a Spec cannot
// cross to another node.
type local struct{ tree proc.Addr }

func (l local) Resolve(ctx context.Context) (none proc.PID, err error) {
	if l.tree == nil {
		return none, nil
	}
	pid, err := l.tree.Resolve(ctx)
	if err == nil && procOf(pid).RemoteState() != nil {
		return none, errs.Invalidf("the tree %v is on another node", pid)
	}
	return pid, err
}

func ask[Req any](ctx context.Context, tree proc.Addr, m *svr.Method[Req, proc.PID], req Req) (proc.PID, error) {
	return m.Call(ctx, local{tree}, req)
}

// StartChild adds c to the end of a running tree and starts it. If ctx ends during
// its Init, it is killed. The tree forgets such a child when it has finished or been
// stopped, and a tree that is itself restarted begins without it.
//
// If the ID is in use, the error matches [xtc.ErrNameTaken] and the PID is that child's.
func StartChild(ctx context.Context, tree proc.Addr, c Child) (proc.PID, error) {
	c, err := c.checked(1)
	if err != nil {
		return proc.PID{}, errs.Invalidf("sup.Child.%w", err)
	}
	return ask(ctx, tree, startMethod, c)
}

func (s *supervisor) startChild(ctx context.Context, spec Child) (proc.PID, error) {
	if c := s.byID.m[spec.ID]; c != nil {
		return c.pid, errTaken(c)
	}
	if spec.Significant && s.AutoShutdown == Never {
		return proc.PID{}, errs.Invalidf("sup.Child.%w", errNoAutoShutdown)
	}
	c := s.add(spec)
	c.dynamic = true
	return s.startOnce(ctx, c)
}

func errTaken(c *child) error {
	return fmt.Errorf("%w: the tree has a child with the ID %q", xtc.ErrNameTaken, c.ID)
}

func errUnknown(id string) error {
	return fmt.Errorf("%w: the tree has no child with the ID %q", xtc.ErrNoProc, id)
}

// startOnce is a start whose failure is the caller's business, not the strategy's.
func (s *supervisor) startOnce(ctx context.Context, c *child) (proc.PID, error) {
	err := s.start(ctx, c)
	if err != nil {
		s.markFinished(c)
	}
	return c.pid, err
}

// StopChild stops a child, within its Shutdown, and waits. No restart follows. One
// from [Tree.Children] stays listed for [RestartChild], unless it is Temporary.
//
// An unknown ID gives [xtc.ErrNoProc]. A child cannot wait for its own exit, and
// gets [svr.ErrDeadlock].
func StopChild(ctx context.Context, tree proc.Addr, id string) error {
	_, err := ask(ctx, tree, stopMethod, stopRequest{id, proc.PID(core.From(ctx).PID())})
	return err
}

func (s *supervisor) stopChild(_ context.Context, req stopRequest, reply svr.Reply[proc.PID]) error {
	var none proc.PID
	c := s.byID.m[req.id]
	switch {
	case c == nil:
		return errUnknown(req.id)
	case req.by != none && req.by == c.pid:
		return fmt.Errorf("%w: child %q would wait for its own exit", svr.ErrDeadlock, c.ID)
	case s.ConcurrentStop && c.dynamic && c.pid != none:
		s.stopAsync(c, reply)
		return nil
	}
	s.markFinished(c)
	stuck := s.stop([]*child{c})
	if stuck != nil {
		s.self().Fail(stuck)
	}
	_ = reply.Send(none, stuck) // its caller may have left
	return nil
}

// RestartChild starts a listed child that has finished or been stopped. This does not
// count against the tree's limit. An unknown ID gives [xtc.ErrNoProc], and a child
// that is running or waiting for a restart [xtc.ErrInvalid].
func RestartChild(ctx context.Context, tree proc.Addr, id string) (proc.PID, error) {
	return ask(ctx, tree, restartMethod, id)
}

func (s *supervisor) restartChild(ctx context.Context, id string) (none proc.PID, err error) {
	c := s.byID.m[id]
	switch {
	case c == nil:
		return none, errUnknown(id)
	case c.pid != none || c.asyncStart != nil:
		return none, errs.Invalidf("child %q is running", id)
	case c.pendingRestart != nil:
		return none, errs.Invalidf("child %q is restarting", id)
	}
	return s.startOnce(ctx, c)
}

// Children lists a tree's children in the order of their first start.
func Children(ctx context.Context, tree proc.Addr) ([]ChildInfo, error) {
	return childrenMethod.Call(ctx, tree, struct{}{})
}

func (s *supervisor) list(context.Context, struct{}) ([]ChildInfo, error) {
	infos := make([]ChildInfo, 0, len(s.byID.m))
	for c := range s.children.All {
		infos = append(infos, ChildInfo{ID: c.ID, PID: c.pid, Restarts: c.restarts})
	}
	return infos, nil
}
