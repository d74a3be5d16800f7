package cluster

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/goxtc/goxtc/node"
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

// Self returns this node. Its ID changes when it joins again after losing its lease.
func (c *Cluster) Self() Member { return c.life.Load().member() }

// Members returns the members as etcd last reported them, in order of ID.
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
		var seen map[node.ID]Member
		for ctx.Err() == nil && c.staying.Err() == nil {
			c.mu.Lock()
			now, changed := maps.Clone(c.view.members), c.roster.next()
			c.mu.Unlock()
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
			select {
			case <-changed:
			case <-ctx.Done():
			case <-c.staying.Done():
			}
		}
	}
}

func sorted(members map[node.ID]Member) []Member {
	return slices.SortedFunc(maps.Values(members), func(a, b Member) int { return cmp.Compare(a.ID, b.ID) })
}

func (c *Cluster) lookUp(id node.ID) (Member, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m, ok := c.view.members[id]
	return m, ok
}

// find is lookUp that allows for a member too new to be in the view.
func (c *Cluster) find(ctx context.Context, id node.ID) (Member, error) {
	if m, ok := c.lookUp(id); ok {
		return m, nil
	}
	if err := c.catchUp(ctx, memberKeys+id.String()); err != nil {
		return Member{}, err
	}
	if m, ok := c.lookUp(id); ok {
		return m, nil
	}
	return Member{}, notMember{}
}
