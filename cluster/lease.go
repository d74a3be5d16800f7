package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/cluster/internal/store"
)

// A lease is cut in eighths. Each starts a renewal. Holders are stopped when six have
// passed since the sending of the last that succeeded, and killed at seven. etcd counts
// from when it got that renewal, which is later, so it still has at least one to go.
const (
	renewals   = 8
	freshUntil = 3 // an incarnation begins, and is ready, only with a renewal that is newer
	stopAt     = 6
	killAt     = 7
)

var errExpelled = fmt.Errorf("%w: etcd no longer lists this node", ErrLeaseLost)

// until returns the time left before so many eighths of the lease have passed.
func (inc *incarnation) until(eighths int) time.Duration {
	inc.c.mu.Lock()
	defer inc.c.mu.Unlock()
	return inc.left(eighths)
}

// left is until for a caller with the lock.
func (inc *incarnation) left(eighths int) time.Duration {
	return inc.ttl/renewals*time.Duration(eighths) - time.Since(inc.renewed)
}

// checkLease says why inc has no lease. It reads the clock, because a program that has been
// paused may get here before any timer has fired.
func (inc *incarnation) checkLease() error {
	if inc.until(stopAt) <= 0 {
		inc.leased.cancel(fmt.Errorf("%w: no renewal for %v", ErrLeaseLost, inc.ttl/renewals*stopAt))
	}
	return context.Cause(inc.leased)
}

// check says why inc may claim nothing now.
func (inc *incarnation) check() error {
	if err := inc.checkLease(); inc.c.staying.Err() == nil {
		return err
	}
	return errLeft
}

// guard gives the lease up in time, and then ends the holders.
func (inc *incarnation) guard() {
	for inc.checkLease() == nil {
		inc.c.sleep(inc.leased, inc.until(stopAt))
	}
	inc.c.update(func() {})
	all := inc.table.Close()
	all.Stop(context.Cause(inc.leased))
	if !all.Wait(inc.working, min(inc.until(killAt), inc.ttl/renewals)) {
		all.Kill()
	}
}

// renewLease starts the renewals. They overlap, so that one which hangs holds up no other.
func (inc *incarnation) renewLease() {
	for pause := inc.ttl / renewals; ; {
		if inc.c.sleep(inc.leased, pause); inc.leased.Err() != nil {
			return
		}
		pause = inc.interval()
		inc.spawn(inc.renew)
	}
}

// interval returns the time from a renewal to the next, which is halved while the last is
// unanswered. Requests go to etcd's members in turn, so on a busy node each renewal has one
// chance in three of meeting a member that hangs, and five tries would be too few.
func (inc *incarnation) interval() time.Duration {
	eighth := inc.ttl / renewals
	if inc.until(1) < -eighth/2 {
		return eighth / 2
	}
	return eighth
}

func (inc *incarnation) renew() {
	c, sent := inc.c, time.Now()
	ctx, cancel := context.WithTimeout(inc.leased, inc.ttl/renewals*stopAt)
	defer cancel()
	rev, err := c.env.Store.Renew(ctx, inc.lease)
	if errors.Is(err, store.ErrNoLease) {
		inc.leased.cancel(errExpelled)
	}
	if err != nil {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if sent.After(inc.renewed) && inc.leased.Err() == nil {
		inc.renewed = sent
	}
	if c.current.Load() != inc { // it is joining
		c.changed.Broadcast()
	}
	inc.expect(rev)
}
