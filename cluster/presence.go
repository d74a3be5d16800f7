package cluster

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// Each relay keeps a log of joins and leaves, which watchers read from where they left off. A log
// that is mostly out of date is replaced by one with only the present members, under a new epoch.
const changesPage = 1024

// A GroupEvent says that a process has joined a group, has changed its value, or has left.
type GroupEvent struct {
	_     struct{}
	PID   proc.PID
	Value string
	Left  bool
}

type change struct {
	PID   proc.PID
	Value string
	Left  bool
}

type changeLog struct {
	epoch   uint64
	changes []change
	grown   placement.Cond
}

type changesRequest struct {
	Group string
	Epoch uint64
	From  int
	Wait  bool // for a change, if there is none
}

type changesReply struct {
	Epoch   uint64 // if it is not the one asked for, the changes are from the start
	Changes []change
	More    bool
}

// record and compact are called with the lock of the groups held.

func (r *relay) record(ch change) {
	if r.log.changes = append(r.log.changes, ch); len(r.log.changes) > 2*len(r.members)+changesPage {
		r.compact()
	}
	if len(r.listed) > 2*len(r.members) {
		r.listed = slices.DeleteFunc(slices.Clone(r.listed), func(to *recipient) bool { return r.members[to.pid] != to })
	}
	r.log.grown.Broadcast()
}

func (r *relay) compact() {
	r.c.groups.epochs++
	r.log.epoch, r.log.changes = r.c.groups.epochs, nil
	for _, to := range r.listed {
		if r.members[to.pid] == to {
			r.log.changes = append(r.log.changes, change{PID: to.pid, Value: to.value})
		}
	}
}

// groupChanges is served for watchers.
func (c *Cluster) groupChanges(_ context.Context, q changesRequest, reply svr.Reply[changesReply]) error {
	c.loop.Go(func() {
		var page changesReply
		var err error
		g := &c.groups
		g.mu.Lock()
		if r := g.relays[q.Group]; r != nil {
			log := &r.log
			err = log.grown.Wait(reply.Context(), c.loop, &g.mu, forever, "a change of members", func() bool {
				return !q.Wait || log.epoch != q.Epoch || len(log.changes) > q.From
			})
			rest := log.changes
			if log.epoch == q.Epoch {
				rest = rest[min(max(q.From, 0), len(rest)):]
			}
			page = changesReply{log.epoch, slices.Clip(rest[:min(len(rest), changesPage)]), len(rest) > changesPage}
		}
		g.mu.Unlock()
		_ = reply.Send(page, err) // the caller may have left
	})
	return nil
}

// A batch is changes to one node's members. If it is whole, it replaces all that came before.
type batch struct {
	whole   bool
	changes []change
}

// fetchChanges reads a node's log from q on, and advances q.
func (inc *incarnation) fetchChanges(ctx context.Context, id node.ID, q *changesRequest) (b batch, _ error) {
	for next := *q; ; {
		page, err := changesMethod.Call(ctx, inc.serviceOf(id), next)
		if err != nil {
			return batch{}, err
		}
		if page.Epoch != next.Epoch {
			b, next.Epoch, next.From = batch{whole: true}, page.Epoch, 0
		}
		b.changes, next.From = append(b.changes, page.Changes...), next.From+len(page.Changes)
		if !page.More {
			*q = next
			return b, nil
		}
	}
}

// A roster is one node's members as a watcher has reported them.
type roster struct {
	members map[proc.PID]presence
	joins   uint64
}

type presence struct {
	GroupEvent
	order uint64
}

// apply enters b, and returns the events to report.
func (r *roster) apply(b batch) (events []GroupEvent) {
	if !b.whole {
		for _, ch := range b.changes {
			events = r.enter(events, ch)
		}
		return events
	}
	var now roster
	now.apply(batch{changes: b.changes})
	for _, old := range r.sorted() {
		if _, ok := now.members[old.PID]; !ok {
			events = r.enter(events, change{PID: old.PID, Left: true})
		}
	}
	for _, m := range now.sorted() {
		events = r.enter(events, change{PID: m.PID, Value: m.Value})
	}
	return events
}

func (r *roster) enter(events []GroupEvent, ch change) []GroupEvent {
	old, known := r.members[ch.PID]
	switch {
	case ch.Left && known:
		delete(r.members, ch.PID)
		return append(events, GroupEvent{PID: ch.PID, Value: old.Value, Left: true})
	case ch.Left || known && old.Value == ch.Value:
		return events
	case r.members == nil:
		r.members = map[proc.PID]presence{}
	}
	r.joins++
	e := GroupEvent{PID: ch.PID, Value: ch.Value}
	r.members[ch.PID] = presence{e, r.joins}
	return append(events, e)
}

