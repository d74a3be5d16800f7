package cluster

import (
	"math"
	"time"

	"github.com/goxtc/goxtc/proc"
)

const (
	defaultStartTime = 30 * time.Second
	defaultMoveRate  = 100 // of Host
)

// An EntityOption configures [Cluster.Entities]. One that makes no sense fails the host's start
// with [xtc.ErrInvalid].
type EntityOption func(*hostConfig)

type hostConfig struct {
	movesPerSecond      int
	maxEntities         int
	startTime, stopTime time.Duration // the latter is zero unless it has been set
	err                 error
}

func positive[T int | time.Duration](c *hostConfig, option string, v T) T {
	if v <= 0 && c.err == nil {
		c.err = invalid("%s needs a positive value, not %v", option, v)
	}
	return v
}

// WithRebalance moves running entities, up to perSecond from each host, until the hosts are within
// 10% of even. To move, an entity finishes its mail, is stopped with [xtc.ErrShutdown], and is
// started on its new host. Give the option to every host of the kind.
func WithRebalance(perSecond int) EntityOption {
	return func(c *hostConfig) { c.movesPerSecond = positive(c, "WithRebalance", perSecond) }
}

// WithMaxEntities limits a host to n entities. One that is full passes starts on to the others.
// If all are full, a start fails with [xtc.ErrLimit].
func WithMaxEntities(n int) EntityOption {
	return func(c *hostConfig) { c.maxEntities = positive(c, "WithMaxEntities", n) }
}

// WithStartTimeout kills an entity that has not started within d, and fails the requests that wait
// for it with [xtc.ErrTimeout]. The default is 30 s.
func WithStartTimeout(d time.Duration) EntityOption {
	return func(c *hostConfig) { c.startTime = positive(c, "WithStartTimeout", d) }
}

// WithStopTimeout kills an entity that has not exited within d of being asked to. The mail that it
// has not started goes to its successor. The default is 30 s, but in [Cluster.Drain] and
// [Cluster.Leave] only their context decides.
func WithStopTimeout(d time.Duration) EntityOption {
	return func(c *hostConfig) { c.stopTime = positive(c, "WithStopTimeout", d) }
}

// Entities returns the Spec of a host for the entities of a kind, which has 1 to 255 bytes
// and no slash. Start it, under a supervisor, on each node that is to run them. When a request
// to [Cluster.Entity] is for a key that nobody holds, one host starts spec(key, token).
//
// An entity stays on its node until it exits, as a server with [svr.Def.Idle] does by itself, or
// until [WithRebalance] moves it. After an exit it is started again when it is next asked for. It
// is stopped with [ErrLeaseLost] if the node loses its lease, and with [xtc.ErrShutdown] if its host
// is stopped or the node drains.
func (c *Cluster) Entities(kind string, spec func(key string, token Token) proc.Spec, opts ...EntityOption) proc.Spec {
	cfg := hostConfig{maxEntities: math.MaxInt, startTime: defaultStartTime}
	for _, opt := range opts {
		if opt != nil {
			opt(&cfg)
		}
	}
	return holderSpec{func(p *proc.Proc) (proc.Body, error) {
		if err := c.checkSpec(p, checkLabel("kind", kind), spec == nil); err != nil {
			return nil, err
		}
		if cfg.err != nil {
			return nil, cfg.err
		}
		h := &host{c: c, p: p, kind: kind, spec: spec, hostConfig: cfg}
		return proc.Func(h.run), h.init()
	}}
}

// Host is [Cluster.Entities] for entities that need no token, with [WithRebalance] of 100. With
// [Cluster.Entity], it is what package durable needs of a cluster.
func (c *Cluster) Host(kind string, spec func(key string) proc.Spec) proc.Spec {
	if spec == nil {
		return c.Entities(kind, nil)
	}
	return c.Entities(kind, func(key string, _ Token) proc.Spec { return spec(key) }, WithRebalance(defaultMoveRate))
}
