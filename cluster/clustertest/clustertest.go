// Package clustertest runs a cluster of several nodes inside a simulation of package sim.
//
// Each node has a loop of its own and joins as a real one does. Links and the codec are the real
// ones. Only etcd and the sockets are stand-ins: each message on them takes up to 1 ms of virtual
// time, and one in 16 takes up to 20 ms. The options of package sim for its own network do not
// apply to them.
//
// By default a request to a name or an entity crosses the codec even if its holder is on the same
// node, so that a test shows what would change if it were placed elsewhere.
package clustertest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/internal/env"
	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

// grace is the virtual time that each node gets to shut down at the end of a run.
const grace = 30 * time.Second

// Config describes every node of a Net. The zero Config works.
type Config struct {
	_ struct{}

	// Tree, if set, gives what each node serves, as in [cluster.Run].
	Tree func(*cluster.Cluster) sup.Tree

	// Lease and Encoding are those of [cluster.Config].
	Lease    time.Duration
	Encoding node.Encoding

	// DirectLocal gives requests to a holder on the same node as they are, as a real node does.
	DirectLocal bool
}

// A Net is a simulated etcd, and the nodes that use it.
type Net struct {
	cfg   Config
	loop  *placement.Loop
	store *store.Memory

	mu      sync.Mutex
	changed placement.Cond // of what can reach what, or a listener's queue
	nodes   []*Node
	conns   []*conn
	cuts    map[[2]*Node]int
	undo    []func() // of each fault
}

// New returns a Net with no nodes, which ends with p. It panics if p is not simulated.
func New(p *proc.Proc, cfg Config) *Net {
	l := (*placement.Loop)(p.Loop())
	if l.Simulator() == nil {
		panic("clustertest: the process is not in a simulation")
	}
	n := &Net{cfg: cfg, loop: l, store: store.NewMemory(l), cuts: map[[2]*Node]int{}}
	p.AtExit(func(error) { n.end() })
	return n
}

// A Node is one member of a Net. Its Drain and Leave are those of its Cluster.
type Node struct {
	*cluster.Cluster
	net     *Net
	name    string
	machine *placement.Machine
	client  *store.Client
	tree    proc.PID

	// Guarded by the Net's lock.
	backlog         []*conn
	listening, gone bool
	revive          func() // set once it has been killed
}

// Add starts a node, named "n1", "n2" and so on. It returns once that has joined and its tree has
// started.
func (n *Net) Add(ctx context.Context) (*Node, error) {
	m := &Node{net: n, listening: true}
	n.mu.Lock()
	m.name = fmt.Sprint("n", len(n.nodes)+1)
	m.machine = placement.NewMachine(n.loop, n.loop.Logger().With("on", m.name))
	m.client = n.store.Connect(m.machine.Loop, n.delay)
	n.nodes = append(n.nodes, m)
	n.mu.Unlock()

	e := &env.Env{Store: m.client, Network: (*network)(m)}
	if !n.cfg.DirectLocal {
		e.Echo = m.echo
	}
	c, err := cluster.Join(env.With(ctx, e), m.Loop(), cluster.Config{
		Cluster: "test", Name: m.name, Endpoints: []string{"localhost:2379"}, Lease: n.cfg.Lease, Encoding: n.cfg.Encoding,
	})
	var tree proc.PID
	if err == nil && n.cfg.Tree != nil {
		tree, err = n.cfg.Tree(c).Start(ctx, proc.WithLoop(m.Loop()))
	}
	if err != nil {
		return nil, errors.Join(err, m.Shutdown(context.WithoutCancel(ctx)))
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	m.Cluster, m.tree = c, tree
	return m, nil
}

// Nodes returns those that have been neither killed nor shut down, oldest first.
func (n *Net) Nodes() []*Node {
	n.mu.Lock()
	defer n.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(n.nodes), func(m *Node) bool { return m.gone || m.Cluster == nil })
}

// Loop returns the node's loop, on which to start its callers.
func (m *Node) Loop() *xtc.Loop { return (*xtc.Loop)(m.machine.Loop) }

