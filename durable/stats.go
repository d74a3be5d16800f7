package durable

import (
	"maps"
	"math/bits"
	"sync"
	"sync/atomic"
	"time"
)

// Stats are a System's figures on this node, since it was made.
type Stats struct {
	Servers int // in memory now

	Commits uint64 // transactions that the store has confirmed
	Turns   uint64 // in those
	Errors  uint64 // requests that the store has failed
	Fenced  uint64 // times that a server was found to have been loaded elsewhere
	Resent  uint64 // times that a call was sent again
	Parked  uint64 // messages and timers that this node has parked

	GroupSize     Histogram // of the turns in a commit
	CommitSeconds Histogram

	// Kinds is as the last scan, about a second ago, found the store. It covers every node.
	Kinds map[Kind]KindStats

	_ struct{}
}

// KindStats sums up the messages that wait for the servers of a kind, but for the parked ones.
type KindStats struct {
	Backlog int
	Oldest  time.Time // when the first was sent, or zero

	_ struct{}
}

// A Histogram counts values.
type Histogram struct {
	Count   uint64
	Sum     float64
	Buckets map[float64]uint64 // how many were at most each bound

	_ struct{}
}

// Stats returns the figures without asking the store.
func (s *System) Stats() Stats {
	x := &s.stats
	x.mu.Lock()
	defer x.mu.Unlock()
	return Stats{
		Servers: int(x.servers.Load()), Commits: x.sizes.count, Turns: x.sizes.sum, Errors: x.errors.Load(),
		Fenced: x.fenced.Load(), Resent: x.retries.Load(), Parked: x.parked.Load(),
		GroupSize: x.sizes.export(0, 14, 1), CommitSeconds: x.micros.export(6, 24, 1e6), Kinds: maps.Clone(x.kinds),
	}
}

type stats struct {
	servers                         atomic.Int64
	errors, fenced, retries, parked atomic.Uint64

	mu            sync.Mutex
	sizes, micros powers
	kinds         map[Kind]KindStats
}

func (x *stats) noteCommit(group []*batch, fenced []bool, took time.Duration) {
	turns := 0
	for i, b := range group {
		if !fenced[i] {
			turns += b.turns
		}
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.sizes.add(uint64(turns))
	x.micros.add(uint64(took.Microseconds()))
}

func (x *stats) noteScan(kinds map[Kind]KindStats) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.kinds = kinds
}

// powers is a histogram whose bounds are the powers of two.
type powers struct {
	count, sum uint64
	buckets    [65]uint64
}

func (h *powers) add(n uint64) {
	h.count, h.sum = h.count+1, h.sum+n
	h.buckets[bits.Len64(max(n, 1)-1)]++
}

// export has the bounds from 2^first to 2^last, with all values divided by unit.
func (h *powers) export(first, last int, unit float64) Histogram {
	out := Histogram{Count: h.count, Sum: float64(h.sum) / unit, Buckets: map[float64]uint64{}}
	var total uint64
	for i, n := range h.buckets[:last+1] {
		if total += n; i >= first {
			out.Buckets[float64(uint64(1)<<i)/unit] = total
		}
	}
	return out
}
