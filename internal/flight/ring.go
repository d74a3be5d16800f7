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
	"fmt"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/park"
)

const (
	maxPart  = 1 << 15 // events, so that a Tag is unique in its part
	tagged   = 1 << 15 // a Tag is never zero
	maxShare = 64      // events that share a reading
	dense    = 20 * time.Microsecond
	maxStale = time.Millisecond
)

// MaxLag is far more than the time of an Event is ever behind, unless the program is paused.
const MaxLag = 100 * maxStale

// A Ring keeps the latest events. Any goroutine may use it.
type Ring[P any] struct {
	parts   []part[P]
	shift   uint // of a hash, to choose a part
	began   time.Time
	virtual bool // in a testing/synctest bubble, where every event reads the clock

	expiring atomic.Bool // the timer is set
}

type part[P any] struct {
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
	r := &Ring[P]{parts: make([]part[P], 1<<log), shift: uint(64 - log), began: time.Now(), virtual: park.InBubble()}
	for i := range r.parts {
		r.parts[i].events = make([]Event[P], n>>log)
	}
	return r
}

// Began returns the time at which the Ring's clock was zero.
func (r *Ring[P]) Began() time.Time { return r.began }

// part spreads keys that differ by any small step.
func (r *Ring[P]) part(key uint64) *part[P] { return &r.parts[key*0x9e3779b97f4a7c15>>r.shift] }

// Message adds the Event of a message, and returns its Tag, which is a new one if tag is zero.
// The key is a number for the process. It is Add for the events that must be quickest.
func (r *Ring[P]) Message(key uint64, kind Kind, proc, peer *P, what fmt.Stringer, n int64, tag uint16) uint16 {
	p := r.part(key)
	p.mu.Lock()
	if p.left--; p.left < 0 {
		r.readClock(p)
	}
	if tag == 0 && kind != Receive && kind != Serve {
		tag = uint16(p.added) | tagged
	}
	e := p.next()
	e.At, e.Proc, e.Peer, e.What, e.N, e.ID, e.Tag, e.Kind, e.Outcome = p.now, proc, peer, what, n, 0, tag, kind, 0
	p.mu.Unlock()
	return tag
}

// Add adds e, with a time of its own unless that is a Serve. The key is a number for its process.
func (r *Ring[P]) Add(key uint64, e *Event[P]) {
	p := r.part(key)
	p.mu.Lock()
	if p.left--; p.left < 0 || e.Kind != Serve {
		r.readClock(p)
	}
	if e.At = p.now; e.Kind == Return { // its N comes as the time of its Call
		e.N = int64(e.At) - e.N
	}
	*p.next() = *e
	p.mu.Unlock()
}

func (p *part[P]) next() *Event[P] {
	p.added++
	return &p.events[(p.added-1)&uint64(len(p.events)-1)]
}

func (r *Ring[P]) readClock(p *part[P]) {
	now := time.Since(r.began)
	if p.left < 0 {
		if p.share = min(2*p.share+1, maxShare); now-p.now > dense || r.virtual {
			p.share = 0
		}
		if p.left = p.share; p.left > 0 && !r.expiring.Load() && !r.expiring.Swap(true) {
			time.AfterFunc(maxStale, r.expire)
		}
	}
	p.now = now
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
	return r.part(key).last(n, keep)
}

func (p *part[P]) last(n int, keep func(*Event[P]) bool) (found []Event[P]) {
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
