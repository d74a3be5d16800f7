package cluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/cluster/internal/env"
	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// ErrLeaseLost means that a node could not renew its lease. It is the reason with which
// the holders of the node's names, singletons and entities are stopped.
var ErrLeaseLost = errors.New("cluster: lease lost")

var errLeft = fmt.Errorf("cluster: %w", xtc.ErrClosed)

// A Cluster is one loop's membership of a cluster. Any goroutine may use it. It lasts
// until [Cluster.Leave], or until the loop shuts down.
type Cluster struct {
	cfg     Config
	loop    *placement.Loop
	log     *slog.Logger
	env     env.Env
	agent   proc.PID // which lasts as long as the membership
	service proc.PID
	router  *placement.Router
	current atomic.Pointer[incarnation]

	// A node that goes passes these in order, but may run out of patience at any time.
	hosting  phase // ends when it drains
	staying  phase // when it begins to leave
	lingers  phase // when Leave is called, which does not wait for the loop's other processes
	patient  phase // when there is no more time to leave in order
	stopping atomic.Bool

	groups groups

	// mu comes after the router's lock and that of the groups, and before a table's.
	mu         sync.Mutex
	changed    placement.Cond // the view, the incarnation, or what this node holds
	view       view
	offers     map[string]*offer // by topic
	hosts      map[string]*host  // by kind
	watchers   map[string][]*groupWatcher
	serving    int    // hosts and standbys that have yet to hand over
	killed     int    // holders that did not stop in time, since the drain began
	refusals   uint64 // of writes, by etcd
	leasesLost uint64
	joined     bool
	over       bool
	result     error // of Join if that failed, and otherwise of Leave
}

// A phase is a context and its end.
type phase struct {
	context.Context
	cancel context.CancelCauseFunc
}

func newPhase(parent context.Context) phase {
	ctx, cancel := context.WithCancelCause(parent)
	return phase{ctx, cancel}
}

func (p phase) end() { p.cancel(errLeft) }

// Join makes l a node of a cluster. It returns once the node is a member and knows the
// others, or after ctx has ended, or etcd has not answered for the length of the lease
// or 5 s, whichever is more.
//
// A Config that makes no sense gives [xtc.ErrInvalid], and so does a simulated loop: use package
// clustertest there. A release of etcd that is unsafe, or a member of a release of this package
// that cannot mix with this one, gives [errors.ErrUnsupported].
func Join(ctx context.Context, l *xtc.Loop, cfg Config) (*Cluster, error) {
	c, err := newCluster(ctx, l, cfg)
	if err != nil {
		return nil, err
	}
	if c.service, err = c.serviceSpec().Start(ctx, proc.WithLoop(l), asHelper); err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	c.router = placement.NewRouter(procOf(c.service), (*directory)(c), c.patience())
	c.agent, err = proc.Init(func(p *proc.Proc) (proc.Body, error) {
		c.log = p.Log().With("cluster", c.cfg.Cluster)
		p.AtExit(func(error) { c.finish() })
		return proc.Func(func(p *proc.Proc) error { c.serve(ctx, p); return nil }), nil
	}).Start(ctx, proc.WithLoop(l), func(o *placement.Options) { o.Kind = helperKind })
	if err != nil {
		c.service.Kill()
		return nil, fmt.Errorf("cluster: %w", err)
	}
	var joined bool
	_ = c.await(context.WithoutCancel(ctx), forever, "the join", func() bool { // which itself ends with ctx
		joined = c.joined
		return joined || c.over
	})
	if joined {
		return c, nil
	}
	c.agent.Kill() // in case it was the caller that was killed
	_ = c.agent.Wait(context.Background())
	if c.result == nil {
		return nil, errLeft
	}
	return nil, c.result
}

func newCluster(ctx context.Context, l *xtc.Loop, cfg Config) (*Cluster, error) {
	if l == nil {
		return nil, invalid("nil loop")
	}
	c := &Cluster{loop: (*placement.Loop)(l), offers: map[string]*offer{}, hosts: map[string]*host{}, watchers: map[string][]*groupWatcher{}}
	caller := (*placement.Proc)(proc.From(ctx))
	if e := env.From(ctx); e != nil {
		c.env = *e
	} else if c.loop.Simulator() != nil || caller != nil && caller.Loop().Simulator() != nil {
		return nil, invalid("Join in a simulation; use package clustertest")
	}
	if err := cfg.complete(); err != nil {
		return nil, err
	}
	cfg.Encoding.Errors = slices.Concat(cfg.Encoding.Errors, []error{ErrLeaseLost})
	c.cfg, c.groups.relays = cfg, map[string]*relay{}
	c.staying, c.lingers, c.patient = newPhase(context.Background()), newPhase(context.Background()), newPhase(context.Background())
	c.hosting = newPhase(c.staying)
	_, err := c.newNode() // checks Name and Encoding before any I/O
	return c, err
}

