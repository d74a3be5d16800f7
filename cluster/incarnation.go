package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

const minJoinTime = 5 * time.Second

// An incarnation is a node under one ID: a lease, a set of links, and the claims made with them.
type incarnation struct {
	c     *Cluster
	node  *node.Node
	port  placement.Port
	table *placement.Table
	id    node.ID
	lease store.Lease
	ttl   time.Duration // as granted

	leased  phase           // ends when the lease is given up for lost
	holding context.Context // then, or when leaving begins
	working phase           // when the links have closed
	release func()          // frees holding
	tasks   placement.Tasks

	// Guarded by the cluster's lock.
	renewed time.Time        // when the last renewal that succeeded was sent
	holds   map[string]*hold // by name
	claims  int              // on shards
	writer  writer
	watcher watcher
}

func (c *Cluster) newNode() (*node.Node, error) {
	return node.New((*xtc.Loop)(c.loop), node.Config{
		Name: c.cfg.Name, Encoding: c.cfg.Encoding, Timeout: c.cfg.Lease, Dial: c.dial, Admit: c.admit,
	})
}

// begin makes a new incarnation the current one. A lease that runs out on the way is replaced.
func (c *Cluster) begin(ctx context.Context) (*incarnation, error) {
	for {
		kvs, _, err := c.env.Store.List(ctx)
		if err == nil {
			err = checkMembers(kvs) // before this node's own key disturbs them
		}
		if err != nil {
			return nil, err
		}
		inc, err := c.newIncarnation(ctx)
		if err != nil {
			return nil, err
		}
		if err = inc.enter(ctx); err == nil {
			return inc, nil
		}
		inc.stop() // the lease runs out by itself
		if !errors.Is(err, ErrLeaseLost) && !errors.Is(err, store.ErrNoLease) {
			return nil, err
		}
	}
}

// newIncarnation returns one whose lease is being renewed. It must be stopped.
func (c *Cluster) newIncarnation(ctx context.Context) (*incarnation, error) {
	n, err := c.newNode()
	if err != nil {
		return nil, err
	}
	inc := &incarnation{c: c, node: n, port: placement.PortOf(n), id: n.ID(), renewed: time.Now(), holds: map[string]*hold{}}
	inc.table, inc.writer = placement.NewTable(c.loop, inc.port), newWriter()
	if inc.lease, inc.ttl, err = c.env.Store.Grant(ctx, c.cfg.Lease); err != nil {
		return nil, err
	}
	inc.leased, inc.working = newPhase(context.Background()), newPhase(context.Background())
	inc.holding, inc.release = c.within(inc.leased, c.staying)
	inc.spawn(inc.renewLease)
	return inc, nil
}

func (inc *incarnation) spawn(f func()) { inc.tasks.Go(inc.c.loop, f) }

// stop ends inc's goroutines.
func (inc *incarnation) stop() {
	inc.leased.end()
	inc.working.end()
	inc.release()
	inc.tasks.Wait(inc.c.loop)
}

// enter makes inc a member, and the current incarnation.
func (inc *incarnation) enter(ctx context.Context) error {
	c := inc.c
	ctx, cancel := c.within(ctx, inc.leased)
	defer cancel()
	err := c.env.Store.Write(ctx, inc.lease, []store.Write{{Key: memberKeys + inc.id.String(), Value: inc.record().String()}})
	var kvs []store.KV
	var rev int64
	if err == nil {
		kvs, rev, err = c.env.Store.List(ctx)
	}
	if err == nil {
		err = checkMembers(kvs)
	}
	if err == nil {
		// The time that it took to reach etcd counts against the lease, and may have used it up.
		if inc.until(1) <= 0 {
			inc.spawn(inc.renew)
		}
		err = c.await(ctx, forever, "a renewal", func() bool { return inc.left(freshUntil) > 0 })
	}
	if err == nil && c.env.Echo != nil {
		err = inc.port.LinkToSelf(c.env.Echo())
	}
	if err != nil {
		if ctx.Err() != nil {
			return ended(ctx)
		}
		return err
	}
	inc.load(kvs, rev)
	inc.spawn(inc.guard)
	inc.spawn(inc.follow)
	inc.spawn(inc.keepCurrent)
	inc.spawn(inc.write)
	return nil
}

func (inc *incarnation) record() memberRecord {
	c := inc.c
	return memberRecord{c.cfg.Name, c.env.Network.Addr(), [2]int{oldestVersion, newestVersion}, inc.node.Export(c.service).Serial}
}

// drained reports whether inc has no claim left but its registered names, and etcd knows that. The
// lock is held.
func (inc *incarnation) drained() bool {
	return inc.leased.Err() != nil || inc.claims == 0 && inc.writer.deleted()
}

// awaitVacancy closes inc's table, and reports whether all holders have exited within limit, or
// else within an eighth of the lease of being killed for its loss.
func (inc *incarnation) awaitVacancy(limit time.Duration) bool {
	return inc.table.Close().Wait(context.Background(), min(limit, max(inc.until(killAt), 0)+inc.ttl/renewals))
}

// end closes the links and, if no holder is left, revokes the lease. Each step takes limit at most.
func (inc *incarnation) end(limit time.Duration) error {
	defer inc.stop()
	vacant := inc.awaitVacancy(min(limit, hurryTime))
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if !vacant {
		// A goodbye would tell the peers that none of their requests can still start here.
		err := fmt.Errorf("cluster: leaving: a holder did not exit when it was killed: %w", xtc.ErrTimeout)
		inc.c.log.Error("holders still run after being killed", "count", inc.table.Close().Len())
		for _, l := range inc.node.Links() {
			inc.node.Disconnect(l.Peer().ID, err)
		}
		_ = inc.node.Close(ctx)
		return err
	}
	_ = inc.node.Close(ctx) // breaks the links if it cannot close them
	inc.leased.end()        // or the end of its keys would look like a loss
	if err := inc.c.env.Store.Revoke(ctx, inc.lease); err != nil {
		return fmt.Errorf("cluster: leaving: revoking the lease: %w", err)
	}
	return nil
}

// living returns the current incarnation, waiting for the next if that may hold nothing.
func (c *Cluster) living(ctx context.Context) (*incarnation, error) {
	inc := c.current.Load()
	if inc.check() == nil {
		return inc, nil
	}
	ctx, cancel := c.within(ctx, c.staying)
	defer cancel()
	for inc.check() != nil {
		if err := c.await(ctx, forever, "a lease", func() bool { return c.current.Load() != inc }); err != nil {
			return nil, err
		}
		inc = c.current.Load()
	}
	return inc, nil
}
