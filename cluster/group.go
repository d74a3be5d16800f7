package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Group is a named set of processes on any nodes. A member leaves when it exits, and
// stays one if its node comes back as a new incarnation.
//
// Mail goes once to each node that has members, and is passed on there with a zero From:
// a sender that wants answers puts its PID in the value. A member whose mailbox is full is
// waited for, so nothing is dropped, and the slowest member sets the senders' pace. A
// member that sends to its own group may thus wait for itself, and needs a deadline.
type Group struct {
	c    *Cluster
	name string
}

// Group returns the group with a name of 1 to 512 bytes. It need not have members.
func (c *Cluster) Group(name string) Group { return Group{c, name} }

// Join adds a process of this node. Joining twice is joining once. Sends from this node
// reach it at once, and those from another when that has heard from etcd of this node's
// first member. If ctx ends before etcd has been told, the process is a member all the same.
func (g Group) Join(ctx context.Context, pid proc.PID) error {
	if err := g.check(); err != nil {
		return err
	}
	if pid != (proc.PID{}) && !g.c.local(pid) {
		return invalid("%v is not a process of this node", pid)
	}
	if err := g.c.enrol(g.name, pid); err != nil {
		return fmt.Errorf("cluster: joining %q: %w", g.name, err)
	}
	return g.c.published(ctx, groupKeys+g.name)
}

// Leave removes a process of this node, if it is a member. It does not get the mail that
// is still on its way.
func (g Group) Leave(pid proc.PID) { g.c.dismiss(g.name, pid) }

// Send gives each member m's Value and a copy of its Buf, and always consumes that. It
// waits for room, as [proc.SendWait] does. The error names each node that did not accept m.
//
// One sender's messages reach a member in order, with no gap unless the link between
// their nodes breaks; a monitor on the member tells of that.
func (g Group) Send(ctx context.Context, m proc.Msg) error {
	defer m.Release()
	if err := g.check(); err != nil {
		return err
	}
	var errs []error
	relays := g.relays()
	for i, r := range relays {
		out := m
		if i < len(relays)-1 {
			out = duplicate(m)
		}
		if err := proc.SendWait(ctx, r.pid, out); err != nil {
			out.Release()
			errs = r.failed(errs, err)
		}
	}
	return errors.Join(errs...)
}

// Members asks each node for its members, and returns them in no set order. The error
// names each node that did not answer, and etcd if that was silent for the length of the
// lease; the members of the others are still returned.
func (g Group) Members(ctx context.Context) (members []proc.PID, err error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	ctx, cancel := within(ctx, g.c.staying)
	defer cancel()
	asking, cancel := context.WithTimeout(ctx, g.c.cfg.Lease)
	defer cancel()
	var errs []error
	if err := g.c.catchUpOffers(asking, groupKeys+g.name); err != nil {
		errs = append(errs, fmt.Errorf("cluster: etcd: %w", err))
	}
	for _, r := range g.relays() {
		pids, err := listMembers.Call(ctx, r.pid, struct{}{})
		if members = append(members, pids...); err != nil {
			errs = r.failed(errs, err)
		}
	}
	return members, errors.Join(errs...)
}

func (g Group) check() error {
	if g.c.staying.Err() != nil {
		return errLeft
	}
	return checkName("group", g.name)
}

// A stop is one node's relay.
type stop struct {
	node node.ID
	pid  proc.PID
}

// failed adds err to errs, unless it only means that the node's last member has left.
func (s stop) failed(errs []error, err error) []error {
	if errors.Is(err, xtc.ErrNoProc) {
		return errs
	}
	return append(errs, fmt.Errorf("cluster: node %v: %w", s.node, err))
}

func (g Group) relays() []stop {
	c, topic := g.c, groupKeys+g.name
	c.mu.Lock()
	defer c.mu.Unlock()
	lf := c.life.Load()
	stops := make([]stop, 0, len(c.view.offers[topic])+1)
	for id, e := range c.view.offers[topic] {
		if id != lf.id {
			stops = append(stops, stop{id, lf.node.Import(e.ref)})
		}
	}
	if own := lf.wanted(topic); own.Node != 0 {
		stops = append(stops, stop{lf.id, lf.node.Import(own)})
	}
	return stops
}

func (c *Cluster) local(pid proc.PID) bool {
	lf := c.life.Load()
	return lf.node.Export(pid).Node == lf.id
}
