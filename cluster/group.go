package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// maxValue is the size of the largest value of a group's member.
const maxValue = 1024

// A Group is a named set of processes on any nodes. A member leaves when it exits, and
// stays one if its node comes back as a new incarnation.
//
// Mail goes once to each node that has members, and is passed on there with its From. What a
// member has no room for waits in a backlog of its own, of 16,384 messages or 64 MiB, and only past
// that are the senders slowed. A member that has a backlog, and takes nothing for the length of
// the lease, is removed and gets a [Removed].
type Group struct {
	c    *Cluster
	name string
}

// Removed is the Value of the message that tells a process that it was too slow for a group. The
// group's mail up to that message has no gap.
type Removed struct {
	_     struct{}
	Group string
}

// Group returns the group with a name of 1 to 512 bytes. It need not have members.
func (c *Cluster) Group(name string) Group { return Group{c, name} }

// Join adds a process of this node. Joining twice is joining once. When it has returned nil, a
// send from any node reaches the process. So a node's first member waits until every other node
// has heard of it, or is no longer a member, for three leases at most. If ctx ends meanwhile, or
// that time, the process is a member all the same.
func (g Group) Join(ctx context.Context, pid proc.PID) error { return g.JoinWith(ctx, pid, "") }

// JoinWith is Join for a member with a value of up to 1,024 bytes, such as its user's name, for
// [Group.Watch] to report. Joining again replaces the value.
func (g Group) JoinWith(ctx context.Context, pid proc.PID, value string) error {
	if err := g.check(); err != nil {
		return err
	}
	if len(value) > maxValue {
		return invalid("a member's value has %d bytes, limit %d", len(value), maxValue)
	}
	var r *relay
	err := g.c.checkLocal(pid)
	if err == nil {
		r, err = g.c.addMember(g.name, pid, value)
	}
	if err == nil {
		err = r.announce(ctx)
	}
	if err != nil {
		return fmt.Errorf("cluster: joining %q: %w", g.name, err)
	}
	return nil
}

// announce waits until every node has r's offer in its view.
func (r *relay) announce(ctx context.Context) error {
	c := r.c
	if r.announced.Load() == c.current.Load() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, c.patience())
	defer cancel()
	for {
		inc, err := c.living(ctx)
		if err != nil {
			return err
		}
		held, release := c.within(ctx, inc.holding)
		err = inc.announce(held, offerKey(groupKeys+r.name, inc.id))
		if release(); err == nil {
			r.announced.Store(inc)
		}
		if err == nil || inc.check() == nil {
			return err
		}
	}
}

func (inc *incarnation) announce(ctx context.Context, key string) error {
	c := inc.c
	var rev int64
	var peers []node.ID
	if err := c.await(ctx, forever, "etcd", func() bool {
		if !inc.has(key) {
			return false
		}
		rev, peers = c.view.keys[key].Modified, slices.Sorted(maps.Keys(c.view.members))
		return true
	}); err != nil {
		return err
	}
	for tries := 0; ; tries++ {
		if peers = inc.awaitPeers(ctx, peers, rev); len(peers) == 0 {
			return nil
		}
		if err := c.await(ctx, c.backOff(tries), "the next try", func() bool { return false }); ctx.Err() != nil || !errors.Is(err, xtc.ErrTimeout) {
			return fmt.Errorf("nodes %v have not heard of it: %w", peers, err)
		}
	}
}

// announceWithdrawal waits, for hurryTime at most, until the other nodes have stopped sending to
// relays. A node's answer comes behind its mail.
func (inc *incarnation) announceWithdrawal(relays []*relay) {
	c := inc.c
	held, release := c.within(c.patient, inc.leased)
	defer release()
	ctx, cancel := context.WithTimeout(held, hurryTime)
	defer cancel()
	var rev int64
	var peers []node.ID
	if c.await(ctx, forever, "etcd", func() bool {
		for len(relays) > 0 && c.view.offers[groupKeys+relays[0].name][inc.id] == "" {
			relays = relays[1:]
		}
		if len(relays) > 0 || !inc.writer.deleted() {
			return false
		}
		rev, peers = c.view.rev, slices.Sorted(maps.Keys(c.view.members))
		return true
	}) == nil {
		inc.awaitPeers(ctx, peers, rev)
	}
}

