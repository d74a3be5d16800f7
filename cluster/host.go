package cluster

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// A host takes a shard that has an owner only while it has fewer than maxLine claims, since a
	// key's first request may visit them all.
	maxLine = 8

	// tick is the time between a host's batches of moves, and between its writes of the shards
	// that have ended.
	tick = 100 * time.Millisecond
)

// A host is the process that claims a kind's shards for its node. The entities are run by the
// incarnation's table.
type host struct {
	hostConfig
	c    *Cluster
	p    *proc.Proc
	kind string
	spec func(string, Token) proc.Spec
	done func() // see beginServing

	// Guarded by the cluster's lock.
	term          *term // nil while there is no lease
	starts, moves uint64
}

// A term is a host under one incarnation. The cluster's lock guards it.
type term struct {
	host   *host
	inc    *incarnation
	runner placement.Host
	claims []*placement.Claim

	planned uint64        // the view's count of placements at the last plan, or zero before any
	replan  bool          // something else that bears on the plan has changed
	given   placement.Set // by the balancer
	full    bool
	closed  bool
}

func (h *host) init() (err error) {
	c := h.c
	c.update(func() {
		if c.hosts[h.kind] != nil {
			err = fmt.Errorf("cluster: this node hosts %q already: %w", h.kind, xtc.ErrNameTaken)
		} else {
			c.hosts[h.kind] = h
		}
	})
	if err != nil {
		return err
	}
	h.done = c.beginServing()
	h.p.AtExit(func(error) {
		h.endTerm().Kill()
		c.update(func() { delete(c.hosts, h.kind) })
		h.done()
	})
	if inc := c.current.Load(); inc.check() == nil && c.hosting.Err() == nil {
		_ = inc.sync(h.p, restartTime) // a claim that is made without hearing of another host only causes more moves
		h.beginTerm(inc)
	}
	return c.published(h.p, hostKeys+h.kind)
}

func (h *host) run(p *proc.Proc) error {
	c := h.c
	ctx, cancel := c.within(p, c.hosting)
	defer cancel()
	for ctx.Err() == nil {
		inc, err := c.living(ctx)
		if err != nil {
			break
		}
		h.beginTerm(inc).serve(ctx)
	}
	c.handOver(p, h.endTerm(), h.stopTime)
	h.done()
	c.sleep(p, forever) // after a drain, an exit would only make the supervisor try again
	return nil
}

// beginTerm returns the term under inc, which has made its first claim.
func (h *host) beginTerm(inc *incarnation) *term {
	h.c.mu.Lock()
	defer h.c.mu.Unlock()
	if h.term != nil {
		if h.term.inc == inc {
			return h.term
		}
		_, starts := h.term.inc.table.Load(&h.term.runner)
		h.starts += starts
	}
	t := &term{host: h, inc: inc}
	t.runner = placement.Host{Start: t.start, Changed: t.changed, StartTime: h.startTime, Max: h.maxEntities}
	h.term = t
	t.plan()
	return t
}

// endTerm withdraws the offer, closes every shard, and returns the entities.
func (h *host) endTerm() (all placement.Holders) {
	h.c.update(func() {
		if t := h.term; t != nil {
			t.closed = true
			t.inc.want(offerKey(hostKeys+h.kind, t.inc.id), "")
			all = t.inc.table.CloseClaims(t.claims...)
			t.dropEnded()
		}
	})
	return all
}

// start is placement.Host's.
func (t *term) start(ctx context.Context, key string, token int64) (*placement.Proc, error) {
	h, c := t.host, t.host.c
	if t.inc.checkLease() != nil {
		return nil, placement.ErrPass
	}
	spec := h.spec(key, Token(token))
	if spec == nil {
		return nil, invalid("nil Spec")
	}
	pid, err := spec.Start(ctx, proc.WithLoop((*xtc.Loop)(c.loop)), asHolder(h.p, h.kind+"/"+key))
	switch {
	case err != nil && c.loop.Closed():
		return nil, placement.ErrPass
	case err == nil && pid == proc.PID{}:
		return nil, invalid("the Spec started no process")
	}
	return procOf(pid), err
}

// changed is placement.Host's.
func (t *term) changed() {
	c := t.host.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if dropped := t.dropEnded(); dropped || !t.replan {
		t.replan = true
		c.changed.Broadcast()
	}
}

// serve follows the view until ctx or the lease ends.
func (t *term) serve(ctx context.Context) {
	h, c := t.host, t.host.c
	ctx, cancel := c.within(ctx, t.inc.leased)
	defer cancel()
	if h.movesPerSecond > 0 {
		var tasks placement.Tasks
		balancing, stop := context.WithCancel(t.inc.leased)
		tasks.Go(c.loop, func() { t.balance(balancing) })
		defer tasks.Wait(c.loop)
		defer stop()
	}
	var lastTick time.Time
	var budget float64
	for busy := false; ctx.Err() == nil; {
		limit := forever
		if busy {
			limit = tick - time.Since(lastTick)
		}
		_ = c.await(ctx, limit, "a change of shards", func() bool { return t.replan || t.planned != c.view.placements })
		var leavers []placement.Holders
		c.mu.Lock()
		t.plan()
		if busy = true; time.Since(lastTick) >= tick {
			lastTick = time.Now()
			t.publish()
			perTick := float64(h.movesPerSecond) * tick.Seconds()
			budget = min(budget, 1) + perTick
			leavers, busy = t.leavers(&budget)
		}
		c.mu.Unlock()
		for _, some := range leavers {
			t.move(some)
		}
	}
}

