package cluster

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
)

// restartTime is how long a name or a kind that has lost its last holder, standby or host is
// expected to get another, as it does when a supervisor restarts that.
const restartTime = time.Second

// A view is the cluster's keys as of one revision. A value that cannot be read counts as absent.
type view struct {
	rev     int64
	keys    map[string]store.KV
	members map[node.ID]memberRecord
	names   map[string]placement.Place
	offers  map[string]map[node.ID]string // values, by topic
	kinds   map[string]*shardMap

	// These count changes, and carry over from one view to the next.
	roster, placements uint64

	vanished map[string]time.Time // the names and topics whose last key has just gone
	pruned   time.Time
}

// A shardMap is the claims on a kind's shards.
type shardMap struct {
	claims map[string]*shardClaim          // by key
	lines  [placement.Shards][]*shardClaim // oldest first
}

type shardClaim struct {
	placement.Place
	shards placement.Set
}

// line returns the claims on a shard. M may be nil.
func (m *shardMap) line(shard int) []*shardClaim {
	if m == nil {
		return nil
	}
	return m.lines[shard]
}

// owner returns the node of a shard's newest claim, or zero.
func (m *shardMap) owner(shard int) node.ID {
	if line := m.line(shard); len(line) > 0 {
		return node.ID(line[len(line)-1].Node)
	}
	return 0
}

// reset empties v.
func (v *view) reset() {
	*v = view{
		keys: map[string]store.KV{}, members: map[node.ID]memberRecord{}, names: map[string]placement.Place{},
		offers: map[string]map[node.ID]string{}, kinds: map[string]*shardMap{}, vanished: map[string]time.Time{},
		roster: v.roster + 1, placements: v.placements + 1,
	}
}

// apply enters one change, and returns the member or the topic that it concerns, if any.
func (v *view) apply(kv store.KV) (member node.ID, topic string) {
	if v.keys[kv.Key] = kv; kv.Created == 0 {
		delete(v.keys, kv.Key)
	}
	switch {
	case strings.HasPrefix(kv.Key, memberKeys):
		id, ok := parseID(kv.Key[len(memberKeys):])
		if !ok {
			return 0, ""
		}
		delete(v.members, id)
		if r, ok := parseMember(kv.Value); ok {
			v.members[id] = r
		}
		v.roster++
		return id, ""
	case strings.HasPrefix(kv.Key, shardKeys):
		v.applyShards(kv)
	case strings.HasPrefix(kv.Key, nameKeys):
		name, ref := kv.Key[len(nameKeys):], parseRef(kv.Value)
		if v.names[name] = (placement.Place{Node: uint64(ref.Node), Serial: ref.Serial, Rev: kv.Modified}); ref.Node == 0 {
			delete(v.names, name)
			v.vanish(kv.Key)
		}
	default:
		return 0, v.applyOffer(kv)
	}
	return 0, ""
}

func (v *view) applyOffer(kv store.KV) (topic string) {
	topic, id, ok := parseOffer(kv.Key)
	switch {
	case !ok:
		return ""
	case kv.Created == 0:
		if delete(v.offers[topic], id); len(v.offers[topic]) == 0 {
			delete(v.offers, topic)
			v.vanish(topic)
		}
	case v.offers[topic] == nil:
		v.offers[topic] = map[node.ID]string{id: kv.Value}
	default:
		v.offers[topic][id] = kv.Value
	}
	if strings.HasPrefix(topic, hostKeys) {
		v.placements++
	}
	return topic
}

func (v *view) applyShards(kv store.KV) {
	kind, claim, _ := strings.Cut(kv.Key[len(shardKeys):], "/")
	ref, m := parseRef(claim), v.kinds[kind]
	if ref.Node == 0 {
		return
	}
	if m == nil {
		m = &shardMap{claims: map[string]*shardClaim{}}
		v.kinds[kind] = m
	}
	v.placements++
	if old := m.claims[kv.Key]; old != nil {
		for i := range old.shards.All() {
			m.lines[i] = slices.DeleteFunc(m.lines[i], func(c *shardClaim) bool { return c == old })
		}
	}
	if kv.Created == 0 {
		if delete(m.claims, kv.Key); len(m.claims) == 0 {
			delete(v.kinds, kind)
		}
		return
	}
	c := &shardClaim{placement.Place{Node: uint64(ref.Node), Serial: ref.Serial, Rev: kv.Created}, parseShards(kv.Value)}
	m.claims[kv.Key] = c
	for i := range c.shards.All() {
		at := len(m.lines[i])
		for at > 0 && m.lines[i][at-1].Rev > c.Rev {
			at--
		}
		m.lines[i] = slices.Insert(m.lines[i], at, c)
	}
}

func (v *view) vanish(what string) {
	now := time.Now()
	if now.Sub(v.pruned) > restartTime {
		v.pruned = now
		for old := range v.vanished {
			if !v.restarting(old) {
				delete(v.vanished, old)
			}
		}
	}
	v.vanished[what] = now
}

func (v *view) restarting(what string) bool { return time.Since(v.vanished[what]) < restartTime }

// checkMembers says why this node cannot be in a cluster with the given keys.
func checkMembers(kvs []store.KV) error {
	for _, kv := range kvs {
		id, isMember := strings.CutPrefix(kv.Key, memberKeys)
		if !isMember {
			continue
		}
		if r, ok := parseMember(kv.Value); ok && !r.compatible() {
			return fmt.Errorf("%w: member %q (%s) speaks versions %d to %d of the cluster's format, and this node %d to %d; "+
				"stop all nodes of one release before starting the other",
				errors.ErrUnsupported, r.Name, id, r.Versions[0], r.Versions[1], oldestVersion, newestVersion)
		}
	}
	return nil
}
