// Package flight is the flight recorder's memory: a bounded ring of recent events.
//
// A Ring has parts, each with its own lock, and all the events of a process go to one part.
// So they stay in order whichever worker runs it, and a busy process overwrites the history
// of only a few others.
//
// Reading the clock costs as much as all the rest of an event. So while a part's events come
// within microseconds of each other, several share one reading. A timer, which runs only
// then, keeps a reading from being used for much more than a millisecond.
package flight

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/park"
)

const (
	maxPart  = 1 << 15            // events, so that a Tag is unique in its part
	tagged   = 1 << 15            // a Tag is never zero
	spread   = 0x9e3779b97f4a7c15 // a hash for keys that differ by any small step
	maxShare = 64                 // events that share a reading
	dense    = 20 * time.Microsecond
	maxStale = time.Millisecond
)

// MaxLag is far more than the time of an Event is ever behind, unless the program is paused.
const MaxLag = 100 * maxStale

// A Ring keeps the latest events. Any goroutine may use it.
type Ring[P any] struct {
	parts   []Part[P]
	shift   uint // of a hash, to choose a part
	began   time.Time
	virtual bool // in a testing/synctest bubble, where every event reads the clock

	expiring atomic.Bool // the timer is set
}

// A Part is a ring of its own.
type Part[P any] struct {
	mu     sync.Mutex
	events []Event[P] // a power of two
	added  uint64
	now    time.Duration
	share  int32 // how many events have that reading
	left   int32 // how many more may
	_      [72]byte
}

// NewRing returns a Ring for n events in at least so many parts. Both are rounded up to
// powers of two.
func NewRing[P any](n, parts int) *Ring[P] {
	n = 1 << bits.Len(uint(n-1))
	log := bits.Len(uint(max(min(parts, n), n/maxPart) - 1))
	r := &Ring[P]{parts: make([]Part[P], 1<<log), shift: uint(64 - log), began: time.Now(), virtual: park.InBubble()}
	for i := range r.parts {
		r.parts[i].events = make([]Event[P], n>>log)
	}
	return r
}

// Began returns the time at which the Ring's clock was zero.
func (r *Ring[P]) Began() time.Time { return r.began }

func (r *Ring[P]) index(key uint64) uint64 { return key * spread >> r.shift }

// Begin locks the part for key, a number for a process, and returns its next Event, which has
// its time and a new Tag. The caller sets every other field and then calls End. That is
// quicker than a copy.
func (r *Ring[P]) Begin(key uint64) (*Event[P], *Part[P]) {
	p := &r.parts[r.index(key)]
	p.mu.Lock()
	if p.left--; p.left < 0 {
		r.readClock(p)
	}
	e := &p.events[p.added&uint64(len(p.events)-1)]
	e.At, e.Tag = p.now, uint16(p.added)|tagged
	p.added++
	return e, p
}

// End follows Begin.
func (p *Part[P]) End() { p.mu.Unlock() }

// Add adds e, with a reading of the clock of its own. The N of a Return comes as the time of its Call.
func (r *Ring[P]) Add(key uint64, e *Event[P]) {
	slot, p := r.Begin(key)
	if p.now = time.Since(r.began); e.Kind == Return {
		e.N = int64(p.now) - e.N
	}
	e.At = p.now
	*slot = *e
	p.End()
}

func (r *Ring[P]) readClock(p *Part[P]) {
	now := time.Since(r.began)
	if p.share = min(2*p.share+1, maxShare); now-p.now > dense || r.virtual {
		p.share = 0
	}
	if p.now, p.left = now, p.share; p.left > 0 && !r.expiring.Load() && !r.expiring.Swap(true) {
		time.AfterFunc(maxStale, r.expire)
	}
}

// expire makes the next event of each part read the clock.
func (r *Ring[P]) expire() {
	r.expiring.Store(false)
	for i := range r.parts {
		p := &r.parts[i]
		p.mu.Lock()
		p.left = 0
		p.mu.Unlock()
	}
}

// Last returns the last n events that were added with key and that keep accepts, oldest first.
// A part is locked while keep runs.
func (r *Ring[P]) Last(key uint64, n int, keep func(*Event[P]) bool) []Event[P] {
	return r.parts[r.index(key)].last(n, keep)
}

func (p *Part[P]) last(n int, keep func(*Event[P]) bool) (found []Event[P]) {
	p.mu.Lock()
	size := uint64(len(p.events))
	for i := p.added; i > 0 && p.added-i < size && len(found) < n; i-- {
		if e := &p.events[(i-1)&(size-1)]; keep == nil || keep(e) {
			found = append(found, *e)
		}
	}
	p.mu.Unlock()
	slices.Reverse(found)
	return found
}

// All returns every event, oldest first.
func (r *Ring[P]) All() (all []Event[P]) {
	for i := range r.parts {
		all = append(all, r.parts[i].last(maxPart, nil)...)
	}
	slices.SortStableFunc(all, func(a, b Event[P]) int { return cmp.Compare(a.At, b.At) })
	return all
}