// helperKind is the kind of this package's own processes, in snapshots.
const helperKind = "cluster"

// asHelper is for a process that outlasts the stop of a shutdown, and that the agent ends.
func asHelper(o *placement.Options) { o.Kind, o.Supervised = helperKind, true }

// serve is the agent's body. It turns its own stop into leaving, and its kill into hurry.
func (c *Cluster) serve(joining context.Context, p *proc.Proc) {
	var task placement.Tasks
	running, finish := context.WithCancel(context.WithoutCancel(p))
	task.Go(c.loop, func() {
		defer finish()
		err := c.run(joining)
		c.update(func() { c.result = err })
	})
	untilStop, cancel := c.within(p, running)
	defer cancel()
	c.sleep(untilStop, forever)
	c.staying.end()
	c.sleep(running, forever)
	c.patient.end()
	task.Wait(c.loop)
}

// finish is the agent's cleanup.
func (c *Cluster) finish() {
	c.staying.end()
	c.patient.end()
	c.router.Flush(c.patient, errLeft)
	c.router.Close()
	c.stopRelays()
	c.service.Stop(xtc.ErrShutdown)
	_ = c.service.Wait(context.Background())
	c.update(func() { c.over = true })
}

// run takes the node through its incarnations.
func (c *Cluster) run(joining context.Context) (err error) {
	joining, cancel := c.joinContext(joining)
	defer cancel()
	if c.env.Network == nil {
		if c.env.Network, err = c.listen(joining); err != nil {
			return err
		}
	}
	defer c.env.Network.Close()
	if c.env.Store == nil {
		c.env.Store, err = store.OpenEtcd(joining, store.EtcdConfig{
			Endpoints: c.cfg.Endpoints, TLS: c.cfg.EtcdTLS, User: c.cfg.EtcdUser, Password: c.cfg.EtcdPassword,
			Prefix: rootOf(c.cfg.Cluster), Lease: c.cfg.Lease,
		})
	}
	var inc *incarnation
	if err == nil {
		defer c.env.Store.Close()
		inc, err = c.begin(joining)
	}
	if err != nil {
		return fmt.Errorf("cluster: joining by etcd at %q: %w", c.cfg.Endpoints, err)
	}
	var tasks placement.Tasks
	defer tasks.Wait(c.loop)
	listening, stop := context.WithCancel(context.Background())
	defer stop()
	tasks.Go(c.loop, func() { c.accept(listening) })
	defer (*xtc.Loop)(c.loop).AddPanel("Cluster "+c.cfg.Cluster, c.panel)()
	c.update(func() { c.joined = true })

	for {
		c.sleep(inc.holding, forever)
		if c.staying.Err() != nil {
			return c.leave(inc)
		}
		c.log.Error("lease lost", "node", inc.id, "reason", context.Cause(inc.leased))
		c.update(func() { c.leasesLost++ })
		inc.awaitVacancy(forever)
		// While etcd is down nobody has declared this node dead, so its links stay up.
		if _, err := c.env.Store.Revision(c.staying); err != nil && c.staying.Err() != nil {
			return c.leave(inc)
		}
		_ = inc.end(c.cfg.Lease) // a lease that is not revoked runs out
		next := c.rejoin()
		if next == nil {
			return nil
		}
		inc = next
	}
}

// joinContext bounds one try to join. It comes from no process.
func (c *Cluster) joinContext(ctx context.Context) (context.Context, context.CancelFunc) {
	limited, cancel := context.WithTimeout(c.staying, max(c.cfg.Lease, minJoinTime))
	if deadline, ok := ctx.Deadline(); ok {
		var cancelEarly context.CancelFunc
		limited, cancelEarly = context.WithDeadline(limited, deadline)
		context.AfterFunc(limited, cancelEarly)
	}
	stop := context.AfterFunc(ctx, c.loop.SimGo(func() {
		if !errors.Is(ctx.Err(), context.DeadlineExceeded) {
			cancel()
		}
	}))
	return limited, func() { stop(); cancel() }
}

// rejoin returns the next incarnation, or nil once the node is leaving.
func (c *Cluster) rejoin() *incarnation {
	for tries := 0; c.staying.Err() == nil; tries++ {
		ctx, cancel := c.joinContext(context.Background())
		inc, err := c.begin(ctx)
		if cancel(); err == nil {
			c.log.Info("joined again", "node", inc.id)
			return inc
		}
		if tries == 0 && c.staying.Err() == nil {
			c.log.Warn("cannot join again yet", "reason", err)
		}
		c.sleep(c.staying, c.backOff(tries))
	}
	return nil
}
