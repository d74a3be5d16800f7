package cluster

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

// A Member is one incarnation of a node.
type Member struct {
	_    struct{}
	ID   node.ID
	Name string
	Addr string // as advertised
}

// An Event says that a member has joined or left.
type Event struct {
	_      struct{}
	Member Member
	Left   bool
}

// Loop returns the loop that has joined, such as the one that [Run] makes.
func (c *Cluster) Loop() *xtc.Loop { return (*xtc.Loop)(c.loop) }

// Self returns this node. Its ID changes when it joins again after losing its lease.
func (c *Cluster) Self() Member {
	inc := c.current.Load()
	return Member{ID: inc.id, Name: c.cfg.Name, Addr: c.env.Network.Addr()}
}

// Members returns the members as etcd last reported them, in order of ID. While etcd is down that
// is everyone, so a probe should ask [Cluster.Ready].
func (c *Cluster) Members() []Member {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sorted(c.view.members)
}

// Events yields a join for each present member, and then each change, until ctx ends or
// the node leaves. Nothing is queued for a slow reader: it gets the difference from what
// it last saw, and so may miss both events of a member that has come and gone.
func (c *Cluster) Events(ctx context.Context) iter.Seq[Event] {
	return func(yield func(Event) bool) {
		ctx, cancel := c.within(ctx, c.staying)
		defer cancel()
		var seen, now map[node.ID]memberRecord
		var roster uint64
		changed := func() bool {
			if roster == c.view.roster {
				return false
			}
			now, roster = maps.Clone(c.view.members), c.view.roster
			return true
		}
		for ctx.Err() == nil && c.await(ctx, forever, "a change of members", changed) == nil && c.staying.Err() == nil {
			for _, m := range sorted(seen) {
				if _, ok := now[m.ID]; !ok && !yield(Event{Member: m, Left: true}) {
					return
				}
			}
			for _, m := range sorted(now) {
				if _, ok := seen[m.ID]; !ok && !yield(Event{Member: m}) {
					return
				}
			}
			seen = now
		}
	}
}

func sorted(records map[node.ID]memberRecord) []Member {
	members := make([]Member, 0, len(records))
	for _, id := range slices.Sorted(maps.Keys(records)) {
		members = append(members, records[id].member(id))
	}
	return members
}

func (c *Cluster) lookUp(id node.ID) (memberRecord, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r, ok := c.view.members[id]
	return r, ok
}

// find is lookUp that allows for a member too new to be in the view.
func (c *Cluster) find(ctx context.Context, id node.ID) (memberRecord, error) {
	if r, ok := c.lookUp(id); ok {
		return r, nil
	}
	err := c.current.Load().sync(ctx, forever)
	if r, ok := c.lookUp(id); ok {
		return r, nil
	}
	return memberRecord{}, cmp.Or[error](err, notMember{})
}