// awaitPeers asks each of peers that is still a member to say when its view has got to rev. It
// returns those that have not.
func (inc *incarnation) awaitPeers(ctx context.Context, peers []node.ID, rev int64) (silent []node.ID) {
	peers = slices.DeleteFunc(peers, func(id node.ID) bool {
		_, member := inc.c.lookUp(id)
		return !member || id == inc.id
	})
	var answers []svr.Future[struct{}]
	for _, id := range peers {
		answers = append(answers, reachMethod.Go(ctx, inc.serviceOf(id), rev))
	}
	for i, answer := range answers {
		if _, err := answer.Wait(ctx); err != nil {
			silent = append(silent, peers[i])
		}
	}
	return silent
}

// Leave removes a process of this node, if it is a member. It does not get the mail that
// is still on its way.
func (g Group) Leave(pid proc.PID) { g.c.removeMember(g.name, pid, nil) }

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
	inc, relays := g.relays()
	for i, ref := range relays {
		out := m
		if i < len(relays)-1 {
			out = duplicate(m)
		}
		if err := proc.SendWait(ctx, inc.node.Import(ref), out); err != nil {
			out.Release()
			errs = g.failed(errs, ref.Node, err)
		}
	}
	return errors.Join(errs...)
}

// Members asks each node for its members, and returns them in no set order. The error
// names each node that did not answer; the members of the others are still returned.
func (g Group) Members(ctx context.Context) (members []proc.PID, err error) {
	if err := g.check(); err != nil {
		return nil, err
	}
	var errs []error
	inc, relays := g.relays()
	for _, ref := range relays {
		b, err := inc.fetchChanges(ctx, ref.Node, &changesRequest{Group: g.name})
		if err != nil {
			errs = g.failed(errs, ref.Node, err)
			continue
		}
		for _, e := range new(roster).apply(b) {
			if !procOf(e.PID).Gone() { // its own node may not have seen to that yet
				members = append(members, e.PID)
			}
		}
	}
	return members, errors.Join(errs...)
}

func (g Group) check() error {
	g.c.groups.mu.Lock()
	defer g.c.groups.mu.Unlock()
	if g.c.groups.closed {
		return errLeft
	}
	return checkName("group", g.name)
}

// failed adds err to errs, unless it only means that the node's last member has left.
func (g Group) failed(errs []error, id node.ID, err error) []error {
	if errors.Is(err, xtc.ErrNoProc) {
		return errs
	}
	g.c.mu.Lock()
	defer g.c.mu.Unlock()
	if errors.Is(err, xtc.ErrClosed) && g.c.view.offers[groupKeys+g.name][id] == "" {
		return errs
	}
	return append(errs, fmt.Errorf("cluster: node %v: %w", id, err))
}

// relays returns the group's relays, in the order of their nodes.
func (g Group) relays() (*incarnation, []node.Ref) {
	g.c.mu.Lock()
	defer g.c.mu.Unlock()
	return g.c.current.Load(), g.c.relaysOf(groupKeys + g.name)
}

// relaysOf is called with the lock held.
func (c *Cluster) relaysOf(topic string) []node.Ref {
	own, offers := c.current.Load().id, c.view.offers[topic]
	refs := make([]node.Ref, 0, len(offers)+1)
	add := func(id node.ID, value string) {
		if serial, err := strconv.ParseUint(value, 10, 64); err == nil {
			refs = append(refs, node.Ref{Node: id, Serial: serial})
		}
	}
	for id, value := range offers {
		if id != own {
			add(id, value)
		}
	}
	if o := c.offers[topic]; o != nil {
		add(own, o.value)
	}
	slices.SortFunc(refs, func(a, b node.Ref) int { return cmp.Compare(a.Node, b.Node) })
	return refs
}

func duplicate(m proc.Msg) proc.Msg {
	out := proc.Msg{From: m.From, Value: m.Value}
	if m.Len() > 0 {
		out.Buf = xtc.Clone(m.Bytes())
	}
	return out
}
