package cluster

import (
	"context"
	"sync"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
)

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

// offered and wanted are called with the lock held.

func (c *Cluster) offered(topic string) bool {
	return len(c.view.offers[topic]) > 0 || c.offers[topic] != nil
}

func (lf *life) wanted(topic string) node.Ref {
	if o := lf.c.offers[topic]; o != nil {
		return node.Ref{Node: lf.id, Serial: o.serial}
	}
	return node.Ref{}
}
