package cluster

import (
	"context"
	"maps"
	"slices"
	"strings"

	"go.etcd.io/etcd/api/v3/mvccpb"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

// A view is the watched keys as of one revision.
type view struct {
	rev     int64
	members map[node.ID]Member
	names   map[string]entry             // by key
	offers  map[string]map[node.ID]entry // by topic
}

type entry struct {
	ref node.Ref
	rev int64 // of its last change
}

type notMember struct{}

func (notMember) Error() string        { return "cluster: not a member" }
func (notMember) Is(target error) bool { return target == xtc.ErrNodeDown }

// load replaces the view, and makes lf the current life.
func (lf *life) load(snapshot *clientv3.GetResponse) {
	c := lf.c
	c.mu.Lock()
	c.life.Store(lf)
	old := c.view
	c.view = view{
		rev:     snapshot.Header.Revision,
		members: map[node.ID]Member{}, names: map[string]entry{}, offers: map[string]map[node.ID]entry{},
	}
	for _, kv := range snapshot.Kvs {
		lf.apply(kv, true)
	}
	for topic := range c.offers {
		lf.review(topic)
	}
	for key := range old.names {
		c.forget(key)
	}
	c.roster.fire()
	c.changed.fire()
	c.mu.Unlock()
	lf.expel(append(slices.Collect(maps.Keys(old.members)), lf.id))
}

// follow keeps the view up to date. A watch that ends for compaction starts over from a
// snapshot. One whose member has no leader, and so may be cut off, moves to another.
func (lf *life) follow() {
	c := lf.c
	for b := (backOff{}); lf.working.Err() == nil; b.sleep(lf.working) {
		c.mu.Lock()
		from := c.view.rev + 1
		c.mu.Unlock()
		ctx, cancel := context.WithCancel(clientv3.WithRequireLeader(lf.working))
		compacted := false
		for resp := range c.etcd.Watch(ctx, c.root+watched, clientv3.WithPrefix(), clientv3.WithRev(from)) {
			if resp.Err() != nil {
				compacted = resp.CompactRevision != 0
				break
			}
			lf.update(resp.Events)
			b = backOff{}
		}
		cancel()
		if compacted {
			if snapshot, err := c.get(lf.working, watched, clientv3.WithPrefix()); err == nil {
				lf.load(snapshot)
			}
		}
	}
}

func (lf *life) update(events []*clientv3.Event) {
	c := lf.c
	var gone []node.ID
	c.mu.Lock()
	for _, e := range events {
		if id := lf.apply(e.Kv, e.Type == clientv3.EventTypePut); id != 0 {
			gone = append(gone, id)
		}
		c.view.rev = e.Kv.ModRevision
	}
	c.changed.fire()
	c.mu.Unlock()
	lf.expel(gone)
}

// apply enters one key in the view, and returns the member that it removes, if any. A
// value that cannot be read counts as absent. The lock is held.
func (lf *life) apply(kv *mvccpb.KeyValue, put bool) (gone node.ID) {
	c, v := lf.c, &lf.c.view
	key := strings.TrimPrefix(string(kv.Key), c.root)
	if id, ok := strings.CutPrefix(key, memberKeys); ok {
		c.roster.fire()
		if m, ok := parseMember(id, kv.Value); ok && put {
			v.members[m.ID] = m
		} else if gone, ok := parseID(id); ok {
			delete(v.members, gone)
			return gone
		}
		return 0
	}
	e := entry{parseRef(string(kv.Value)), kv.ModRevision}
	put = put && e.ref.Node != 0
	if strings.HasPrefix(key, nameKeys) {
		c.forget(key)
		if delete(v.names, key); put {
			v.names[key] = e
		}
		if h := lf.holds[key]; put && e.ref.Node == lf.id && (h == nil || h.ref != e.ref) {
			lf.release(claim{key, e.ref}) // a request that had been given up on
		}
	} else if topic, id, ok := parseOffer(key); ok {
		switch {
		case !put:
			if delete(v.offers[topic], id); len(v.offers[topic]) == 0 {
				delete(v.offers, topic)
			}
		case v.offers[topic] == nil:
			v.offers[topic] = map[node.ID]entry{id: e}
		default:
			v.offers[topic][id] = e
		}
		if id == lf.id {
			lf.review(topic)
		}
	}
	return 0
}

// expel breaks the links to those of ids that are not members.
func (lf *life) expel(ids []node.ID) {
	for _, id := range ids {
		switch _, ok := lf.c.lookUp(id); {
		case ok:
		case id == lf.id:
			lf.lose(errExpelled)
		default:
			lf.node.Disconnect(id, notMember{})
		}
	}
}

// catchUp asks etcd for the keys that opts select, and waits until the view is as new
// as they are. It comes before any answer that something does not exist.
func (c *Cluster) catchUp(ctx context.Context, key string, opts ...clientv3.OpOption) error {
	resp, err := c.get(ctx, key, append(opts, clientv3.WithKeysOnly())...)
	if err != nil {
		return err
	}
	var rev int64
	for _, kv := range resp.Kvs {
		rev = max(rev, kv.ModRevision)
	}
	return c.await(ctx, func() bool { return c.view.rev >= rev })
}
