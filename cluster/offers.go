package cluster

import (
	"context"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
)

// maxBatch is how many writes share a transaction. By default etcd allows 128
// operations, less those of a nested transaction.
const maxBatch = 100

// An offer says that this node serves a topic. Unlike a claim it is not exclusive, and
// each new life makes it again.
type offer struct {
	serial uint64 // of the process to ask
	count  int
}

// offer publishes pid, which may be zero, under topic.
func (c *Cluster) offer(topic string, pid proc.PID) (withdraw func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	o := c.offers[topic]
	if o == nil {
		o = new(offer)
		c.offers[topic] = o
	}
	o.serial = c.life.Load().node.Export(pid).Serial
	o.count++
	c.life.Load().review(topic)
	return sync.OnceFunc(func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if o.count--; o.count == 0 {
			delete(c.offers, topic)
			c.life.Load().review(topic)
		}
	})
}

// published waits until etcd has the offer for topic. Without a lease there is nothing
// to wait for: the next life will make it.
func (c *Cluster) published(ctx context.Context, topic string) error {
	lf := c.life.Load()
	held, cancel := within(ctx, lf.holding)
	defer cancel()
	_ = c.await(held, func() bool { return lf.wanted(topic) == c.view.offers[topic][lf.id].ref })
	switch {
	case c.staying.Err() != nil:
		return errLeft
	case ctx.Err() != nil:
		return ended(ctx)
	}
	return nil
}

// catchUpOffers is catchUp for the offers of a topic. Its range leaves out most of the
// topics that this one is a prefix of.
func (c *Cluster) catchUpOffers(ctx context.Context, topic string) error {
	return c.catchUp(ctx, topic+"/0", clientv3.WithRange(c.root+topic+"/g"))
}

// offered, wanted, review and release are called with the lock held.

func (c *Cluster) offered(topic string) bool {
	return len(c.view.offers[topic]) > 0 || c.offers[topic] != nil
}

func (lf *life) wanted(topic string) node.Ref {
	if o := lf.c.offers[topic]; o != nil {
		return node.Ref{Node: lf.id, Serial: o.serial}
	}
	return node.Ref{}
}

func (lf *life) review(topic string) {
	lf.stale[topic] = struct{}{}
	lf.nudge()
}

func (lf *life) release(cl claim) {
	lf.released[cl] = struct{}{}
	lf.nudge()
}

func (lf *life) nudge() {
	select {
	case lf.chores <- struct{}{}:
	default:
	}
}

// tidy brings etcd in line with the offers, and deletes the claims that were dropped.
// Each write is conditional, and so harmless if it is repeated or late. An offer's that
// fails has met a change, which the view will report for another review.
func (lf *life) tidy() {
	c := lf.c
	for {
		select {
		case <-lf.chores:
		case <-lf.holding.Done():
			return
		}
		for ops := lf.batch(); len(ops) > 0; ops = lf.batch() {
			for b := (backOff{}); ; b.sleep(lf.holding) {
				_, err := persist(lf.holding, c.cfg.Lease, func(ctx context.Context) (*clientv3.TxnResponse, error) {
					return c.etcd.Txn(ctx).Then(ops...).Commit()
				})
				if lf.holding.Err() != nil {
					return
				}
				if err == nil {
					break
				}
				if b.first() {
					c.log.Error("etcd refuses a write", "reason", err)
				}
			}
		}
	}
}

func (lf *life) batch() (ops []clientv3.Op) {
	c := lf.c
	add := func(cond clientv3.Cmp, op clientv3.Op) {
		ops = append(ops, clientv3.OpTxn([]clientv3.Cmp{cond}, []clientv3.Op{op}, nil))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic := range lf.stale {
		if len(ops) == maxBatch {
			return ops
		}
		delete(lf.stale, topic)
		key, want, have := c.root+topic+"/"+lf.id.String(), lf.wanted(topic), c.view.offers[topic][lf.id]
		unchanged := clientv3.Compare(clientv3.ModRevision(key), "=", have.rev)
		switch want {
		case have.ref:
		case node.Ref{}:
			add(unchanged, clientv3.OpDelete(key))
		default:
			add(unchanged, clientv3.OpPut(key, want.String(), clientv3.WithLease(lf.lease)))
		}
	}
	for cl := range lf.released {
		if len(ops) == maxBatch {
			break
		}
		delete(lf.released, cl)
		key := c.root + cl.key
		add(clientv3.Compare(clientv3.Value(key), "=", cl.ref.String()), clientv3.OpDelete(key))
	}
	return ops
}