// The methods from here on are called with the lock held.

func (t *term) key(claim *placement.Claim) string {
	return shardsKey(t.host.kind, node.Ref{Node: t.inc.id, Serial: claim.Serial})
}

// dropEnded gives up the claims that have no shard left.
func (t *term) dropEnded() bool {
	before := len(t.claims)
	t.claims = slices.DeleteFunc(t.claims, func(claim *placement.Claim) bool {
		_, held := claim.State()
		if held == (placement.Set{}) {
			t.inc.want(t.key(claim), "")
			t.inc.claims--
		}
		return held == placement.Set{}
	})
	return len(t.claims) < before
}

// publish takes the shards that have ended out of the claims in etcd, which spares senders a visit.
func (t *term) publish() {
	for _, claim := range t.claims {
		if _, held := claim.State(); held != (placement.Set{}) {
			t.inc.want(t.key(claim), formatShards(held))
		}
	}
}

// plan makes the host's offer, closes the shards that have a newer claim, and claims those that
// are this host's to take.
func (t *term) plan() {
	h, c, inc := t.host, t.host.c, t.inc
	first := t.planned == 0
	if !t.replan && t.planned == c.view.placements {
		return
	}
	if t.planned, t.replan = c.view.placements, false; t.closed || inc.leased.Err() != nil || c.loop.Closed() {
		return
	}
	takers := t.offer()
	shards := c.view.kinds[h.kind]
	open := t.closeSucceeded(shards)
	var take placement.Set
	for i := range placement.Shards {
		if open.Has(i) || !slices.Contains(takers, inc.id) {
			continue
		}
		owner, short := shards.owner(i), len(shards.line(i)) < maxLine
		orphan := !slices.Contains(takers, owner)
		// With rebalancing, the balancer decides about a shard that has an owner.
		mayTake := orphan || short && (first || h.movesPerSecond == 0)
		if owner == inc.id || short && t.given.Has(i) || mayTake && preferredHost(takers, i) == inc.id {
			take.Add(i)
		}
	}
	if t.given = (placement.Set{}); take != (placement.Set{}) {
		claim := inc.table.ClaimShards(&t.runner, take)
		t.claims = append(t.claims, claim)
		inc.claims++
		inc.want(t.key(claim), formatShards(take))
	}
	t.dropEnded()
}

// offer publishes whether the host is full, and returns the hosts that take shards: those that
// are not, or all if every one is.
func (t *term) offer() (takers []node.ID) {
	h, inc := t.host, t.inc
	all := []node.ID{inc.id}
	for id, value := range h.c.view.offers[hostKeys+h.kind] {
		if id != inc.id {
			if all = append(all, id); !parseHostOffer(value).full {
				takers = append(takers, id)
			}
		}
	}
	count, _ := inc.table.Load(&t.runner)
	t.full = count >= h.maxEntities || t.full && len(takers) > 0 && count > placement.LowMark(h.maxEntities)
	inc.table.PassOn(&t.runner, len(takers) > 0)
	inc.want(offerKey(hostKeys+h.kind, inc.id), hostOffer{t.full, h.movesPerSecond > 0}.String())
	switch {
	case !t.full:
		return append(takers, inc.id)
	case len(takers) == 0:
		return all
	}
	return takers
}

// closeSucceeded closes each shard that has a claim newer than this host's, and returns those that
// are still open.
func (t *term) closeSucceeded(shards *shardMap) (stillOpen placement.Set) {
	for _, claim := range t.claims {
		var seen *shardClaim // nil until etcd has it
		if shards != nil {
			seen = shards.claims[t.key(claim)]
		}
		var succeeded placement.Set
		open, _ := claim.State()
		for i := range open.All() {
			if line := shards.line(i); seen != nil && len(line) > 0 && line[len(line)-1] != seen {
				succeeded.Add(i)
			} else {
				stillOpen.Add(i)
			}
		}
		claim.Close(succeeded)
	}
	return stillOpen
}

// preferredHost picks a host by rendezvous hashing. Shards spread evenly, and a change of hosts
// moves only those that it must.
func preferredHost(hosts []node.ID, shard int) (best node.ID) {
	var most uint64
	seed := placement.Mix(uint64(shard) + 1)
	for _, id := range hosts {
		if score := placement.Mix(seed ^ uint64(id)); score >= most {
			best, most = id, score
		}
	}
	return best
}
