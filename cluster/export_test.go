package cluster

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/cluster/internal/env"
	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/xtc"
)

const MaxGreetings = maxGreetings

// slowGrant is a Store whose first lease seems to have taken all its time to grant.
type slowGrant struct {
	store.Store
	took time.Duration
}

func (s *slowGrant) Grant(ctx context.Context, ttl time.Duration) (store.Lease, time.Duration, error) {
	time.Sleep(s.took)
	s.took = 0
	return s.Store.Grant(ctx, ttl)
}

// WithSlowGrant returns a context under which Join waits a whole lease for etcd to grant one.
func WithSlowGrant(ctx context.Context, cfg Config) (context.Context, error) {
	s, err := store.OpenEtcd(ctx, store.EtcdConfig{Endpoints: cfg.Endpoints, Prefix: rootOf(cfg.Cluster), Lease: cfg.Lease})
	return env.With(ctx, &env.Env{Store: &slowGrant{s, cfg.Lease}}), err
}

// Panel returns what the live view shows of c.
func (c *Cluster) Panel(ctx context.Context) ([]xtc.Table, error) { return c.panel(ctx) }
