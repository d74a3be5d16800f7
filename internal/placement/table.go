package placement

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
)

// An entity's token is its claim's revision, and then in tokenBits the count of its shard's
// starts. A shard that has used those up closes.
const (
	tokenBits = 20
	maxRev    = 1<<(63-tokenBits) - 1
)

// A Source is where a request came from. One of its methods is called, or else the request's
// receipt is done.
type Source interface {
	Pass()
	Fail(err error)
	Done() // the Table has answered it
}

// A Table has the claims of one incarnation of a node, and what runs under them.
type Table struct {
	loop *core.Loop
	port Port

	mu      sync.Mutex
	claims  map[uint64]*Claim
	serials uint64
	closed  bool
	slots   int
	emptied Cond // a slot has gone
}

// NewTable returns the Table that serves port.
func NewTable(l *core.Loop, port Port) *Table {
	t := &Table{loop: l, port: port, claims: map[uint64]*Claim{}}
	port.Serve(t)
	return t
}

// A Host is what a Table needs in order to run the entities of one kind.
type Host struct {
	// Start returns once the entity's Init has. If the error is [ErrPass], the shard closes.
	Start func(ctx context.Context, key string, token int64) (*core.Proc, error)
	// Changed is called, with no lock held, when a shard has closed or ended by itself, or the
	// count of entities has reached Max or has room again. It must not wait.
	Changed   func()
	StartTime time.Duration
	Max       int

	// Guarded by the Table's lock.
	count    int
	starts   uint64
	passesOn bool
}

// ErrPass says that a node can start no more entities.
var ErrPass = fmt.Errorf("%w: the node starts no more entities", errs.Closed)

// A Claim is a claim as its own node knows it. The Table's lock guards it.
type Claim struct {
	Serial uint64

	table  *Table
	host   *Host // nil for a name
	open   Set
	held   Set // open, or with entities
	shards map[int]*shard
}

type shard struct {
	claim  *Claim
	index  int
	slots  map[string]*slot
	peak   int
	order  list.List[slot]
	starts int64
}

func (t *Table) newClaim(h *Host) *Claim {
	t.serials++
	c := &Claim{Serial: t.serials, table: t, host: h, shards: map[int]*shard{}}
	t.claims[c.Serial] = c
	return c
}

// ClaimShards returns a claim in which shards are open, unless t is closed.
func (t *Table) ClaimShards(h *Host, shards Set) *Claim {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.newClaim(h)
	if !t.closed {
		c.open, c.held = shards, shards
	}
	return c
}

// ClaimName returns a claim whose requests wait for [Claim.Bind] or [Claim.Release].
func (t *Table) ClaimName(name string) *Claim {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.newClaim(nil)
	c.shard(ShardOf(name)).add(name)
	return c
}

func (c *Claim) shard(i int) *shard {
	sh := c.shards[i]
	if sh == nil {
		sh = &shard{claim: c, index: i, slots: map[string]*slot{}}
		c.shards[i] = sh
	}
	return sh
}

func (sh *shard) add(key string) *slot {
	c := sh.claim
	s := &slot{shard: sh, key: key}
	s.queue = s.one[:0]
	sh.slots[key] = s
	sh.peak = max(sh.peak, len(sh.slots))
	sh.order.Push(&s.node, s)
	c.held.Add(sh.index)
	if c.table.slots++; c.host != nil {
		c.host.count++
	}
	return s
}

// remove reports whether the host should be told.
func (sh *shard) remove(s *slot) (changed bool) {
	c := sh.claim
	delete(sh.slots, s.key)
	sh.slots = core.Shrink(sh.slots, &sh.peak)
	sh.order.Remove(&s.node)
	c.table.slots--
	c.table.emptied.Broadcast()
	if changed = len(sh.slots) == 0 && !c.open.Has(sh.index); changed {
		c.close(sh.index)
	}
	if c.host == nil {
		return false
	}
	c.host.count--
	return changed || c.host.count == c.host.Max-1 || c.host.count == LowMark(c.host.Max)
}

// LowMark is the count at which a host that has been full takes shards again.
func LowMark(most int) int { return most - max(most/10, 1) }

func (c *Claim) close(i int) {
	c.open.Remove(i)
	if sh := c.shards[i]; sh == nil || len(sh.slots) == 0 {
		c.held.Remove(i)
		delete(c.shards, i)
	}
	if c.held == (Set{}) {
		delete(c.table.claims, c.Serial)
	}
}

