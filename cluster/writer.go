package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
)

// A node has one transaction under way, of at most maxBatch writes. A burst then waits here. In
// etcd's queue it would hold up the renewals of every node.
const maxBatch = 32

// A writer makes an incarnation's keys in etcd what it wants them to be. Each write names the
// revision that it replaces. One that fails for that has met a change, which the view will report
// for review. The cluster's lock guards it.
type writer struct {
	wanted   map[string]string
	unwanted map[string]struct{} // its keys that the view has, and that are to go
	queued   map[string]struct{} // in puts
	puts     []string
	deletes  []string // apart from the puts, since etcd takes them when it is out of space
	writing  bool
	work     placement.Cond
}

func newWriter() writer {
	return writer{wanted: map[string]string{}, unwanted: map[string]struct{}{}, queued: map[string]struct{}{}}
}

// deleted reports whether etcd has none of the keys that are no longer wanted.
func (w *writer) deleted() bool { return len(w.unwanted) == 0 && !w.writing }

// The methods from here to write are called with the lock held.

// want sets the value of a key, or with "" deletes it.
func (inc *incarnation) want(key, value string) {
	w := &inc.writer
	if w.wanted[key] == value {
		return
	}
	if w.wanted[key] = value; value == "" {
		delete(w.wanted, key)
	}
	inc.review(key)
}

// has reports whether the view shows a key as it is wanted.
func (inc *incarnation) has(key string) bool {
	kv, value := inc.c.view.keys[key], inc.writer.wanted[key]
	return kv.Lease == inc.lease && kv.Value == value || value == "" && kv.Lease != inc.lease
}

// change returns the write that a key needs now. Another node's key is left alone.
func (inc *incarnation) change(key string) (_ store.Write, needed bool) {
	kv := inc.c.view.keys[key]
	needed = !inc.has(key) && !strings.HasPrefix(key, memberKeys) && (kv.Created == 0 || kv.Lease == inc.lease)
	return store.Write{Key: key, Value: inc.writer.wanted[key], Rev: kv.Modified}, needed
}

func (inc *incarnation) review(key string) {
	w := &inc.writer
	change, needed := inc.change(key)
	if delete(w.unwanted, key); !needed {
		return
	}
	_, queued := w.queued[key]
	switch {
	case change.Value == "":
		w.deletes, w.unwanted[key] = append(w.deletes, key), struct{}{}
	case !queued:
		w.puts, w.queued[key] = append(w.puts, key), struct{}{}
	}
	w.work.Broadcast()
}

// reviewAll follows a new snapshot, which does not show what has been deleted.
func (inc *incarnation) reviewAll() {
	w := &inc.writer
	w.puts = w.puts[:0]
	clear(w.queued)
	for _, key := range slices.Concat(slices.Sorted(maps.Keys(w.wanted)), slices.Sorted(maps.Keys(w.unwanted))) {
		inc.review(key)
	}
}

// gather takes the next transaction from the queues.
func (inc *incarnation) gather() (batch []store.Write) {
	w := &inc.writer
	for _, queue := range []*[]string{&w.deletes, &w.puts} {
		for len(*queue) > 0 && len(batch) < maxBatch {
			key := (*queue)[0]
			if *queue = (*queue)[1:]; queue == &w.puts {
				delete(w.queued, key)
			}
			change, needed := inc.change(key)
			if needed && (change.Value != "") == (queue == &w.puts) && !slices.Contains(batch, change) {
				batch = append(batch, change)
			}
		}
		if len(batch) > 0 {
			break
		}
	}
	return batch
}

// write is the node's only writer.
func (inc *incarnation) write() {
	c, w := inc.c, &inc.writer
	for tries := 0; inc.leased.Err() == nil; {
		var batch []store.Write
		if c.awaitOn(inc.leased, &w.work, forever, "a key to write", func() bool {
			batch = inc.gather()
			w.writing = len(batch) > 0
			return w.writing
		}) != nil {
			return
		}
		err := c.env.Store.Write(inc.leased, inc.lease, batch)
		c.update(func() {
			if w.writing = false; err != nil {
				inc.refused(batch, err)
			}
		})
		switch {
		case err == nil:
			tries = 0
		case errors.Is(err, store.ErrNoLease):
			inc.leased.cancel(errExpelled)
		default:
			if tries == 0 && inc.leased.Err() == nil {
				c.log.Error("etcd refuses a write", "reason", err)
			}
			_ = c.awaitOn(inc.leased, &w.work, c.backOff(tries), "the next try", func() bool {
				return batch[0].Value != "" && len(w.deletes) > 0
			})
			tries++
		}
	}
}

// refused queues a batch again, and tells those who wait for it. The lock is held.
func (inc *incarnation) refused(batch []store.Write, err error) {
	for _, change := range batch {
		if name, ok := strings.CutPrefix(change.Key, nameKeys); ok && inc.holds[name] != nil {
			inc.holds[name].err = err
		}
		inc.review(change.Key)
	}
	inc.c.refusals++
}

// An offer says that this node serves a topic. Unlike a claim it is not exclusive, and each new
// incarnation makes it again.
type offer struct {
	value string
	count int
}

func (c *Cluster) offer(topic, value string) (withdraw func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o, inc := c.offers[topic], c.current.Load()
	if o == nil {
		o = new(offer)
		c.offers[topic] = o
	}
	o.value = value
	o.count++
	inc.want(offerKey(topic, inc.id), value)
	c.wakeWatchers(topic)
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if o.count--; o.count == 0 {
			delete(c.offers, topic)
			inc := c.current.Load()
			inc.want(offerKey(topic, inc.id), "")
		}
	})
}

// published waits until etcd has the current incarnation's offer for a topic. It does not wait
// while there is no lease, or once etcd has refused a write: the offer is made when it can be.
func (c *Cluster) published(ctx context.Context, topic string) error {
	inc := c.current.Load()
	c.mu.Lock()
	defer c.mu.Unlock()
	refusals := c.refusals
	err := c.changed.Wait(ctx, c.loop, &c.mu, forever, "etcd", func() bool {
		return inc.has(offerKey(topic, inc.id)) || inc.leased.Err() != nil || c.refusals != refusals || c.staying.Err() != nil
	})
	if c.staying.Err() != nil {
		return errLeft
	}
	return err
}
