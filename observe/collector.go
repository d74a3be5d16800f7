package observe

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/restarts"
	"github.com/goxtc/goxtc/internal/stall"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

// NewCollector returns l's metrics, whose names begin with "xtc_". The number of series
// does not depend on the number of processes or names. A scrape visits each mailbox.
//
// To put several loops in one registry, give each a label with
// [prometheus.WrapRegistererWith]. The pool, net, zerocopy, tls and aio metrics are
// those of the whole program, and so the same for each.
func NewCollector(l *xtc.Loop) prometheus.Collector {
	loop, o := attach(l)
	return &collector{loop, o}
}

type collector struct {
	loop *core.Loop
	o    *meter.Loop
}

func (c *collector) Describe(ch chan<- *prometheus.Desc) {
	ch <- callDuration() // these have no series before the first call
	ch <- callCount()
	c.report(func(m prometheus.Metric) { ch <- m.Desc() }, mail{})
}

func (c *collector) Collect(ch chan<- prometheus.Metric) {
	var queued mail
	for e := range entries(c.loop) {
		queued.add(e)
	}
	c.report(func(m prometheus.Metric) { ch <- m }, queued)
	duration, count := callDuration(), callCount()
	for method, watch := range c.o.Calls.All {
		ch <- histogram(duration, watch.Load(), method)
		for outcome := range meter.Outcomes { // zeros too, or a rate would miss the first failure
			ch <- prometheus.MustNewConstMetric(count, prometheus.CounterValue, float64(watch.Results[outcome].Load()), method, outcome.String())
		}
	}
}

// mail sums up mailboxes.
type mail struct {
	Messages int     `json:"messages"`
	Bytes    int     `json:"bytes"`
	Deepest  int     `json:"deepest"`
	Fullest  float64 `json:"fullest"`
}

func (m *mail) add(e *entry) {
	if e.Depth == 0 {
		return
	}
	m.Messages += e.Depth
	m.Bytes += e.Bytes
	m.Deepest = max(m.Deepest, e.Depth)
	m.Fullest = max(m.Fullest, e.fill())
}

func callCount() *prometheus.Desc {
	return prometheus.NewDesc("xtc_calls_total",
		"Calls that have ended. Failures are exact, and successes are sampled and weighted at high rates.", []string{"method", "outcome"}, nil)
}

func callDuration() *prometheus.Desc {
	return prometheus.NewDesc("xtc_call_duration_seconds",
		"Time from a call to its result, as the caller sees it. Sampled and weighted at high rates.", []string{"method"}, nil)
}

func histogram(desc *prometheus.Desc, d meter.Distribution, labels ...string) prometheus.Metric {
	buckets, count := make(map[float64]uint64, meter.Buckets), uint64(0)
	for i, n := range d.Counts {
		if count += n; i < meter.Buckets {
			buckets[float64(meter.Bound(i))/1e9] = count
		}
	}
	return prometheus.MustNewConstHistogram(desc, count, d.Seconds, buckets, labels...)
}

// A sink takes metrics, and adds the prefix to their names.
type sink func(prometheus.Metric)

func (s sink) gauge(name, help string, v float64) {
	s(prometheus.MustNewConstMetric(prometheus.NewDesc("xtc_"+name, help, nil, nil), prometheus.GaugeValue, v))
}

func (s sink) counter(name, help string, v uint64) {
	s(prometheus.MustNewConstMetric(prometheus.NewDesc("xtc_"+name, help, nil, nil), prometheus.CounterValue, float64(v)))
}

// by holds a counter for each value of a label.
type by map[string]uint64

func (s sink) counters(name, help, label string, values by) {
	desc := prometheus.NewDesc("xtc_"+name, help, []string{label}, nil)
	for value, v := range values {
		s(prometheus.MustNewConstMetric(desc, prometheus.CounterValue, float64(v), value))
	}
}

func exitsByClass(o *meter.Loop) by {
	all := by{}
	for kind := range exits.Classes {
		all[kind.String()] = o.Exits[kind].Load()
	}
	return all
}

