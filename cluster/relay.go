package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// The bounds of a member's backlog.
const (
	maxBacklog      = 16384
	maxBacklogBytes = 64 << 20
)

// A relay outlasts its last member by relayLinger, to discard the mail of nodes that have yet to
// hear. If it had exited, both nodes would report that mail as lost.
const relayLinger = time.Second

// groups are those that have members on this node.
type groups struct {
	mu     sync.Mutex // also guards the relays and their recipients
	relays map[string]*relay
	empty  []*relay // that linger, oldest first
	epochs uint64
	closed bool
}

// A relay is the process that passes a group's mail to its members on this node, for as long as
// there are any, and for relayLinger.
type relay struct {
	c         *Cluster
	name      string
	pid       proc.PID
	withdraw  func()
	emptyAt   time.Time
	announced atomic.Pointer[incarnation] // under which every node has heard of it

	members map[proc.PID]*recipient
	listed  []*recipient // in order of joining, with some that have left; only ever appended to
	room    placement.Cond
	log     changeLog
}

// A recipient is one process's membership of a group.
type recipient struct {
	pid     proc.PID
	value   string
	staying phase
	unwatch func()

	backlog []proc.Msg // the first is being sent
	bytes   int
}

func (c *Cluster) addMember(group string, pid proc.PID, value string) (*relay, error) {
	for spare := (*relay)(nil); ; {
		r, to, err := c.enter(group, pid, value, spare)
		if spare != nil && r != spare {
			spare.pid.Stop(xtc.ErrShutdown)
		}
		if to != nil {
			c.watchMember(r, to)
		}
		if r != nil || err != nil {
			return r, err
		}
		spare = &relay{c: c, name: group, members: map[proc.PID]*recipient{}}
		if spare.pid, err = proc.Handler(spare.forward).Start(context.Background(), proc.WithLoop((*xtc.Loop)(c.loop)), asHelper); err != nil {
			return nil, err
		}
	}
}

// enter adds a member, and returns its recipient if that is new. If the group has no relay it
// uses spare, or does nothing if that is nil.
func (c *Cluster) enter(group string, pid proc.PID, value string, spare *relay) (r *relay, added *recipient, err error) {
	g := &c.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	switch r = g.relays[group]; {
	case g.closed:
		return nil, nil, errLeft
	case r == nil && spare == nil:
		return nil, nil, nil
	case r == nil:
		r, g.relays[group] = spare, spare
		r.compact()
		r.withdraw = c.offer(groupKeys+group, strconv.FormatUint(c.current.Load().node.Export(r.pid).Serial, 10))
	}
	to := r.members[pid]
	if to == nil {
		to = &recipient{pid: pid, staying: newPhase(context.Background())}
		r.members[pid], r.listed, added = to, append(r.listed, to), to
	} else if to.value == value {
		return r, nil, nil
	}
	to.value = value
	r.record(change{PID: pid, Value: value})
	return r, added, nil
}

func (c *Cluster) watchMember(r *relay, to *recipient) {
	remove := func(error) { c.removeMember(r.name, to.pid, to) }
	watch, ok := procOf(to.pid).Watch(remove)
	if !ok {
		remove(nil)
		return
	}
	c.groups.mu.Lock()
	to.unwatch = watch.Unwatch
	left := to.staying.Err() != nil
	c.groups.mu.Unlock()
	if left {
		watch.Unwatch()
	}
}

// removeMember reports whether pid was a member, and by the given membership if that is not nil.
func (c *Cluster) removeMember(group string, pid proc.PID, only *recipient) bool {
	g := &c.groups
	g.mu.Lock()
	r := g.relays[group]
	if r == nil || r.members[pid] == nil || only != nil && r.members[pid] != only {
		g.mu.Unlock()
		return false
	}
	to := r.members[pid]
	to.staying.end()
	delete(r.members, pid)
	r.record(change{PID: pid, Left: true})
	r.room.Broadcast()
	unwatch := to.unwatch
	if len(r.members) == 0 {
		delete(g.relays, group)
		r.withdraw()
		c.linger(r)
	}
	g.mu.Unlock()
	if unwatch != nil {
		unwatch()
	}
	return true
}

// linger has r stopped after relayLinger, or else by stopRelays. The lock is held.
func (c *Cluster) linger(r *relay) {
	g := &c.groups
	if g.closed {
		return
	}
	r.emptyAt, g.empty = time.Now(), append(g.empty, r)
	if len(g.empty) == 1 {
		c.loop.Go(c.stopEmptyRelays)
	}
}

