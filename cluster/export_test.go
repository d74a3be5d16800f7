package cluster

import (
	"context"

	"github.com/goxtc/goxtc/xtc"
)

const MaxGreetings = maxGreetings

// BeginLate begins a life whose grant seems to have taken a whole lease, and says why it
// may hold nothing.
func BeginLate(ctx context.Context, l *xtc.Loop, cfg Config) (err error) {
	c := &Cluster{cfg: cfg, loop: l, root: rootOf(cfg.Cluster), addr: "127.0.0.1:1", staying: ctx}
	if c.etcd, err = dialEtcd(&cfg); err != nil {
		return err
	}
	defer c.etcd.Close()
	lf, err := c.newLife(ctx)
	if err != nil {
		return err
	}
	defer lf.retire()
	c.mu.Lock()
	lf.renewed = lf.renewed.Add(-lf.ttl)
	c.mu.Unlock()
	if err := lf.enter(ctx); err != nil {
		return err
	}
	return lf.check()
}