func (c *collector) report(s sink, queued mail) {
	st, o := c.loop.Stats(), c.o
	s.gauge("processes", "Processes now.", float64(st.Procs))
	s.gauge("timers", "Timers and timeouts now pending.", float64(st.Timers))
	s.counter("spawns_total", "Processes started.", st.Spawned)
	s.counters("exits_total", "Processes that have exited, by their reason.", "kind", exitsByClass(o))
	s.counter("restarts_total", "Restarts of children by their supervisors.", st.Restarts)
	s.gauge("children_restarting", "Children that are down and wait for a restart.", float64(len(restarts.All(c.loop))))

	dog := stall.Of(c.loop)
	s.gauge("stalled_processes", "Processes whose turn, or wait for a reply or for room, has passed the threshold and goes on.", float64(len(dog.Stalls())))
	s.counters("stalls_total", "Turns and waits that have passed the threshold.", "kind",
		by{stall.Turn.String(): dog.Count(stall.Turn), stall.Wait.String(): dog.Count(stall.Wait)})

	s.counter("messages_total", "Messages, calls and signals that processes have taken.", o.Messages.Load())
	s.counters("message_bytes_total", "Bytes of messages, by whether the send copied them or moved a Buf.", "transfer",
		by{"copied": o.Copied.Load(), "moved": o.Moved.Load()})
	s.counters("refusals_total", "Sends that failed because the mailbox had no room or the process had gone.", "reason",
		by{"full": o.Full.Load(), "gone": o.Gone.Load()})
	s.counter("dropped_messages_total", "Messages that were accepted, but still queued when their receiver exited.", st.Dropped)
	s.gauge("mailbox_messages", "Messages that wait in all mailboxes.", float64(queued.Messages))
	s.gauge("mailbox_bytes", "Bytes of those messages.", float64(queued.Bytes))
	s.gauge("mailbox_max_depth", "Messages in the deepest mailbox.", float64(queued.Deepest))
	s.gauge("mailbox_max_fill_ratio", "How near the fullest mailbox is to either of its bounds.", queued.Fullest)

	s.counter("handovers_total", "Times that a blocked worker's queue passed to another.", st.Handovers)
	s(histogram(prometheus.NewDesc("xtc_run_queue_delay_seconds",
		"Time from the waking of a handler to its turn. Sampled and weighted.", nil, nil), o.Delay.Load()))

	n := node.StatsOf((*xtc.Loop)(c.loop))
	s.gauge("node_links", "Links to other nodes that are up.", float64(n.Links))
	s.gauge("node_queued_bytes", "Bytes that have yet to be written to links.", float64(n.Queued))
	s.counter("node_links_opened_total", "Links that have come up.", n.Opened)
	s.counter("node_links_broken_total", "Links and dials that ended without either side closing them.", n.Broken)
	s.counters("node_records_total", "Messages, replies and signals on links.", "direction", by{"sent": n.Sent, "received": n.Received})
	s.counters("node_bytes_total", "Bytes on links.", "direction", by{"sent": n.BytesSent, "received": n.BytesReceived})

	reportProgram(s)
}

// reportProgram gives what belongs to no loop.
func reportProgram(s sink) {
	s.counters("pool_block_bytes_total", "Bytes of Bufs over 256 bytes that left the pool and came back.", "op",
		by{"take": meter.PoolTakenBytes.Load(), "return": meter.PoolReturnedBytes.Load()})
	s.counter("pool_misses_total", "Bufs for which the pool had no memory.", meter.PoolMisses.Load())
	s.counter("pool_miss_bytes_total", "Bytes that the pool allocated for those.", meter.PoolMissedBytes.Load())

	s.counters("net_frames_total", "Frames that connections accepted for sending, or received.", "direction",
		by{"sent": meter.FramesSent.Load(), "received": meter.FramesReceived.Load()})
	s.counters("net_frame_bytes_total", "Payload bytes of those frames.", "direction",
		by{"sent": meter.FrameBytesSent.Load(), "received": meter.FrameBytesReceived.Load()})
	s.counter("zerocopy_completions_total", "Zero-copy sends that the kernel has completed.", meter.ZeroCopyCompleted.Load())
	s.counters("zerocopy_fallbacks_total", "Writes that were to be zero-copy and were copied.", "reason",
		by{"kernel_copied": meter.ZeroCopyCopied.Load(), "no_memory": meter.ZeroCopyRefused.Load(), "off": meter.ZeroCopyOff.Load()})
	s.counters("tls_handshakes_total", "Completed handshakes, by who then encrypts. A fallback asked for the kernel in vain.", "records",
		by{"kernel": meter.TLSKernel.Load(), "fallback": meter.TLSFallback.Load(), "user": meter.TLSUser.Load()})

	s.counters("aio_operations_total", "File operations that have ended.", "op",
		by{"read": meter.FileReads.Load(), "write": meter.FileWrites.Load(), "sync": meter.FileSyncs.Load()})
	s.counters("aio_bytes_total", "Bytes that they moved.", "op", by{"read": meter.FileBytesRead.Load(), "write": meter.FileBytesWritten.Load()})
	s.counter("aio_errors_total", "File operations that failed.", meter.FileErrors.Load())
}
