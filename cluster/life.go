package cluster

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

const (
	minJoinTime = 5 * time.Second
	leaveGrace  = 5 * time.Second // from Stop to Kill
)

// A life is one incarnation of a node: an ID, a lease and a set of links.
type life struct {
	c     *Cluster
	node  *node.Node
	id    node.ID
	lease clientv3.LeaseID
	ttl   time.Duration // as granted

	// leased ends when the lease is given up for lost, holding then or when leaving
	// begins, and working when the links have closed.
	leased, holding, working context.Context
	lose                     context.CancelCauseFunc
	retire                   func()
	workers                  sync.WaitGroup
	chores                   chan struct{} // wakes the writer

	// Guarded by the cluster's lock.
	renewed  time.Time // when the last renewal that succeeded was sent
	holds    map[string]*hold
	claims   uint64
	bids     []*bid
	released map[claim]struct{}
	stale    map[string]struct{} // topics whose offer may differ from etcd's
}

func (c *Cluster) newNode() (*node.Node, error) {
	return node.New(c.loop, node.Config{
		Name: c.cfg.Name, Encoding: c.cfg.Encoding, Timeout: c.cfg.Lease, Dial: c.dial, Admit: c.admit,
	})
}

// begin makes a new life the current one. A lease that runs out on the way is replaced.
func (c *Cluster) begin(ctx context.Context) (*life, error) {
	ctx, cancel := within(ctx, c.staying)
	defer cancel()
	ctx, cancel = context.WithTimeout(ctx, max(c.cfg.Lease, minJoinTime))
	defer cancel()
	for {
		lf, err := c.newLife(ctx)
		if err != nil {
			return nil, err
		}
		if err = lf.enter(ctx); err == nil {
			return lf, nil
		}
		lf.retire() // the lease runs out by itself
		if !errors.Is(err, ErrLeaseLost) && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
			return nil, err
		}
	}
}

// newLife returns a life whose lease is being renewed. It must be retired.
func (c *Cluster) newLife(ctx context.Context) (*life, error) {
	n, err := c.newNode()
	if err != nil {
		return nil, err
	}
	lf := &life{
		c: c, node: n, id: n.ID(), chores: make(chan struct{}, 1),
		holds: map[string]*hold{}, released: map[claim]struct{}{}, stale: map[string]struct{}{},
	}
	grant, err := persist(ctx, c.cfg.Lease/4, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		lf.renewed = time.Now()
		return c.etcd.Grant(ctx, int64(c.cfg.Lease/time.Second))
	})
	if err != nil {
		return nil, err
	}
	lf.lease, lf.ttl = grant.ID, time.Duration(grant.TTL)*time.Second

	var release, retire context.CancelFunc
	lf.working, retire = context.WithCancel(context.Background())
	lf.leased, lf.lose = context.WithCancelCause(context.Background())
	lf.holding, release = within(lf.leased, c.staying)
	lf.retire = func() {
		lf.lose(errLeft)
		release()
		retire()
		lf.workers.Wait()
	}
	lf.workers.Go(lf.keep)
	return lf, nil
}

// enter makes lf a member, and the current life.
func (lf *life) enter(ctx context.Context) error {
	c := lf.c
	ctx, cancel := within(ctx, lf.leased)
	defer cancel()
	_, err := persist(ctx, c.cfg.Lease/4, func(ctx context.Context) (*clientv3.PutResponse, error) {
		return c.etcd.Put(ctx, c.root+memberKeys+lf.id.String(), lf.member().record(), clientv3.WithLease(lf.lease))
	})
	if err != nil {
		return err
	}
	snapshot, err := c.get(ctx, watched, clientv3.WithPrefix())
	if err != nil {
		return err
	}
	// The time that it took to reach etcd counts against the lease, and may have used it up.
	if lf.until(1) <= 0 {
		lf.workers.Go(lf.renew)
	}
	if err := c.await(ctx, func() bool { return lf.left(freshUntil) > 0 }); err != nil {
		return err
	}
	lf.load(snapshot)
	lf.workers.Go(lf.guard)
	lf.workers.Go(lf.follow)
	lf.workers.Go(lf.write)
	return nil
}

func (lf *life) member() Member { return Member{ID: lf.id, Name: lf.c.cfg.Name, Addr: lf.c.addr} }

// vacate ends all holders, once holding has ended, and reports whether they have exited.
func (lf *life) vacate() bool {
	c := lf.c
	vacant := func(ctx context.Context, d time.Duration) bool {
		ctx, cancel := context.WithTimeout(ctx, d)
		defer cancel()
		return c.await(ctx, func() bool { return len(lf.holds) == 0 }) == nil
	}
	for _, pid := range lf.holders() {
		pid.Stop(lf.stopReason())
	}
	renewing, cancel := within(c.patient, lf.leased)
	defer cancel()
	if vacant(renewing, leaveGrace) || lf.leased.Err() != nil && vacant(c.patient, min(lf.until(killAt), lf.ttl/renewals)) {
		return true
	}
	for _, pid := range lf.holders() {
		pid.Kill()
	}
	if vacant(c.patient, lf.ttl/renewals) {
		return true
	}
	if c.patient.Err() == nil {
		c.log.Error("holders still run after being killed", "pids", lf.holders())
	}
	return false
}

func (lf *life) stopReason() error {
	if cause := context.Cause(lf.leased); errors.Is(cause, ErrLeaseLost) {
		return cause
	}
	return xtc.ErrShutdown
}

// end closes the links and, if no holder is left, revokes the lease. The links of a node
// that means to come back stay up until etcd answers: while etcd is down, nobody has
// declared it dead.
func (lf *life) end(vacant bool) error {
	c := lf.c
	defer lf.retire()
	_, _ = c.get(c.staying, memberKeys+lf.id.String())
	ctx, cancel := context.WithTimeout(c.patient, c.cfg.Lease)
	defer cancel()
	if lf.leased.Err() != nil && c.staying.Err() != nil { // etcd is probably still away
		defer time.AfterFunc(c.cfg.Lease/renewals, cancel).Stop()
	}
	_ = lf.node.Close(ctx) // breaks the links if it cannot close them
	if !vacant {
		return fmt.Errorf("cluster: leaving: a holder did not exit: %w", xtc.ErrTimeout)
	}
	_, err := persist(ctx, c.cfg.Lease/4, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		return c.etcd.Revoke(ctx, lf.lease)
	})
	if err != nil && !errors.Is(err, rpctypes.ErrLeaseNotFound) {
		return fmt.Errorf("cluster: leaving: revoking the lease: %w", err)
	}
	return nil
}

// living returns the current life, waiting for the next if that may hold nothing.
func (c *Cluster) living(ctx context.Context) (*life, error) {
	lf := c.life.Load()
	if lf.check() == nil {
		return lf, nil
	}
	ctx, cancel := within(ctx, c.staying)
	defer cancel()
	for lf.check() != nil {
		if err := c.await(ctx, func() bool { return c.life.Load() != lf }); err != nil {
			return nil, err
		}
		lf = c.life.Load()
	}
	return lf, nil
}
