package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// Of the hosts that rebalance, the one with the least ID counts everyone's entities each
// balanceEvery, and tells some to claim shards of others. A host then moves the entities of the
// shards that it no longer owns. Nothing unsafe follows if two hosts balance at once.
const balanceEvery = time.Second

// Balancing begins when a host is further than uneven from the mean, and goes on to half of that.
const uneven = 0.08

// A hostLoad is a host's entities in each shard, and how many it takes.
type hostLoad struct {
	Counts [placement.Shards]int
	Room   int
	Moves  uint64
}

type grant struct {
	Kind   string
	Shards placement.Set
}

// loadOf is served for the balancer, and for the live view.
func (c *Cluster) loadOf(_ context.Context, kind string) (load hostLoad, _ error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if h := c.hosts[kind]; h != nil && h.term != nil {
		load.Room, load.Moves = placement.LowMark(h.maxEntities), h.moves
		for _, claim := range h.term.claims {
			claim.Count(&load.Counts)
		}
	}
	return load, nil
}

// takeShards is served for the balancer.
func (c *Cluster) takeShards(_ context.Context, g grant) (struct{}, error) {
	c.update(func() {
		if h := c.hosts[g.Kind]; h != nil && h.term != nil {
			h.term.given, h.term.replan = g.Shards, true
		}
	})
	return struct{}{}, nil
}

func (t *term) balance(ctx context.Context) {
	c, kind := t.host.c, t.host.kind
	for {
		var hosts []node.ID
		var seen uint64
		leads := func() bool {
			if seen != c.view.placements {
				seen, hosts = c.view.placements, nil
				for id, value := range c.view.offers[hostKeys+kind] {
					if parseHostOffer(value) == (hostOffer{rebalances: true}) {
						hosts = append(hosts, id)
					}
				}
				slices.Sort(hosts)
			}
			return len(hosts) > 1 && hosts[0] == t.inc.id
		}
		if c.sleep(ctx, balanceEvery); ctx.Err() != nil || c.await(ctx, forever, "the lead in balancing", leads) != nil {
			return
		}
		t.balanceOnce(ctx, hosts)
	}
}

// balanceOnce does nothing if a host does not answer, and leaves the rest to the next round if a
// grant is lost.
func (t *term) balanceOnce(ctx context.Context, hosts []node.ID) {
	c, kind := t.host.c, t.host.kind
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Lease/4)
	defer cancel()
	var answers []svr.Future[hostLoad]
	for _, id := range hosts {
		answers = append(answers, loadMethod.Go(ctx, t.inc.serviceOf(id), kind))
	}
	var counts [placement.Shards]int
	shares := make([]share, len(hosts))
	for i, answer := range answers {
		load, err := answer.Wait(ctx)
		if err != nil {
			return
		}
		for shard, n := range load.Counts {
			counts[shard] += n
		}
		shares[i].room = load.Room
	}
	c.mu.Lock()
	shards := c.view.kinds[kind]
	for shard, n := range counts {
		if i, ok := slices.BinarySearch(hosts, shards.owner(shard)); ok && n > 0 {
			if shares[i].load += n; len(shards.line(shard)) < maxLine {
				shares[i].movable = append(shares[i].movable, shard)
			}
		}
	}
	c.mu.Unlock()
	evenOut(shares, &counts)
	for i, s := range shares {
		if s.gained != (placement.Set{}) {
			_, _ = takeMethod.Call(ctx, t.inc.serviceOf(hosts[i]), grant{kind, s.gained})
		}
	}
}

// A share is what a host will have once the moves that are under way have ended.
type share struct {
	load, room int
	movable    []int
	gained     placement.Set
}

// evenOut gives shards of the fullest host to the emptiest, while that helps.
func evenOut(shares []share, counts *[placement.Shards]int) {
	mean := 0.0
	for _, s := range shares {
		mean += float64(s.load) / float64(len(shares))
	}
	for slack := uneven; ; slack = uneven / 2 {
		var from, to *share
		for i := range shares {
			s := &shares[i]
			if len(s.movable) > 0 && (from == nil || s.load > from.load) {
				from = s
			}
			if s.load < s.room && (to == nil || s.load < to.load) {
				to = s
			}
		}
		if from == nil || to == nil || float64(from.load) <= mean*(1+slack) && float64(to.load) >= mean*(1-slack) {
			return
		}
		gap := from.load - to.load
		miss := func(shard int) int { return max(gap-2*counts[shard], 2*counts[shard]-gap) }
		best := slices.MinFunc(from.movable, func(a, b int) int { return cmp.Compare(miss(a), miss(b)) })
		if n := counts[best]; n >= gap || to.load+n > to.room {
			from.movable = nil // none of its shards helps
			continue
		}
		from.movable = slices.DeleteFunc(from.movable, func(shard int) bool { return shard == best })
		from.load -= counts[best]
		to.load += counts[best]
		to.gained.Add(best)
	}
}

// leavers picks as many entities as the budget allows from the shards that other hosts own, and
// reports whether there are such shards. The lock is held.
func (t *term) leavers(budget *float64) (picked []placement.Holders, more bool) {
	h := t.host
	if h.movesPerSecond == 0 {
		return nil, false
	}
	shards, offers := h.c.view.kinds[h.kind], h.c.view.offers[hostKeys+h.kind]
	for _, claim := range t.claims {
		var lost placement.Set
		open, held := claim.State()
		for i := range held.All() {
			// A host that is full has only passed its new starts on.
			if owner := shards.owner(i); !t.full && !open.Has(i) && owner != t.inc.id && parseHostOffer(offers[owner]) == (hostOffer{rebalances: true}) {
				lost.Add(i)
				more = true
			}
		}
		some := claim.Leavers(lost, int(*budget))
		*budget -= float64(some.Len())
		h.moves += uint64(some.Len())
		picked = append(picked, some)
	}
	return picked, more
}

// move stops entities, and starts each again wherever its key now leads.
func (t *term) move(some placement.Holders) {
	h, c := t.host, t.host.c
	for key, one := range some.All {
		c.loop.Go(func() {
			(*xtc.Loop)(c.loop).Mark(c.staying, fmt.Sprintf("move entity %q", h.kind+"/"+key))
			if !one.Retire(t.inc.leased, cmp.Or(h.stopTime, defaultStopTime)) && t.inc.leased.Err() == nil {
				c.kill(one)
			}
			ctx, cancel := context.WithTimeout(c.staying, c.patience())
			defer cancel()
			if _, err := c.Entity(h.kind, key).Resolve(ctx); err != nil && ctx.Err() == nil {
				c.log.Warn("moved entity did not start", "reason", err)
			}
		})
	}
}