func (r *roster) sorted() []presence {
	return slices.SortedFunc(maps.Values(r.members), func(a, b presence) int { return cmp.Compare(a.order, b.order) })
}

// A groupWatcher is one use of Watch. The cluster's lock guards it.
type groupWatcher struct {
	changed placement.Cond
	stale   bool    // the group's nodes may have changed
	ready   []*feed // that have a batch
}

// A feed reads one node's log for a watcher.
type feed struct {
	inc    *incarnation
	node   node.ID
	ctx    context.Context
	cancel context.CancelFunc
	roster roster
	batch  *batch // guarded by the cluster's lock; the feed waits until it has been taken
}

// wakeWatchers is called with the lock held.
func (c *Cluster) wakeWatchers(topic string) {
	for _, w := range c.watchers[topic] {
		w.stale = true
		w.changed.Broadcast()
	}
}

// Watch yields a join for each present member, and then each change, until ctx ends or the node
// leaves. The members of a node that dies leave when etcd declares it dead. Nothing is queued
// without bound for a slow reader, which may miss both events of a member that has come and gone.
// If the name is invalid, it yields nothing.
func (g Group) Watch(ctx context.Context) iter.Seq[GroupEvent] {
	return func(yield func(GroupEvent) bool) {
		if g.check() != nil {
			return
		}
		c, topic, w := g.c, groupKeys+g.name, &groupWatcher{stale: true}
		ctx, cancel := c.within(ctx, c.staying)
		defer cancel()
		feeding, stop := context.WithCancel(c.staying)
		defer stop()
		c.mu.Lock()
		c.watchers[topic] = append(c.watchers[topic], w)
		c.mu.Unlock()
		defer func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.watchers[topic] = slices.DeleteFunc(c.watchers[topic], func(v *groupWatcher) bool { return v == w }); len(c.watchers[topic]) == 0 {
				delete(c.watchers, topic)
			}
		}()
		var feeds []*feed
		for c.awaitOn(ctx, &w.changed, forever, "a change of members", func() bool { return w.stale || len(w.ready) > 0 }) == nil {
			for _, e := range g.nextEvents(feeding, w, &feeds) {
				if ctx.Err() != nil || !yield(e) {
					return
				}
			}
		}
	}
}

// nextEvents takes the batches that are ready, and gives each node of the group a feed.
func (g Group) nextEvents(ctx context.Context, w *groupWatcher, feeds *[]*feed) (events []GroupEvent) {
	c := g.c
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, f := range w.ready {
		if f.ctx.Err() == nil {
			events = append(events, f.roster.apply(*f.batch)...)
		}
		f.batch = nil
	}
	w.ready = nil
	if w.changed.Broadcast(); !w.stale {
		return events
	}
	w.stale = false
	inc, relays := c.current.Load(), c.relaysOf(groupKeys+g.name)
	*feeds = slices.DeleteFunc(*feeds, func(f *feed) bool {
		gone := f.inc != inc || !slices.ContainsFunc(relays, func(r node.Ref) bool { return r.Node == f.node })
		if gone {
			f.cancel()
			events = append(events, f.roster.apply(batch{whole: true})...)
		}
		return gone
	})
	for _, r := range relays {
		if !slices.ContainsFunc(*feeds, func(f *feed) bool { return f.node == r.Node }) {
			f := &feed{inc: inc, node: r.Node}
			f.ctx, f.cancel = context.WithCancel(ctx)
			*feeds = append(*feeds, f)
			c.loop.Go(func() { f.run(g, w) })
		}
	}
	return events
}

func (f *feed) run(g Group, w *groupWatcher) {
	c, q := g.c, changesRequest{Group: g.name, Wait: true}
	for tries := 0; f.ctx.Err() == nil; {
		b, err := f.inc.fetchChanges(f.ctx, f.node, &q)
		if err == nil {
			c.mu.Lock()
			f.batch, w.ready = &b, append(w.ready, f)
			w.changed.Broadcast()
			_ = w.changed.Wait(f.ctx, c.loop, &c.mu, forever, "the watcher", func() bool { return f.batch == nil })
			c.mu.Unlock()
		}
		if tries++; err == nil && q.Epoch != 0 {
			tries = 0
		} else { // the node is out of reach, or its last member has left
			c.sleep(f.ctx, c.backOff(tries))
		}
	}
}
