package cluster

import (
	"context"
	"errors"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/goxtc/goxtc/node"
)

// A node has one transaction under way, of at most maxBatch writes. A burst of claims
// then waits here. In etcd's queue it would hold up the renewals of every node.
//
// Each write names what it replaces, and so is harmless if it is repeated or late.
const maxBatch = 32

// A bid is one try to record a hold.
type bid struct {
	hold     *hold
	replaces int64 // the revision that the key must have, or zero if it must be absent
	verdict  chan verdict
}

// A verdict is an error, or the key as the bid left it; that is zero if it is absent.
type verdict struct {
	entry
	err error
}

// review, release and nudge are called with the lock held.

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

// write is the node's only writer: of offers, releases and bids.
func (lf *life) write() {
	c := lf.c
	for b := (backOff{}); lf.holding.Err() == nil; {
		t := lf.gather()
		if len(t.ops) == 0 {
			select {
			case <-lf.chores:
			case <-lf.holding.Done():
			}
			continue
		}
		resp, err := persist(lf.holding, c.cfg.Lease/4, func(ctx context.Context) (*clientv3.TxnResponse, error) {
			return c.etcd.Txn(ctx).Then(t.ops...).Commit()
		})
		if errors.Is(err, rpctypes.ErrLeaseNotFound) {
			lf.lose(errExpelled)
		}
		if err == nil {
			t.succeed(resp)
			b = backOff{}
			continue
		}
		if b.first() && lf.check() == nil {
			c.log.Error("etcd refuses a write", "reason", err)
		}
		lf.fail(t, err)
		b.sleep(lf.holding)
	}
}

// A batch is one transaction. The operations of its bids come last.
type batch struct {
	ops      []clientv3.Op
	topics   []string
	released []claim
	bids     []*bid
}

func (lf *life) gather() (t batch) {
	c := lf.c
	add := func(cond clientv3.Cmp, then clientv3.Op, otherwise ...clientv3.Op) {
		t.ops = append(t.ops, clientv3.OpTxn([]clientv3.Cmp{cond}, []clientv3.Op{then}, otherwise))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// An offer's write that fails has met a change, which the view will report for review.
	for topic := range lf.stale {
		if len(t.ops) == maxBatch {
			return t
		}
		delete(lf.stale, topic)
		t.topics = append(t.topics, topic)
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
	deleted := map[string]bool{} // etcd lets no transaction both put and delete a key
	for cl := range lf.released {
		if len(t.ops) == maxBatch {
			return t
		}
		delete(lf.released, cl)
		t.released, deleted[cl.key] = append(t.released, cl), true
		add(clientv3.Compare(clientv3.Value(c.root+cl.key), "=", cl.ref.String()), clientv3.OpDelete(c.root+cl.key))
	}
	for len(lf.bids) > 0 && len(t.ops) < maxBatch && !deleted[lf.bids[0].hold.key] {
		b := lf.bids[0]
		lf.bids[0], lf.bids = nil, lf.bids[1:]
		if key := c.root + b.hold.key; lf.holds[b.hold.key] == b.hold { // or it has been given up
			t.bids = append(t.bids, b)
			add(clientv3.Compare(clientv3.ModRevision(key), "=", b.replaces),
				clientv3.OpPut(key, b.hold.ref.String(), clientv3.WithLease(lf.lease)), clientv3.OpGet(key))
		}
	}
	return t
}

func (t batch) succeed(resp *clientv3.TxnResponse) {
	for i, b := range t.bids {
		var e entry
		if r := resp.Responses[len(t.ops)-len(t.bids)+i].GetResponseTxn(); r.Succeeded {
			e = entry{b.hold.ref, resp.Header.Revision}
		} else if kvs := r.Responses[0].GetResponseRange().Kvs; len(kvs) > 0 {
			e = entry{parseRef(string(kvs[0].Value)), kvs[0].ModRevision}
		}
		b.verdict <- verdict{entry: e}
	}
}

// fail tells the bidders, and keeps the rest for another try.
func (lf *life) fail(t batch, err error) {
	for _, b := range t.bids {
		b.verdict <- verdict{err: err}
	}
	lf.c.mu.Lock()
	defer lf.c.mu.Unlock()
	for _, topic := range t.topics {
		lf.review(topic)
	}
	for _, cl := range t.released {
		lf.release(cl)
	}
}
