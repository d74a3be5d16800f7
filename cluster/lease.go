package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
)

// A lease is cut in eighths. Each starts a renewal. Holders are stopped when six have
// passed since the sending of the last that succeeded, and killed at seven. etcd counts
// from when it got that renewal, which is later, so it still has at least one to go.
const (
	renewals   = 8
	freshUntil = 3 // a life begins only with a renewal that is newer
	stopAt     = 6
	killAt     = 7
)

// until returns the time left before so many eighths of the lease have passed.
func (lf *life) until(eighths int) time.Duration {
	lf.c.mu.Lock()
	defer lf.c.mu.Unlock()
	return lf.left(eighths)
}

// left is until for a caller with the lock.
func (lf *life) left(eighths int) time.Duration {
	return lf.ttl/renewals*time.Duration(eighths) - time.Since(lf.renewed)
}

// check says why lf may not hold anything now. It reads the clock, because a program
// that has been paused may get here before any timer has fired.
func (lf *life) check() error {
	if lf.until(stopAt) <= 0 {
		lf.lose(fmt.Errorf("%w: no renewal for %v", ErrLeaseLost, lf.ttl/renewals*stopAt))
	}
	if lf.c.staying.Err() != nil {
		return errLeft
	}
	return context.Cause(lf.leased)
}

// guard gives the lease up in time.
func (lf *life) guard() {
	for {
		select {
		case <-lf.leased.Done():
			return
		case <-time.After(lf.until(stopAt)):
			_ = lf.check()
		}
	}
}

// keep renews the lease. Renewals overlap, so that one which hangs holds up no other.
func (lf *life) keep() {
	for tick := time.NewTimer(lf.ttl / renewals); ; {
		select {
		case <-lf.leased.Done():
			return
		case <-tick.C:
			tick.Reset(lf.interval())
			lf.workers.Go(lf.renew)
		}
	}
}

// interval returns the time from a renewal to the next, which is halved while the last is
// unanswered. Requests go to etcd's members in turn, so on a busy node each renewal has one
// chance in three of meeting a member that hangs, and five tries would be too few.
func (lf *life) interval() time.Duration {
	eighth := lf.ttl / renewals
	if lf.until(1) < -eighth/2 {
		return eighth / 2
	}
	return eighth
}

// renew follows the renewal with a linearizable read in the same Raft term. A renewal
// does not go through Raft, and older releases of etcd let a deposed leader grant one.
func (lf *life) renew() {
	c, sent := lf.c, time.Now()
	joining := c.life.Load() != lf // and so perhaps not listed yet
	ctx, cancel := context.WithTimeout(clientv3.WithRequireLeader(lf.leased), lf.ttl/renewals*stopAt)
	defer cancel()
	renewal, err := c.etcd.KeepAliveOnce(ctx, lf.lease)
	if errors.Is(err, rpctypes.ErrLeaseNotFound) {
		lf.lose(errExpelled)
	}
	if err != nil {
		return
	}
	read, err := persist(ctx, lf.ttl/renewals/2, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return c.etcd.Get(ctx, c.root+memberKeys+lf.id.String(), clientv3.WithCountOnly())
	})
	switch {
	case err != nil:
	case read.Count == 0:
		if !joining {
			lf.lose(errExpelled)
		}
	case read.Header.RaftTerm == renewal.RaftTerm:
		c.mu.Lock()
		defer c.mu.Unlock()
		if sent.After(lf.renewed) && lf.leased.Err() == nil {
			lf.renewed = sent
		}
		if joining {
			c.changed.fire()
		}
	}
}

var errExpelled = fmt.Errorf("%w: etcd no longer lists this node", ErrLeaseLost)
