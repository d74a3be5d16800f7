package cluster

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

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
	lf := c.life.Load()
	if err := lf.check(); err != nil {
		return err
	}
	h, err := lf.acquire(ctx, nameKeys+name)
	if err == nil {
		if err = proc.Register(c.loop, localName(lf.id, h.key), pid); err == nil {
			lf.bind(h, pid, true)
			return nil
		}
		lf.drop(h, true)
	}
	return fmt.Errorf("cluster: registering %q: %w", name, err)
}

// Unregister frees a name that [Cluster.Register] gave on this node, and waits until etcd
// has recorded that. Any other name gives [xtc.ErrNoProc].
func (c *Cluster) Unregister(ctx context.Context, name string) error {
	lf, key := c.life.Load(), nameKeys+name
	c.mu.Lock()
	h := lf.holds[key]
	if h == nil || !h.registered {
		c.mu.Unlock()
		return fmt.Errorf("cluster: %w: %q is not registered on this node", xtc.ErrNoProc, name)
	}
	h.registered = false
	h.unwatch()
	proc.Unregister(c.loop, localName(lf.id, key))
	c.forget(key)
	c.mu.Unlock()
	lf.drop(h, true)
	ctx, cancel := within(ctx, lf.holding)
	defer cancel()
	return c.await(ctx, func() bool { return c.view.rev >= int64(h.token) && c.view.names[key].ref != h.ref })
}

// Named follows a name that was given by [Cluster.Register] or [Cluster.Singleton]. Once
// the holder is known, Resolve asks neither etcd nor the holder's node.
//
// While the holder cannot be reached, or a singleton is being handed over, Resolve waits,
// for three leases at most. If the name is simply free, it gives [xtc.ErrNoProc].
func (c *Cluster) Named(name string) proc.Addr {
	if err := checkName("name", name); err != nil {
		return badAddr{err}
	}
	return &named{c, name, nameKeys + name}
}

type named struct {
	c         *Cluster
	name, key string
}

func (a *named) String() string { return a.name }

func (a *named) Resolve(ctx context.Context) (proc.PID, error) {
	return a.c.resolve(ctx, a.key, a.search)
}

func (a *named) search(ctx context.Context, lf *life) (none proc.PID, err error) {
	c, topic := a.c, standbyKeys+a.name
	look := func() (e entry, expected bool) {
		c.mu.Lock()
		defer c.mu.Unlock()
		e = c.view.names[a.key]
		return e, e.rev != 0 || c.offered(topic)
	}
	e, expected := look()
	if !expected {
		if err := c.catchUp(ctx, a.key); err != nil {
			return none, err
		}
		if err := c.catchUpOffers(ctx, topic); err != nil {
			return none, err
		}
		e, expected = look()
	}
	if e.rev == 0 {
		if err = fmt.Errorf("%w: %q", xtc.ErrNoProc, a.name); expected {
			err = notYet{err}
		}
		return none, err
	}
	pid, err := lf.node.Named(e.ref.Node, localName(e.ref.Node, a.key)).Resolve(ctx)
	if err != nil {
		return none, notYet{err}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.view.names[a.key] != e || !accepting(pid) {
		return none, notYet{fmt.Errorf("%w: %q", xtc.ErrNoProc, a.name)}
	}
	c.remember(lf, a.key, pid)
	return pid, nil
}