// String returns the node's name.
func (m *Node) String() string { return m.name }

// Shutdown ends the node in order, as [cluster.Run] does: it stops the tree, and then the loop.
func (m *Node) Shutdown(ctx context.Context) error {
	m.net.change(func() { m.gone = true })
	m.tree.Stop(xtc.ErrShutdown)
	late := m.tree.Wait(ctx)
	err := errors.Join(late, m.Loop().Shutdown(ctx))
	m.net.loop.SimEnter("", nil)
	if err == nil && m.Cluster != nil {
		err = m.Leave(ctx) // which has happened, and so only gives the result
	}
	return err
}

// Kill ends the node as SIGKILL does: its connections break, and none of its code runs again, not
// even a Terminate, until the Net ends.
func (m *Node) Kill() {
	n := m.net
	n.loop.SimEnter("kill node "+m.name, nil)
	n.change(func() {
		if m.revive != nil {
			return
		}
		for _, c := range n.conns {
			if c.at == m {
				c.hangUp()
			}
		}
		m.gone, m.listening, m.revive = true, false, m.machine.Freeze()
		m.client.Cut()
	})
}

// Freeze stops the node's code as SIGSTOP does, until thaw is called. Its clock runs on.
func (m *Node) Freeze() (thaw func()) { return m.net.fault("freeze "+m.name, m.machine.Freeze) }

// CutEtcd cuts the node off from etcd until heal is called.
func (m *Node) CutEtcd() (heal func()) { return m.net.fault("cut "+m.name+" from etcd", m.client.Cut) }

// Cut holds up all traffic between two nodes until heal is called.
func (n *Net) Cut(a, b *Node) (heal func()) {
	return n.fault(fmt.Sprint("cut ", a, " from ", b), func() func() {
		add := func(count int) {
			n.change(func() {
				n.cuts[[2]*Node{a, b}] += count
				n.cuts[[2]*Node{b, a}] += count
			})
		}
		add(1)
		return func() { add(-1) }
	})
}

// Partition cuts some nodes off from etcd, and from the others that there are now, until heal is
// called. They still reach each other.
func (n *Net) Partition(nodes ...*Node) (heal func()) {
	n.mu.Lock()
	others := slices.DeleteFunc(slices.Clone(n.nodes), func(m *Node) bool { return slices.Contains(nodes, m) })
	n.mu.Unlock()
	var heals []func()
	for _, m := range nodes {
		heals = append(heals, m.CutEtcd())
		for _, other := range others {
			heals = append(heals, n.Cut(m, other))
		}
	}
	return func() {
		for _, heal := range heals {
			heal()
		}
	}
}

// fault begins one, and returns its end, which may be called again.
func (n *Net) fault(what string, begin func() func()) (undo func()) {
	n.loop.SimEnter(what, nil)
	end := sync.OnceFunc(begin())
	n.change(func() { n.undo = append(n.undo, end) })
	return func() {
		n.loop.SimEnter("end: "+what, nil)
		end()
	}
}

func (n *Net) change(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
	n.changed.Broadcast()
	for _, c := range n.conns {
		c.readable.Broadcast()
	}
}

func (n *Net) delay() time.Duration {
	r, longest := n.loop.Rand(), time.Millisecond
	if r%16 == 0 {
		longest *= 20
	}
	return time.Duration(r >> 4 % uint64(longest))
}

// end heals every fault, and shuts every node down.
func (n *Net) end() {
	defer n.store.Close()
	n.mu.Lock()
	nodes, undo := n.nodes, n.undo
	n.mu.Unlock()
	for _, f := range undo {
		f()
	}
	for _, m := range nodes {
		ctx, cancel := context.WithTimeout(context.Background(), grace)
		if m.revive != nil {
			for _, p := range m.machine.Loop.Procs() {
				p.Kill()
			}
			m.revive()
		}
		_ = m.Shutdown(ctx) // what outlasts it is killed, or else the run reports a leak
		cancel()
	}
}
