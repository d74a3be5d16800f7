package main

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

// A round is one measurement of one entry.
type round struct {
	n      int           // how much to do
	budget time.Duration // how long to take, if the workload has no size
	unit   string
	value  float64 // the result, in unit

	attach func(*xtc.Loop) // if set, onLoop calls it first

	began   time.Time
	mallocs uint64
}

// start ends the set-up.
func (r *round) start() {
	r.mallocs = memStats().Mallocs
	r.began = time.Now()
}

// stop sets the result to the cost of each of ops operations since start.
func (r *round) stop(ops int) {
	elapsed := time.Since(r.began)
	switch r.unit {
	case allocsEach:
		r.value = float64(memStats().Mallocs - r.mallocs)
	case milliseconds:
		r.value = inMilliseconds(elapsed)
	default:
		r.value = float64(elapsed)
	}
	r.value /= float64(ops)
}

// warmUp runs f with a growing n, and leaves the n that fills the budget.
// bench:warm_up/3 does the same for Erlang.
func (r *round) warmUp(f func(*round) error) error {
	budget := float64(r.budget)
	for r.n = 1000; ; r.n *= 4 {
		if err := f(r); err != nil {
			return err
		}
		if r.value*float64(r.n) >= budget/10 {
			r.n = max(1, int(budget/r.value))
			return nil
		}
	}
}

func inMilliseconds(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// percentile sorts ds and chooses by nearest rank.
func percentile(ds []time.Duration, percent int) time.Duration {
	slices.Sort(ds)
	return ds[(percent*len(ds)+99)/100-1]
}

// p99 returns the 99th percentile in milliseconds.
func p99(ds []time.Duration) float64 { return inMilliseconds(percentile(ds, 99)) }

func memStats() runtime.MemStats {
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return m
}

// liveBytes returns the heap spans and stacks in use, with their slack.
func liveBytes() float64 {
	runtime.GC()
	runtime.GC() // a sync.Pool lets go on the second
	m := memStats()
	return float64(m.HeapInuse + m.StackInuse)
}

// A payload is what a message carries: a count, then a pattern.
type payload [64]byte

func newPayload(count int) (b payload) {
	for i := range b {
		b[i] = byte(i)
	}
	setCount(b[:], count)
	return b
}

func getCount(b []byte) int { return int(binary.LittleEndian.Uint64(b)) }

func setCount(b []byte, n int) { binary.LittleEndian.PutUint64(b, uint64(n)) }

// checkPayload checks that b arrived whole and carries count.
func checkPayload(b []byte, count int) error {
	if want := newPayload(count); !bytes.Equal(b, want[:]) {
		// Formatting b itself would move every caller's payload to the heap.
		return fmt.Errorf("wrong payload: got %s, want %s", hex.EncodeToString(b), hex.EncodeToString(want[:]))
	}
	return nil
}

func check(what string, got, want int) error {
	if got != want {
		return fmt.Errorf("wrong %s: got %d, want %d", what, got, want)
	}
	return nil
}
