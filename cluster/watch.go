package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

// maxStall bounds how long a watch may stay behind without progress, if an eighth of the lease
// is more.
const maxStall = 2 * time.Second

// A watcher is the state of keeping the view up to date. The cluster's lock guards it.
type watcher struct {
	watch   store.Watch // nil between two
	restart func()
	work    placement.Cond

	expected      int64  // a revision that etcd has reached
	asked, synced uint64 // calls of sync, and how many of them have been served
}

type notMember struct{}

func (notMember) Error() string        { return "cluster: not a member" }
func (notMember) Is(target error) bool { return target == xtc.ErrNodeDown }

// load replaces the view, and makes inc the current incarnation.
func (inc *incarnation) load(kvs []store.KV, rev int64) {
	c := inc.c
	var known []node.ID
	c.update(func() {
		c.current.Store(inc)
		known = append(slices.Sorted(maps.Keys(c.view.members)), inc.id)
		c.view.reset()
		inc.apply(kvs, rev)
		for topic, o := range c.offers {
			inc.want(offerKey(topic, inc.id), o.value)
		}
		inc.reviewAll()
		for topic := range c.watchers {
			c.wakeWatchers(topic)
		}
	})
	inc.expel(known, kvs)
}

// apply enters changes in the view, and returns the members that they concern. The lock is held.
func (inc *incarnation) apply(changes []store.KV, rev int64) (members []node.ID) {
	c := inc.c
	for _, kv := range changes {
		id, topic := c.view.apply(kv)
		if id != 0 {
			members = append(members, id)
		}
		c.wakeWatchers(topic)
		inc.review(kv.Key)
	}
	c.view.rev = max(c.view.rev, rev)
	return members
}

// expel breaks the links to those of ids that are not members. If the changes bring a member of
// a release that does not know this one's claims, this node steps down.
func (inc *incarnation) expel(ids []node.ID, changes []store.KV) {
	if err := checkMembers(changes); err != nil {
		inc.leased.cancel(fmt.Errorf("%w: %w", ErrLeaseLost, err))
	}
	for _, id := range ids {
		switch _, ok := inc.c.lookUp(id); {
		case ok:
		case id == inc.id:
			inc.leased.cancel(errExpelled)
		default:
			inc.node.Disconnect(id, notMember{})
		}
	}
}

// follow keeps the view up to date. A watch that ends for compaction starts over from a snapshot.
func (inc *incarnation) follow() {
	c := inc.c
	for tries := 0; inc.working.Err() == nil; tries++ {
		progressed, err := inc.followOnce()
		if progressed {
			tries = 0
		}
		if errors.Is(err, store.ErrCompacted) {
			if kvs, rev, err := c.env.Store.List(inc.working); err == nil {
				inc.load(kvs, rev)
			}
		}
		c.sleep(inc.working, c.backOff(tries))
	}
}

func (inc *incarnation) followOnce() (progressed bool, _ error) {
	c, w := inc.c, &inc.watcher
	ctx, cancel := context.WithCancel(inc.working)
	defer cancel()
	c.mu.Lock()
	after := c.view.rev
	w.watch, w.restart = nil, cancel
	c.mu.Unlock()
	watch := c.env.Store.Watch(ctx, after)
	defer watch.Close()
	c.mu.Lock()
	w.watch = watch
	c.mu.Unlock()
	for ; ; progressed = true {
		changes, rev, err := watch.Next()
		if err != nil {
			return progressed, err
		}
		var members []node.ID
		c.update(func() { members = inc.apply(changes, rev) })
		inc.expel(members, changes)
	}
}

// expect has the view brought up to a revision that etcd has reached. The lock is held.
func (inc *incarnation) expect(rev int64) {
	if w := &inc.watcher; rev > w.expected {
		w.expected = rev
		w.work.Broadcast()
	}
}

// sync waits until the view has all that etcd had at the call. It comes before any answer that
// something does not exist.
func (inc *incarnation) sync(ctx context.Context, limit time.Duration) error {
	c, w := inc.c, &inc.watcher
	c.mu.Lock()
	defer c.mu.Unlock()
	w.asked++
	w.work.Broadcast()
	ticket := w.asked
	err := c.changed.Wait(ctx, c.loop, &c.mu, limit, "etcd", func() bool { return w.synced >= ticket || c.current.Load() != inc })
	if err == nil && w.synced < ticket {
		return ErrLeaseLost
	}
	return err
}

// keepCurrent serves sync and expect. Calls that come together share one read.
func (inc *incarnation) keepCurrent() {
	c, w := inc.c, &inc.watcher
	for tries := 0; ; {
		var asked uint64
		var target int64
		var read bool
		if c.awaitOn(inc.working, &w.work, forever, "a revision to reach", func() bool {
			asked, target, read = w.asked, w.expected, w.asked > w.synced
			return read || target > c.view.rev
		}) != nil || inc.working.Err() != nil {
			return
		}
		if read {
			var err error
			if target, err = c.env.Store.Revision(inc.working); err != nil {
				c.sleep(inc.working, c.backOff(tries))
				tries++
				continue
			}
		}
		if tries = 0; inc.reach(target) && read {
			c.update(func() { w.synced = asked })
		}
	}
}

// reach waits for the view to get to a revision. A member of etcd that has stopped applying still
// answers pings, so a watch that makes no progress is moved to another.
func (inc *incarnation) reach(target int64) bool {
	c, w := inc.c, &inc.watcher
	stall := min(inc.ttl/renewals, maxStall)
	var last int64
	for tries, since := 0, time.Now(); inc.working.Err() == nil; tries++ {
		c.mu.Lock()
		rev, watch, restart := c.view.rev, w.watch, w.restart
		c.mu.Unlock()
		switch {
		case rev >= target:
			return true
		case rev != last:
			last, since = rev, time.Now()
		case time.Since(since) > stall && restart != nil:
			restart()
			tries, since = 0, time.Now()
		}
		if watch != nil {
			ctx, cancel := context.WithTimeout(inc.working, stall)
			watch.AskProgress(ctx)
			cancel()
		}
		_ = c.await(inc.working, min(c.backOff(tries+2), stall/2), "the watch", func() bool { return c.view.rev >= target })
	}
	return false
}
