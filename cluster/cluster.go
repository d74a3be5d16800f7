package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	clientv3 "go.etcd.io/etcd/client/v3"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// ErrLeaseLost means that a node could not renew its lease. It is the reason with which
// the holders of the node's names, singletons and entities are stopped.
var ErrLeaseLost = errors.New("cluster: lease lost")

var errLeft = fmt.Errorf("cluster: %w", xtc.ErrClosed)

// A Cluster is one loop's membership of a cluster. Any goroutine may use it. It lasts
// until [Cluster.Leave], or until the loop shuts down, which does the same.
type Cluster struct {
	cfg      Config
	loop     *xtc.Loop
	root     string
	addr     string
	etcd     *clientv3.Client
	listener *xnet.Listener
	agent    *proc.Proc // whose life is the membership's; it hears of exits
	log      *slog.Logger
	left     error // the result of Leave, once the agent has exited

	staying context.Context // ends, with errLeft, when leaving begins
	patient context.Context // ends when there is no more time to leave in order
	life    atomic.Pointer[life]
	found   sync.Map // *finding by the key of a claim

	exitsMu sync.Mutex
	exits   map[proc.MonitorRef]func()

	groupsMu sync.Mutex // comes before mu
	relays   map[string]*relay

	mu      sync.Mutex // comes before exitsMu
	view    view
	changed signal // the view, or the life
	roster  signal // the members
	offers  map[string]*offer
}

// Join makes l a node of a cluster. It returns once the node is a member and knows the
// others, or after ctx has ended, or etcd has not answered for the length of the lease
// or 5 s, whichever is more. A Config that makes no sense gives [xtc.ErrInvalid].
func Join(ctx context.Context, l *xtc.Loop, cfg Config) (_ *Cluster, err error) {
	if l == nil {
		return nil, invalid("nil loop")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	cfg.Encoding.Errors = slices.Concat(cfg.Encoding.Errors, []error{ErrLeaseLost, errStart})
	c := &Cluster{
		cfg: cfg, loop: l, root: rootOf(cfg.Cluster),
		exits: map[proc.MonitorRef]func(){}, relays: map[string]*relay{}, offers: map[string]*offer{},
	}
	if _, err := c.newNode(); err != nil { // checks Name and Encoding before any I/O
		return nil, err
	}
	joined := make(chan error, 1)
	agent, err := proc.Spawn(ctx, func(p *proc.Proc) error {
		c.serve(ctx, p, joined)
		return nil
	}, proc.WithLoop(l))
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	exited := make(chan struct{})
	go func() { // a process that is stopped at once may never run
		defer close(exited)
		_ = agent.Wait(context.Background())
	}()
	select {
	case err = <-joined:
	case <-exited:
		if err = errLeft; len(joined) > 0 {
			err = <-joined
		}
	}
	if err != nil {
		<-exited
		return nil, err
	}
	return c, nil
}

// serve is the agent's body. It reports exits while run does the rest.
func (c *Cluster) serve(joining context.Context, p *proc.Proc, joined chan<- error) {
	c.agent, c.log = p, p.Log().With("cluster", c.cfg.Cluster)
	staying, leave := context.WithCancelCause(context.Background())
	patient, hurry := context.WithCancel(context.Background())
	c.staying, c.patient = staying, patient
	context.AfterFunc(p, func() { leave(errLeft) })

	running, finish := context.WithCancel(context.WithoutCancel(p))
	var wg sync.WaitGroup
	wg.Go(func() {
		defer finish()
		c.run(joining, joined)
	})
	for {
		m, err := p.RecvMatch(running, nil)
		if err != nil {
			break
		}
		if down, ok := m.Value.(proc.Down); ok {
			c.exited(down.Ref)
		}
		m.Release()
	}
	hurry()
	wg.Wait()
}

// run takes the node through its lives.
func (c *Cluster) run(joining context.Context, joined chan<- error) {
	var err error
	if c.listener, c.addr, err = c.listen(joining); err != nil {
		joined <- err
		return
	}
	defer c.listener.Close()
	if c.etcd, err = dialEtcd(&c.cfg); err != nil {
		joined <- err
		return
	}
	defer c.etcd.Close()
	lf, err := c.begin(joining)
	if err != nil {
		joined <- c.explain(joining, err)
		return
	}
	var wg sync.WaitGroup
	defer wg.Wait()
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	wg.Go(func() { c.accept(listening) })
	joined <- nil

	for lf != nil {
		<-lf.holding.Done()
		if c.staying.Err() == nil {
			c.log.Error("lease lost", "node", lf.id, "reason", context.Cause(lf.holding))
		}
		c.left = lf.end(lf.vacate())
		lf = c.rejoin()
	}
	c.stopRelays()
}

// rejoin returns the next life, or nil once the node is leaving.
func (c *Cluster) rejoin() *life {
	for b := (backOff{}); c.staying.Err() == nil; b.sleep(c.staying) {
		lf, err := c.begin(c.staying)
		if err == nil {
			c.log.Info("joined again", "node", lf.id)
			return lf
		}
		if b.first() && c.staying.Err() == nil {
			c.log.Warn("cannot join again yet", "reason", err)
		}
	}
	return nil
}

// Leave stops the holders of the node's names, singletons and entities with
// [xtc.ErrShutdown], and kills those that take over 5 s. It then closes the links in
// order and gives up the lease, so that others take over at once. It waits for no other
// process, so first stop those whose last answers must reach other nodes.
//
// If ctx ends first the holders are killed. After that or any other error the node has
// left all the same, but the others may have to wait for its lease to run out.
func (c *Cluster) Leave(ctx context.Context) error {
	agent := c.agent.Self()
	agent.Stop(xtc.ErrShutdown)
	if err := agent.Wait(ctx); err != nil {
		agent.Kill()
		return fmt.Errorf("cluster: leaving: %w", err)
	}
	return c.left
}

// NamedOn follows a local name on one member, as [proc.Named] does on that node's loop.
func (c *Cluster) NamedOn(id node.ID, name string) proc.Addr {
	return &pinned{c: c, id: id, name: name}
}

// onExit has the agent call f when pid exits or its link breaks.
func (c *Cluster) onExit(pid proc.PID, f func()) (cancel func()) {
	c.exitsMu.Lock()
	defer c.exitsMu.Unlock()
	ref := c.agent.Monitor(pid)
	c.exits[ref] = f
	return func() {
		c.exitsMu.Lock()
		defer c.exitsMu.Unlock()
		delete(c.exits, ref)
		c.agent.Demonitor(ref)
	}
}

func (c *Cluster) exited(ref proc.MonitorRef) {
	c.exitsMu.Lock()
	f := c.exits[ref]
	delete(c.exits, ref)
	c.exitsMu.Unlock()
	if f != nil {
		f()
	}
}
