package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

var listMembers = svr.NewMethod[struct{}, []proc.PID]("goxtc.cluster.members")

// A relay passes a group's mail to its members on this node, for as long as there are any.
type relay struct {
	pid      proc.PID
	local    pg.Group
	members  map[proc.PID]func() // ends the watch on each
	withdraw func()
}

func (c *Cluster) enrol(group string, pid proc.PID) error {
	c.groupsMu.Lock()
	defer c.groupsMu.Unlock()
	if c.staying.Err() != nil {
		return errLeft
	}
	r := c.relays[group]
	if r == nil {
		r = &relay{members: map[proc.PID]func(){}}
		var err error
		r.pid, err = svr.Def[*relay]{
			Init: func(p *proc.Proc) (*relay, error) {
				r.local = pg.Named(c.loop, fmt.Sprint("$cluster/", p.Self()))
				return r, nil
			},
			Routes: []svr.Route[*relay]{svr.Handle(listMembers, (*relay).list)},
			Info:   (*relay).forward,
		}.Start(context.Background(), proc.WithLoop(c.loop))
		if err != nil {
			return err
		}
		c.relays[group], r.withdraw = r, c.offer(groupKeys+group, r.pid)
	}
	err := r.local.Join(pid)
	if err == nil && r.members[pid] == nil {
		r.members[pid] = c.onExit(pid, func() { c.dismiss(group, pid) })
	}
	c.prune(group, r)
	return err
}

func (c *Cluster) dismiss(group string, pid proc.PID) {
	c.groupsMu.Lock()
	defer c.groupsMu.Unlock()
	if r := c.relays[group]; r != nil && r.members[pid] != nil {
		r.members[pid]()
		delete(r.members, pid)
		r.local.Leave(pid)
		c.prune(group, r)
	}
}

func (c *Cluster) prune(group string, r *relay) {
	if len(r.members) == 0 {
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

func (r *relay) list(context.Context, struct{}) ([]proc.PID, error) { return r.local.Members(), nil }

func (r *relay) forward(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	members := r.local.Members()
	for i, pid := range members {
		out := m
		if i < len(members)-1 {
			out = duplicate(m)
		}
		if err := proc.SendWait(p, pid, out); err != nil {
			if out.Release(); !errors.Is(err, xtc.ErrNoProc) {
				return err
			}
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
