package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Token is a fencing token. Each start of a singleton or an entity gets one that is
// greater than those of all its earlier starts. Send it with each write, and have the
// store refuse a token that is less than one it has seen.
//
// A singleton's is the revision at which etcd recorded its claim. An entity's has that of its
// shard's claim above 20 bits that count starts, so it needs a column of 64 bits.
type Token int64

// A hold is a claim on a name that this node has or is asking for. There is one to a name, and
// it is dropped only once its process has exited.
type hold struct {
	name    string
	claim   *placement.Claim
	standby bool

	// Guarded by the cluster's lock.
	pid proc.PID // of Register
	err error    // with which etcd refused the claim
}

// Register gives a process of this node a name, of 1 to 512 bytes, that no other in the
// cluster has. The name lasts until the process exits or [Cluster.Unregister]. So that
// no process believes it has a name that is another's, it is stopped if the node loses
// its lease or leaves.
//
// The error matches [xtc.ErrNameTaken], [xtc.ErrNoProc], [xtc.ErrInvalid] or, if the
// node has no lease now, [ErrLeaseLost].
func (c *Cluster) Register(ctx context.Context, name string, pid proc.PID) error {
	if err := checkName("name", name); err != nil {
		return err
	}
	inc := c.current.Load()
	if err := inc.check(); err != nil {
		return err
	}
	var h *hold
	err := c.checkLocal(pid)
	if err == nil {
		h, _, err = inc.acquire(ctx, name, false)
	}
	if err != nil {
		return fmt.Errorf("cluster: registering %q: %w", name, err)
	}
	inc.bind(h, pid)
	c.update(func() { h.pid = pid })
	return nil
}

// checkLocal says why pid is not a living process of this node.
func (c *Cluster) checkLocal(pid proc.PID) error {
	switch p := procOf(pid); {
	case p.Gone():
		return xtc.ErrNoProc
	case p.IsProxy() || p.Loop() != c.loop:
		return invalid("%v is not a process of this node", pid)
	}
	return nil
}

// Unregister frees a name that [Cluster.Register] gave on this node, and waits until etcd
// has recorded that. Any other name gives [xtc.ErrNoProc].
func (c *Cluster) Unregister(ctx context.Context, name string) error {
	inc := c.current.Load()
	c.mu.Lock()
	h := inc.holds[name]
	registered := h != nil && h.pid != proc.PID{}
	c.mu.Unlock()
	if !registered {
		return fmt.Errorf("cluster: %w: %q is not registered on this node", xtc.ErrNoProc, name)
	}
	inc.drop(h)
	ctx, cancel := c.within(ctx, inc.leased)
	defer cancel()
	return c.await(ctx, forever, "etcd", func() bool { return !inc.shows(h) })
}

// shows reports whether the view has h's claim. The lock is held.
func (inc *incarnation) shows(h *hold) bool {
	at := inc.c.view.names[h.name]
	return node.ID(at.Node) == inc.id && at.Serial == h.claim.Serial
}

// acquire claims a name. A standby waits until that is free. The caller must bind or drop the hold.
func (inc *incarnation) acquire(ctx context.Context, name string, standby bool) (h *hold, token Token, err error) {
	c := inc.c
	ctx, cancel := c.within(ctx, inc.holding)
	defer cancel()
	err = c.await(ctx, forever, "a name", func() bool {
		if old := inc.holds[name]; old != nil { // Register waits if that is on its way in or out
			return !standby && (old.standby || procOf(old.pid).Accepting())
		}
		h = &hold{name: name, claim: inc.table.ClaimName(name), standby: standby}
		inc.holds[name] = h
		inc.want(nameKeys+name, node.Ref{Node: inc.id, Serial: h.claim.Serial}.String())
		return true
	})
	switch {
	case err != nil:
		return nil, 0, err
	case h == nil:
		return nil, 0, errTaken(inc.id)
	}
	token, err = inc.awaitClaim(ctx, h)
	if lost := inc.check(); lost != nil {
		err = lost
	}
	if err != nil {
		inc.drop(h)
		return nil, 0, err
	}
	return h, token, nil
}

func errTaken(by node.ID) error { return fmt.Errorf("%w: on node %v", xtc.ErrNameTaken, by) }

// awaitClaim waits until the view has h's claim, or says why it will not.
func (inc *incarnation) awaitClaim(ctx context.Context, h *hold) (token Token, err error) {
	c := inc.c
	for synced := false; ; synced = true {
		var refused error
		if err := c.await(ctx, forever, "a name", func() bool {
			switch kv := c.view.keys[nameKeys+h.name]; {
			case inc.shows(h):
				token = Token(kv.Modified)
			case h.err != nil && (!h.standby || !errors.Is(h.err, store.ErrNoSpace)):
				refused = h.err
			case !h.standby && kv.Created != 0 && kv.Lease != inc.lease:
				refused = errTaken(parseRef(kv.Value).Node)
			}
			return token != 0 || refused != nil
		}); err != nil {
			return 0, err
		}
		if synced || !errors.Is(refused, xtc.ErrNameTaken) {
			return token, refused
		}
		if err := inc.sync(ctx, forever); err != nil {
			return 0, err
		}
	}
}

// bind makes h last as long as pid, and pid no longer than the lease.
func (inc *incarnation) bind(h *hold, pid proc.PID) {
	h.claim.Bind(procOf(pid), func() { inc.forget(h) })
}

func (inc *incarnation) drop(h *hold) {
	h.claim.Release()
	inc.forget(h)
}

func (inc *incarnation) forget(h *hold) {
	inc.c.update(func() {
		if inc.holds[h.name] == h {
			delete(inc.holds, h.name)
			inc.want(nameKeys+h.name, "")
		}
	})
}
