package cluster

import (
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
)

var errDraining = errors.New("cluster: the node is draining")

// Ready says why the node should get no new work, for a readiness probe: it is draining or has
// left, it has lost its lease, or etcd has not renewed that for three eighths of its time. It does
// no I/O.
func (c *Cluster) Ready() error {
	inc := c.current.Load()
	if err := inc.check(); err != nil {
		return err
	}
	if c.hosting.Err() != nil || c.stopping.Load() {
		return errDraining
	}
	if late := -inc.until(freshUntil); late >= 0 {
		return fmt.Errorf("cluster: etcd has not renewed the lease for %v", (late + inc.ttl/renewals*freshUntil).Round(time.Millisecond))
	}
	return nil
}

// Stats are a node's figures. Package metrics gives them to Prometheus.
type Stats struct {
	_ struct{}

	Members    int
	Lease      time.Duration // as etcd granted it
	LeaseLeft  time.Duration // at least; zero once it has been given up
	LeasesLost uint64

	Kinds map[string]KindStats // that have a host on any node
}

// KindStats are the figures of one kind of entity.
type KindStats struct {
	_ struct{}

	Shards map[node.ID]int // how many of the 1,024 each node owns

	// These are of this node's present host.
	Entities      int
	Starts, Moves uint64 // a move is by WithRebalance, to another node
}

// Stats returns the node's figures. It does no I/O.
func (c *Cluster) Stats() Stats {
	c.mu.Lock()
	defer c.mu.Unlock()
	inc := c.current.Load()
	s := Stats{Members: len(c.view.members), Lease: inc.ttl, LeasesLost: c.leasesLost, Kinds: map[string]KindStats{}}
	if inc.leased.Err() == nil {
		s.LeaseLeft = max(inc.left(renewals), 0)
	}
	for kind, shards := range c.view.kinds {
		k := KindStats{Shards: map[node.ID]int{}}
		for i := range placement.Shards {
			if id := shards.owner(i); id != 0 {
				k.Shards[id]++
			}
		}
		s.Kinds[kind] = k
	}
	for kind, h := range c.hosts {
		k := s.Kinds[kind]
		if t := h.term; t != nil {
			k.Entities, k.Starts = t.inc.table.Load(&t.runner)
		}
		k.Starts, k.Moves = k.Starts+h.starts, h.moves
		s.Kinds[kind] = k
	}
	return s
}
