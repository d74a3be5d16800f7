// Package metrics gives a [durable.System]'s figures to Prometheus.
package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/durable"
)

// NewCollector returns s's metrics, whose names begin with "xtc_durable_". A scrape does not ask
// the store. The backlog and the age are those of the whole store, and so the same on each node.
func NewCollector(s *durable.System) prometheus.Collector {
	return prometheus.CollectorFunc(func(ch chan<- prometheus.Metric) {
		desc := func(name, help string, labels ...string) *prometheus.Desc {
			return prometheus.NewDesc("xtc_durable_"+name, help, labels, nil)
		}
		counter := func(name, help string, n uint64) {
			ch <- prometheus.MustNewConstMetric(desc(name, help), prometheus.CounterValue, float64(n))
		}
		histogram := func(name, help string, h durable.Histogram) {
			ch <- prometheus.MustNewConstHistogram(desc(name, help), h.Count, h.Sum, h.Buckets)
		}
		st := s.Stats()
		ch <- prometheus.MustNewConstMetric(desc("servers", "Servers in memory."), prometheus.GaugeValue, float64(st.Servers))
		counter("commits_total", "Transactions that the store has confirmed.", st.Commits)
		counter("store_errors_total", "Requests that the store has failed.", st.Errors)
		counter("fenced_total", "Times that a server was found to have been loaded elsewhere.", st.Fenced)
		counter("resent_total", "Times that a call was sent again.", st.Resent)
		counter("parked_total", "Messages and timers that this node has parked.", st.Parked)
		histogram("commit_turns", "Turns in a commit.", st.GroupSize)
		histogram("commit_duration_seconds", "Time that the store took for a commit.", st.CommitSeconds)

		backlog := desc("backlog_messages", "Messages that wait in the store, but for the parked ones.", "kind")
		age := desc("oldest_message_age_seconds", "Age of the oldest of those, or zero.", "kind")
		for _, kind := range s.Kinds() {
			k, seconds := st.Kinds[kind], 0.0
			if k.Backlog > 0 {
				seconds = max(0, time.Since(k.Oldest).Seconds())
			}
			ch <- prometheus.MustNewConstMetric(backlog, prometheus.GaugeValue, float64(k.Backlog), string(kind))
			ch <- prometheus.MustNewConstMetric(age, prometheus.GaugeValue, seconds, string(kind))
		}
	})
}
