package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"maps"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Entity returns the address of the entity of a kind with a key of 1 to 512 bytes. Resolve
// starts it if there is none, on one of the nodes that run [Cluster.Entities] for that
// kind, and gives the error of a start that fails. Once the entity is known, Resolve asks
// neither etcd nor its node.
//
// While its node cannot be reached, Resolve waits for the hand-over, for three leases at
// most. If no node hosts the kind, it gives [xtc.ErrNoProc].
func (c *Cluster) Entity(kind, key string) proc.Addr {
	if err := cmp.Or(checkLabel("kind", kind), checkName("key", key)); err != nil {
		return badAddr{err}
	}
	return &entity{c, kind, key, entityKey(kind, key)}
}

func entityKey(kind, key string) string { return entityKeys + kind + "/" + key }

type entity struct {
	c                *Cluster
	kind, key, claim string
}

func (a *entity) String() string { return a.kind + "/" + a.key }

func (a *entity) Resolve(ctx context.Context) (proc.PID, error) {
	return a.c.resolve(ctx, a.claim, a.search)
}

func (a *entity) hosts() (hosts map[node.ID]entry, expected bool) {
	a.c.mu.Lock()
	defer a.c.mu.Unlock()
	return maps.Clone(a.c.view.offers[hostKeys+a.kind]), a.c.offered(hostKeys + a.kind)
}

// search asks the hosts, the key's favourite first. Only the claim in etcd decides who
// holds an entity, so any host will do: it starts the entity or says who has.
func (a *entity) search(ctx context.Context, lf *life) (none proc.PID, err error) {
	c := a.c
	hosts, expected := a.hosts()
	if !expected {
		if err := c.catchUpOffers(ctx, hostKeys+a.kind); err != nil {
			return none, err
		}
		hosts, expected = a.hosts()
	}
	last := fmt.Errorf("%w: no node hosts %q", xtc.ErrNoProc, a.kind)
	if !expected {
		return none, last
	}
	for id, referred := favourite(hosts, a.key), false; hosts[id].rev != 0; {
		answer, err := activate.Call(ctx, lf.node.Import(hosts[id].ref), a.key)
		delete(hosts, id)
		switch ref := parseRef(answer); {
		case errors.Is(err, errStart):
			return none, errors.Unwrap(err)
		case err != nil && (referred || ctx.Err() != nil):
			return none, notYet{errors.Unwrap(err)}
		case err != nil:
			id, last = favourite(hosts, a.key), errors.Unwrap(err)
		case ref.Serial == 0:
			if id, referred = ref.Node, true; !errors.Is(last, xtc.ErrNodeDown) {
				last = fmt.Errorf("%w: %v is held by %v, which does not answer for it", xtc.ErrNoProc, a, id)
			}
		default:
			pid := lf.node.Import(ref)
			if !accepting(pid) {
				return none, notYet{fmt.Errorf("%w: %v exits as soon as it has started", xtc.ErrNoProc, a)}
			}
			c.mu.Lock()
			defer c.mu.Unlock()
			c.remember(lf, a.claim, pid)
			return pid, nil
		}
	}
	return none, notYet{last}
}

// favourite picks a host by rendezvous hashing, or zero if there is none. Keys spread
// evenly, and a change of hosts moves only the keys that it must.
func favourite(hosts map[node.ID]entry, key string) (best node.ID) {
	h := fnv.New64a()
	h.Write([]byte(key))
	var most uint64
	for id := range hosts {
		x := h.Sum64() ^ uint64(id) // then SplitMix64's finaliser, which leaves no ties
		x = (x ^ x>>30) * 0xbf58476d1ce4e5b9
		x = (x ^ x>>27) * 0x94d049bb133111eb
		if x ^= x >> 31; x >= most {
			best, most = id, x
		}
	}
	return best
}
