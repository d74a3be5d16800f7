package metrics_test

import (
	"context"
	"fmt"
	"log"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/cluster/metrics"
	"github.com/goxtc/goxtc/proc"
)

func ExampleNewCollector() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		etcd, err := devetcd.Start(p, devetcd.Config{})
		if err != nil {
			return err
		}
		defer etcd.Close()
		c, err := cluster.Join(p, p.Loop(), cluster.Config{Cluster: "shop", Endpoints: etcd.Endpoints()})
		if err != nil {
			return err
		}
		registry := prometheus.NewPedanticRegistry()
		registry.MustRegister(metrics.NewCollector(c))

		cart := proc.Handler(func(*proc.Proc, proc.Msg) error { return nil })
		if _, err := c.Entities("cart", func(string, cluster.Token) proc.Spec { return cart }).Start(p); err != nil {
			return err
		}
		if _, err := c.Entity("cart", "alice").Resolve(p); err != nil {
			return err
		}
		families, err := registry.Gather()
		if err != nil {
			return err
		}
		for _, f := range families {
			if m := f.Metric[0]; f.GetName() != "xtc_cluster_lease_left_seconds" && f.GetName() != "xtc_cluster_ready" {
				fmt.Println(f.GetName(), m.Gauge.GetValue()+m.Counter.GetValue())
			}
		}
		return c.Leave(p)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// xtc_cluster_entities 1
	// xtc_cluster_entity_moves_total 0
	// xtc_cluster_entity_starts_total 1
	// xtc_cluster_leases_lost_total 0
	// xtc_cluster_members 1
	// xtc_cluster_shards 1024
}
