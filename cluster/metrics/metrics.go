// Package metrics gives a node's [cluster.Stats] to Prometheus.
package metrics

import (
	"strconv"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/cluster"
)

// NewCollector returns c's metrics, whose names begin with "xtc_cluster_". Those by kind are of
// this node alone, so sum them over the nodes. A scrape does no I/O.
func NewCollector(c *cluster.Cluster) prometheus.Collector {
	desc := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc("xtc_cluster_"+name, help, labels, nil)
	}
	return &collector{
		c:        c,
		members:  desc("members", "Members, as etcd last reported them."),
		ready:    desc("ready", "1 if the node is ready for new work."),
		left:     desc("lease_left_seconds", "Time that the node's lease has left at least."),
		lost:     desc("leases_lost_total", "Times that the node has lost its lease."),
		shards:   desc("shards", "Shards that the node owns, of 1,024.", "kind"),
		entities: desc("entities", "Entities on the node.", "kind"),
		starts:   desc("entity_starts_total", "Entities that the node has started.", "kind"),
		moves:    desc("entity_moves_total", "Entities that rebalancing has moved from the node.", "kind"),
	}
}

type collector struct {
	c                                                           *cluster.Cluster
	members, ready, left, lost, shards, entities, starts, moves *prometheus.Desc
}

func (m *collector) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{m.members, m.ready, m.left, m.lost, m.shards, m.entities, m.starts, m.moves} {
		ch <- d
	}
}

func (m *collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, v float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
	}
	counter := func(d *prometheus.Desc, v uint64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(v), labels...)
	}
	s, self, ready := m.c.Stats(), m.c.Self().ID, 0.0
	if m.c.Ready() == nil {
		ready = 1
	}
	gauge(m.members, float64(s.Members))
	gauge(m.ready, ready)
	gauge(m.left, s.LeaseLeft.Seconds())
	counter(m.lost, s.LeasesLost)
	for kind, k := range s.Kinds {
		if !utf8.ValidString(kind) { // as a label must be
			kind = strconv.Quote(kind)
		}
		gauge(m.shards, float64(k.Shards[self]), kind)
		gauge(m.entities, float64(k.Entities), kind)
		counter(m.starts, k.Starts, kind)
		counter(m.moves, k.Moves, kind)
	}
}
