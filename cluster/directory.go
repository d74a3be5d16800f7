package cluster

import (
	"cmp"
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// patience is how long a request waits for a holder. A hand-over takes one lease, and two if
// etcd changes its leader meanwhile, since that starts every lease afresh.
func (c *Cluster) patience() time.Duration { return 3 * max(c.cfg.Lease, 2*time.Second) }

// Named follows a name that was given by [Cluster.Register] or [Cluster.Singleton]. Calls and
// casts to it keep their order, and are handled once, through a restart or a hand-over. Its
// Resolve gives the PID of the present holder, and mail for that follows nothing.
//
// While the holder cannot be reached, or a singleton is being handed over, a request waits, for
// three leases at most. If the name has been free for a second, it gives [xtc.ErrNoProc].
func (c *Cluster) Named(name string) proc.Addr {
	if err := checkName("name", name); err != nil {
		return badAddr{err}
	}
	return &address{placement.Addr{Router: c.router, Dest: placement.Dest{Key: name}}}
}

// Entity returns the address of the entity of a kind with a key of 1 to 512 bytes, which is
// followed as [Cluster.Named] follows a name. A request starts the entity if there is none, on
// one of the nodes that run [Cluster.Entities] for that kind, and gets the error of a start that
// fails. If no node hosts the kind, it gives [xtc.ErrNoProc].
func (c *Cluster) Entity(kind, key string) proc.Addr {
	if err := cmp.Or(checkLabel("kind", kind), checkName("key", key)); err != nil {
		return badAddr{err}
	}
	return &address{placement.Addr{Router: c.router, Dest: placement.Dest{Kind: kind, Key: key}}}
}

type address struct{ placement.Addr }

func (a *address) Resolve(ctx context.Context) (proc.PID, error) {
	p, err := a.Find(ctx)
	return pidOf(p), err
}

// badAddr is an address that was made from a bad argument.
type badAddr struct{ err error }

func (a badAddr) Resolve(context.Context) (proc.PID, error) { return proc.PID{}, a.err }

// A directory is a Cluster as its router sees it.
type directory Cluster

func (d *directory) Next(dest placement.Dest, after int64) (placement.Place, bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.view.next(dest, after)
}

func (v *view) next(d placement.Dest, after int64) (placement.Place, bool) {
	if d.Kind == "" {
		if at := v.names[d.Key]; at.Rev > after {
			return at, true
		}
	} else {
		for _, claim := range v.kinds[d.Kind].line(placement.ShardOf(d.Key)) {
			if claim.Rev > after {
				return claim.Place, true
			}
		}
	}
	return placement.Place{}, false
}

// expected reports whether d has a holder, or is likely to get one. The lock is held.
func (c *Cluster) expected(d placement.Dest) bool {
	v, topic := &c.view, hostKeys+d.Kind
	if d.Kind == "" {
		if topic = standbyKeys + d.Key; v.names[d.Key].Rev != 0 || v.restarting(nameKeys+d.Key) {
			return true
		}
	}
	return len(v.offers[topic]) > 0 || c.offers[topic] != nil || v.restarting(topic) || c.hosts[d.Kind] != nil && c.hosting.Err() == nil
}

func (d *directory) Await(ctx context.Context, s placement.Search) error {
	c := (*Cluster)(d)
	var found, expected bool
	look := func() bool {
		at, ok := c.view.next(s.Dest, s.After)
		found, expected = ok && at != s.Unreachable, ok || c.expected(s.Dest)
		return found || !expected
	}
	pause := restartTime / 4
	if s.Unreachable.Node != 0 {
		pause = c.backOff(s.Tries)
	}
	if _ = c.await(ctx, pause, "a holder", look); expected || c.current.Load().sync(ctx, restartTime) != nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch look(); {
	case expected:
		return nil
	case s.Kind == "":
		return xtc.ErrNoProc
	}
	return fmt.Errorf("%w: no node hosts %q", xtc.ErrNoProc, s.Kind)
}

func (d *directory) Reach(id uint64) (placement.Port, *placement.Table) {
	inc := d.current.Load()
	if node.ID(id) == inc.id && d.env.Echo == nil {
		return inc.port, inc.table
	}
	return inc.port, nil
}

// NamedOn follows a local name on one member, as [proc.Named] does on that node's loop.
func (c *Cluster) NamedOn(id node.ID, name string) proc.Addr {
	return &localName{c: c, id: id, name: name}
}

// A localName is a name on a given node, as seen from each of this node's incarnations.
type localName struct {
	c    *Cluster
	id   node.ID
	name string
	last atomic.Pointer[boundName]
}

type boundName struct {
	inc  *incarnation
	addr proc.Addr
}

func (a *localName) String() string { return fmt.Sprintf("%s@%v", a.name, a.id) }

func (a *localName) Resolve(ctx context.Context) (proc.PID, error) {
	b := a.last.Load()
	if inc := a.c.current.Load(); b == nil || b.inc != inc {
		b = &boundName{inc, inc.node.Named(a.id, a.name)}
		a.last.Store(b)
	}
	return b.addr.Resolve(ctx)
}
