package meter

import (
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"
)

// Buckets is the number of a Histogram's bounds.
const Buckets = 13

// Bound returns the upper bound of bucket i: 1 µs, and four times more for each, to 17 s.
func Bound(i int) time.Duration { return time.Microsecond << (2 * i) }

// A Histogram counts durations.
type Histogram struct {
	mu sync.Mutex
	d  Distribution
}

// A Distribution is the content of a Histogram.
type Distribution struct {
	Counts  [Buckets + 1]uint64 // the last has no bound
	Seconds float64
}

// Add records a sample that stands for weight of its like.
func (h *Histogram) Add(d time.Duration, weight uint32) {
	i := 0
	for i < Buckets && d > Bound(i) {
		i++
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.d.Counts[i] += uint64(weight)
	h.d.Seconds += d.Seconds() * float64(weight)
}

// Load returns the content.
func (h *Histogram) Load() Distribution {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.d
}

// A Stopwatch times every operation while they are far apart, and otherwise a random
// few. A sample weighs the inverse of its chance, so the Histogram stays unbiased.
type Stopwatch struct {
	Of   *Stopwatches
	skip atomic.Uint32 // one less than a power of two
	_    [52]byte
	last atomic.Int64
	hist Histogram

	Results Results
}

const (
	dense   = 200 * time.Microsecond // samples this close halve the chance
	sparse  = 5 * time.Millisecond   // and these restore it
	maxSkip = 255
)

// Weight returns that of the operation about to begin, or 0 if it is not to be timed.
func (s *Stopwatch) Weight() uint32 {
	skip := s.skip.Load()
	if skip != 0 && rand.Uint32()&skip != 0 {
		return 0
	}
	return skip + 1
}

// Record adds an operation that Weight chose.
func (s *Stopwatch) Record(start, end time.Duration, weight uint32) {
	s.hist.Add(end-start, weight)
	switch gap := end - time.Duration(s.last.Swap(int64(end))); {
	case gap < dense:
		s.skip.Store(min(2*weight-1, maxSkip))
	case gap > sparse:
		s.skip.Store(0)
	}
}

// Load returns the content. It also restores the chance, which a burst may have left low.
func (s *Stopwatch) Load() Distribution {
	s.skip.Store(0)
	return s.hist.Load()
}

// The bounds on a set of Stopwatches. Names beyond them share the one named Other.
const (
	MaxNames   = 200
	MaxNameLen = 128
	Other      = "$other"
)

// Stopwatches are a bounded set of them, by name.
type Stopwatches struct {
	named sync.Map
	mu    sync.Mutex
	n     int
}

// Get returns the Stopwatch for name.
func (all *Stopwatches) Get(name string) *Stopwatch {
	if s, ok := all.named.Load(name); ok {
		return s.(*Stopwatch)
	}
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.n >= MaxNames || len(name) > MaxNameLen || !utf8.ValidString(name) {
		name = Other
	}
	s, known := all.named.LoadOrStore(name, &Stopwatch{Of: all})
	if !known {
		all.n++
	}
	return s.(*Stopwatch)
}

// All yields each name and its Stopwatch.
func (all *Stopwatches) All(yield func(string, *Stopwatch) bool) {
	all.named.Range(func(name, s any) bool { return yield(name.(string), s.(*Stopwatch)) })
}