// Close makes c start no more entities in shards.
func (c *Claim) Close(shards Set) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	for i := range shards.All() {
		c.close(i)
	}
}

// State returns the shards that are open, and those that are open or have entities.
func (c *Claim) State() (open, held Set) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	return c.open, c.held
}

// Count adds the number of entities in each shard to counts.
func (c *Claim) Count(counts *[Shards]int) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	for i, sh := range c.shards {
		counts[i] += len(sh.slots)
	}
}

// Load returns how many entities h has, and has started.
func (t *Table) Load(h *Host) (count int, starts uint64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return h.count, h.starts
}

// PassOn says whether h, when it is full, closes a shard rather than refuse a start.
func (t *Table) PassOn(h *Host, on bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	h.passesOn = on
}

// Deliver takes r, whose mail is m, for the holder of key under a claim. It never waits.
func (t *Table) Deliver(at Place, key string, r call.Request, m core.Mail, from Source) {
	d := &delivery{request: r, mail: m, from: from}
	i, rev := ShardOf(key), at.Rev
	t.mu.Lock()
	c := t.claims[at.Serial]
	var s *slot
	var err error
	changed := false
	if c != nil && c.shards[i] != nil {
		s = c.shards[i].slots[key]
	}
	switch {
	case s != nil, c == nil, !c.open.Has(i):
	case rev <= 0 || rev > maxRev:
		err = fmt.Errorf("%w: etcd's revision %d is too great for a token", errs.Limit, rev)
	case c.host.count < c.host.Max:
		s = c.shard(i).add(key)
		s.rev, s.state, changed = rev, exited, c.host.count == c.host.Max
	case c.host.passesOn:
		c.close(i)
		changed = true
	default:
		err = fmt.Errorf("%w: every host has its most entities, here %d", errs.Limit, c.host.Max)
	}
	if s != nil {
		s.accept(d)
	} else if t.mu.Unlock(); err != nil {
		d.from.Fail(err)
	} else {
		d.from.Pass()
	}
	if changed {
		c.host.Changed()
	}
}

// Close closes every shard, and returns all that runs.
func (t *Table) Close() Holders {
	t.mu.Lock()
	t.closed = true
	claims := slices.SortedFunc(maps.Values(t.claims), func(a, b *Claim) int { return int(a.Serial - b.Serial) })
	t.mu.Unlock()
	return t.CloseClaims(claims...)
}

// CloseClaims closes the shards of some claims, and returns what runs under them.
func (t *Table) CloseClaims(claims ...*Claim) Holders {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := Holders{table: t}
	for _, c := range claims {
		for i := range c.held.All() {
			if c.close(i); c.shards[i] != nil {
				all.slots = slices.AppendSeq(all.slots, c.shards[i].order.All)
			}
		}
	}
	return all
}

// Leavers returns up to most of the entities in shards, which are closed, that have not yet
// been asked to move.
func (c *Claim) Leavers(shards Set, most int) Holders {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	some := Holders{table: c.table}
	for i := range shards.All() {
		if c.shards[i] == nil {
			continue
		}
		for s := range c.shards[i].order.All {
			if len(some.slots) == most {
				return some
			}
			if !s.chosen {
				s.chosen, some.slots = true, append(some.slots, s)
			}
		}
	}
	return some
}

// nameSlot returns the slot of a name's claim, or nil once that has ended.
func (c *Claim) nameSlot() *slot {
	for _, sh := range c.shards {
		return sh.order.Front()
	}
	return nil
}

// Starting says that p, which is in its Init, is to hold the name of c.
func (c *Claim) Starting(p *core.Proc) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	if s := c.nameSlot(); s != nil {
		s.proc = p
	}
}

// Bind makes p the holder of c's name, and calls ended once it has exited or been released.
func (c *Claim) Bind(p *core.Proc, ended func()) {
	c.table.mu.Lock()
	s := c.nameSlot()
	c.table.mu.Unlock()
	s.ended = ended
	s.run(p)
}

// Release ends the claim on a name, whether or not it has a holder.
func (c *Claim) Release() {
	c.table.mu.Lock()
	s := c.nameSlot()
	if s == nil {
		c.table.mu.Unlock()
		return
	}
	watch := s.watch
	s.state = exited
	if s.pump(); watch != nil {
		watch.Unwatch()
	}
}
