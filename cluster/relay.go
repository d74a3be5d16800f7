package cluster

import (
	"context"
	"maps"
	"slices"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var listMembers = svr.NewMethod[struct{}, []proc.PID]("goxtc.cluster.members")

// A relay passes a group's mail to its members on this node, for as long as there are any.
type relay struct {
	c        *Cluster
	pid      proc.PID
	withdraw func()

	// running ends with the relay, but comes from no process. If members saw the relay as
	// From, an answer would go to the whole group, and their link would take it down.
	running context.Context

	// Guarded by the cluster's groupsMu.
	members map[proc.PID]*recipient
	listed  []*recipient // nil after a change
}

// A recipient is one process's membership of a group.
type recipient struct {
	pid     proc.PID
	staying context.Context // so that a process which has left is not waited for
	leave   func()
}

func (c *Cluster) enrol(group string, pid proc.PID) error {
	c.groupsMu.Lock()
	defer c.groupsMu.Unlock()
	switch {
	case c.staying.Err() != nil:
		return errLeft
	case !accepting(pid):
		return xtc.ErrNoProc
	}
	r := c.relays[group]
	if r == nil {
		var err error
		if r, err = c.startRelay(); err != nil {
			return err
		}
		c.relays[group], r.withdraw = r, c.offer(groupKeys+group, r.pid)
	}
	if r.members[pid] == nil {
		staying, cancel := context.WithCancel(r.running)
		unwatch := c.onExit(pid, func() { c.dismiss(group, pid) })
		r.members[pid], r.listed = &recipient{pid, staying, func() { cancel(); unwatch() }}, nil
	}
	return nil
}

func (c *Cluster) startRelay() (r *relay, err error) {
	r = &relay{c: c, members: map[proc.PID]*recipient{}}
	r.pid, err = svr.Def[*relay]{
		Init: func(p *proc.Proc) (*relay, error) {
			r.running, _ = within(context.Background(), p) // p's exit frees it
			return r, nil
		},
		Routes: []svr.Route[*relay]{svr.Handle(listMembers, (*relay).list)},
		Info:   (*relay).forward,
	}.Start(context.Background(), proc.WithLoop(c.loop))
	return r, err
}

func (c *Cluster) dismiss(group string, pid proc.PID) {
	c.groupsMu.Lock()
	defer c.groupsMu.Unlock()
	r := c.relays[group]
	if r == nil || r.members[pid] == nil {
		return
	}
	r.members[pid].leave()
	delete(r.members, pid)
	if r.listed = nil; len(r.members) == 0 {
		delete(c.relays, group)
		r.withdraw()
		r.pid.Stop(xtc.ErrShutdown)
	}
}

// stopRelays lets each relay pass on what it has accepted, and exit.
func (c *Cluster) stopRelays() {
	c.groupsMu.Lock()
	defer c.groupsMu.Unlock()
	for _, r := range c.relays {
		r.pid.Stop(xtc.ErrShutdown)
	}
}

// recipients returns a slice that is never changed.
func (r *relay) recipients() []*recipient {
	r.c.groupsMu.Lock()
	defer r.c.groupsMu.Unlock()
	if r.listed == nil {
		r.listed = slices.Collect(maps.Values(r.members))
	}
	return r.listed
}

func (r *relay) list(context.Context, struct{}) (pids []proc.PID, _ error) {
	for _, to := range r.recipients() {
		if accepting(to.pid) { // the agent may not have heard of its exit yet
			pids = append(pids, to.pid)
		}
	}
	return pids, nil
}

// forward loses mail only for a process that has exited or left, or if the relay is killed.
func (r *relay) forward(_ *proc.Proc, m proc.Msg) error {
	defer m.Release()
	all := r.recipients()
	for i, to := range all {
		out := m
		if i < len(all)-1 {
			out = duplicate(m)
		}
		if proc.SendWait(to.staying, to.pid, out) != nil {
			out.Release()
		}
	}
	return nil
}

func duplicate(m proc.Msg) proc.Msg {
	out := proc.Msg{Value: m.Value}
	if m.Buf.Len() > 0 {
		out.Buf = xtc.Clone(m.Bytes())
	}
	return out
}