// stopEmptyRelays returns once there is none, or the node leaves.
func (c *Cluster) stopEmptyRelays() {
	g := &c.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(g.empty) > 0 {
		r := g.empty[0]
		g.mu.Unlock()
		c.sleep(c.staying, relayLinger-time.Since(r.emptyAt))
		if c.staying.Err() == nil {
			r.pid.Stop(xtc.ErrShutdown)
		}
		g.mu.Lock()
		if c.staying.Err() != nil {
			return
		}
		g.empty[0], g.empty = nil, g.empty[1:]
	}
}

// stopRelays withdraws the node from its groups. Each relay first passes on what it has accepted,
// while its members have room.
func (c *Cluster) stopRelays() {
	g := &c.groups
	g.mu.Lock()
	g.closed = true
	relays := slices.SortedFunc(maps.Values(g.relays), func(a, b *relay) int { return strings.Compare(a.name, b.name) })
	for _, r := range relays {
		r.withdraw()
		r.room.Broadcast()
	}
	relays, g.empty = append(relays, g.empty...), nil
	g.mu.Unlock()
	if len(relays) > 0 {
		c.current.Load().announceWithdrawal(relays)
	}
	for _, r := range relays {
		r.pid.Stop(xtc.ErrShutdown)
	}
	for _, r := range relays {
		_ = r.pid.Wait(context.Background())
		for _, to := range r.recipients() {
			c.removeMember(r.name, to.pid, to)
		}
	}
}

func (r *relay) recipients() []*recipient {
	r.c.groups.mu.Lock()
	defer r.c.groups.mu.Unlock()
	return r.listed
}

// forward loses mail only for a process that has exited, left or been removed.
func (r *relay) forward(p *proc.Proc, m proc.Msg) error {
	all := r.recipients()
	for i, to := range all {
		out := m
		if i < len(all)-1 {
			out = duplicate(m)
		}
		if !r.deliver(p, to, out) {
			out.Release()
		}
	}
	if len(all) == 0 {
		m.Release()
	}
	return nil
}

// deliver gives m to a member or its backlog, and waits only if that is full.
func (r *relay) deliver(p *proc.Proc, to *recipient, m proc.Msg) bool {
	c, g := r.c, &r.c.groups
	hasRoom := func() bool { return len(to.backlog) < maxBacklog && to.bytes < maxBacklogBytes }
	g.mu.Lock()
	_ = r.room.Wait(p, c.loop, &g.mu, forever, "room in a member's backlog", func() bool {
		return hasRoom() || to.staying.Err() != nil || g.closed
	})
	open, direct := hasRoom() && to.staying.Err() == nil, len(to.backlog) == 0
	g.mu.Unlock()
	if !open {
		return false
	}
	if direct {
		if err := procOf(to.pid).SendMsg(procOf(m.From), placement.Buf(m.Buf), m.Value); !errors.Is(err, xtc.ErrFull) {
			return err == nil
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	to.backlog, to.bytes = append(to.backlog, m), to.bytes+m.Len()
	if len(to.backlog) == 1 {
		c.loop.Go(func() { r.sendBacklog(to) })
	}
	return true
}

// sendBacklog returns once a member has no backlog.
func (r *relay) sendBacklog(to *recipient) {
	c, g := r.c, &r.c.groups
	g.mu.Lock()
	defer g.mu.Unlock()
	for len(to.backlog) > 0 {
		m := to.backlog[0]
		size := m.Len()
		g.mu.Unlock()
		ctx, cancel := context.WithTimeout(to.staying, c.cfg.Lease)
		err := placement.Forward(ctx, procOf(m.From), procOf(to.pid), placement.Buf(m.Buf), m.Value)
		if cancel(); err != nil {
			m.Release()
		}
		if errors.Is(err, context.DeadlineExceeded) && c.removeMember(r.name, to.pid, to) {
			c.log.Warn("stalled member removed", "group", r.name, "member", to.pid.String(), "for", c.cfg.Lease)
			procOf(to.pid).Signal(nil, Removed{Group: r.name})
		}
		g.mu.Lock()
		to.backlog[0] = proc.Msg{}
		to.backlog, to.bytes = to.backlog[1:], to.bytes-size
		r.room.Broadcast()
	}
	to.backlog = nil
}
