package node

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/pids"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Node speaks for one loop. A loop may have several. Its links are closed in order
// once the loop's last process has exited, so that peers learn of each exit.
type Node struct {
	cfg     Config
	loop    *core.Loop
	links   *linkSet
	enc     *encoding
	routes  *weakMap[ID, route]
	proxies *weakMap[Ref, remote]
	table   atomic.Pointer[placement.Table] // if it is a cluster's
	hellos  atomic.Uint64
	closed  atomic.Bool
}

// New returns a node with no links.
func New(l *xtc.Loop, c Config) (*Node, error) {
	if l == nil {
		return nil, invalid("nil loop")
	}
	loop := (*core.Loop)(l)
	if err := c.complete(loop); err != nil {
		return nil, err
	}
	enc, err := newEncoding(c.Encoding)
	if err != nil {
		return nil, err
	}
	h, err := linksOf(loop)
	if err != nil {
		return nil, err
	}
	strong := loop.Simulator() != nil // a simulation must not depend on the collector
	return &Node{
		cfg: c, loop: loop, links: h, enc: enc,
		routes: newWeakMap[ID, route](strong), proxies: newWeakMap[Ref, remote](strong),
	}, nil
}

// ID returns the node's ID.
func (n *Node) ID() ID { return n.cfg.ID }

// Links returns the links that are up, oldest first.
func (n *Node) Links() (up []*Link) {
	for _, l := range n.links.all() {
		if l.node == n && l.up() {
			up = append(up, (*Link)(l))
		}
	}
	return up
}

// Disconnect breaks the link to a node at once, or ends the dial for it. The reason
// is given beside [xtc.ErrNodeDown] to all with a link or monitor across it.
func (n *Node) Disconnect(id ID, reason error) {
	n.loop.SimEnter("disconnect", nil)
	if rt := n.routes.find(id); rt != nil {
		if l := rt.current(); l != nil {
			l.abort(reason)
		}
	}
}

// Close closes every link as [Link.Close] does, and allows no more.
func (n *Node) Close(ctx context.Context) error {
	n.loop.SimEnter("close a node", nil)
	n.closed.Store(true)
	var mine []*link
	for _, l := range n.links.all() {
		if l.node == n {
			mine = append(mine, l)
		}
	}
	return closeAll(ctx, mine)
}

// A Ref is a PID as plain data, for a place that nodes share, such as a database.
type Ref struct {
	Node   ID
	Serial uint64
}

// String returns NODE.SERIAL, in hexadecimal and decimal.
func (r Ref) String() string { return fmt.Sprintf("%v.%d", r.Node, r.Serial) }

func (r Ref) key() core.Key { return core.Key{Loop: uint64(r.Node), Serial: r.Serial} }

// Export returns the Ref by which any node can reach pid. That of the zero PID is zero.
func (n *Node) Export(pid proc.PID) Ref { return n.export(procOf(pid)) }

// Import returns the PID for r. Whether its process lives shows only when it is used.
func (n *Node) Import(r Ref) proc.PID {
	if r.Node == 0 || r.Serial == 0 {
		return proc.PID{}
	}
	return pidOf(n.resolve(r))
}

func procOf(pid proc.PID) *core.Proc { return core.PID(pid).Proc() }

func pidOf(p *core.Proc) proc.PID { return proc.PID(p.PID()) }

func (n *Node) export(p *core.Proc) Ref {
	if p == nil {
		return Ref{}
	}
	if r, ok := p.Remote().(*remote); ok && r.proxy == p && r.route.node == n {
		return r.ref
	}
	k := pids.Export(p)
	if k.Loop == n.loop.ID() && !p.IsProxy() {
		return Ref{n.cfg.ID, k.Serial}
	}
	return Ref{ID(k.Loop), k.Serial}
}

// localKey returns the key of the process that r names, if that is of n's loop.
func (n *Node) localKey(r Ref) (core.Key, bool) {
	own := core.Key{Loop: n.loop.ID(), Serial: r.Serial}
	return own, r.Node == n.cfg.ID || r.key() == own
}

// resolve returns the process or proxy that r, which is not zero, stands for here.
func (n *Node) resolve(r Ref) *core.Proc {
	if k, local := n.localKey(r); local {
		return pids.Import(k)
	}
	if n.cfg.Dial == nil && n.routes.find(r.Node) == nil {
		if p := pids.Lookup(r.key()); p != nil && n.sharesProxy(p) {
			return p
		}
	}
	return n.remote(r).localProc()
}

// sharesProxy reports whether n uses p, which another node of this program knows. Via is surer
// than another loop's link, and the runs of a simulation repeat each other's IDs.
func (n *Node) sharesProxy(p *core.Proc) bool {
	return !p.IsProxy() || p.Loop() == n.loop || n.cfg.Via == 0 && n.loop.Simulator() == nil && p.Loop().Simulator() == nil
}

func (n *Node) route(id ID) *route {
	return n.routes.get(id, func() *route { return &route{node: n, id: id} })
}

func (n *Node) remote(ref Ref) *remote {
	return n.proxies.get(ref, func() *remote {
		id := ref.Node
		if n.cfg.Via != 0 && n.routes.find(id) == nil {
			id = n.cfg.Via
		}
		r := &remote{route: n.route(id), ref: ref, window: maxWindow}
		r.proxy = n.loop.NewProxy(ref.key(), r, call.Elsewhere{})
		return r
	})
}
