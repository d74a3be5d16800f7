package xnet

import (
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

// WithIdleTimeout closes a connection once this side has waited for d, to read
// or to write, with no byte moving in either direction. Zero, the default, means
// no limit.
//
// Only waiting counts, so the peer is not blamed while nobody reads, or while
// pumped frames lie unreceived. After this limit or the other two has passed, the
// connection's errors, and that of [Closed], name it and match both
// [xtc.ErrTimeout] and [xtc.ErrClosed].
func WithIdleTimeout(d time.Duration) Option { return func(c *config) { c.limits[idleLimit] = d } }

// WithReadTimeout closes a connection once this side has waited for d in all for
// the rest of a frame that has begun, however steadily it trickles. Zero, the
// default, means no limit. See [WithIdleTimeout].
func WithReadTimeout(d time.Duration) Option { return func(c *config) { c.limits[readLimit] = d } }

// WithWriteTimeout closes a connection once a write has waited for d for the peer
// to make room. A send of any length goes on while room is made. Zero, the
// default, means no limit. See [WithIdleTimeout].
func WithWriteTimeout(d time.Duration) Option { return func(c *config) { c.limits[writeLimit] = d } }

type limit int

const (
	idleLimit limit = iota
	readLimit
	writeLimit
	numLimits
)

func (k limit) String() string { return [...]string{"idle", "read", "write"}[k] }

// limits has a duration for each limit.
type limits [numLimits]time.Duration

func (ls limits) check() error {
	for k, d := range ls {
		if d < 0 {
			return invalid("%v timeout %v is negative", limit(k), d)
		}
	}
	return nil
}

// A watchdog keeps a stopwatch for each limit, which runs only while the peer is
// waited for. Its one timer is never moved later, but set again when it rings, so
// that a busy connection seldom touches it.
//
// A connection without limits has a nil watchdog, whose methods do nothing.
type watchdog struct {
	c *Conn

	mu    sync.Mutex // no other lock of the Conn is taken under it
	bell  *bell
	left  time.Duration // from mark until the timer rings
	mark  time.Time     // when spent was brought up to date
	spent limits
	cause error // set if a limit has passed

	listening, inFrame, writing, stopped bool

	framed bool // the reader's: a frame has ended since it last listened
}

func newWatchdog(c *Conn) *watchdog {
	if c.cfg.limits == (limits{}) {
		return nil
	}
	return &watchdog{c: c}
}

// listen says that the reader begins to wait.
func (w *watchdog) listen() {
	if w != nil {
		w.update(func() {
			w.listening, w.inFrame = true, w.c.dec.partial()
			if w.framed {
				w.framed, w.spent[readLimit] = false, 0
			}
		})
	}
}

// heard says that the reader waits no more, having read n bytes.
func (w *watchdog) heard(n int) {
	if w != nil {
		w.update(func() {
			if w.listening = false; n > 0 {
				w.spent[idleLimit] = 0
			}
		})
	}
}

// frameEnded is called by the reader.
func (w *watchdog) frameEnded() {
	if w != nil {
		w.framed = true
	}
}

// wrote says that the writer has got on, and whether it now waits.
func (w *watchdog) wrote(waiting bool) {
	if w != nil {
		w.update(func() { w.writing, w.spent[idleLimit], w.spent[writeLimit] = waiting, 0, 0 })
	}
}

// caughtUp says that the process has received every pumped frame.
func (w *watchdog) caughtUp() {
	if w != nil {
		w.update(func() { w.spent[idleLimit] = 0 })
	}
}

func (w *watchdog) stop() {
	if w != nil {
		w.update(func() { w.stopped = true; w.disarm() })
	}
}

// closedErr returns the error of a connection that has been closed.
func (w *watchdog) closedErr() error {
	if w == nil {
		return errClosed
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.cause == nil {
		return errClosed
	}
	return w.cause
}

// update reads the clock only if a stopwatch that has a limit runs before or after
// the change. With a write limit alone, none does until the peer stalls.
func (w *watchdog) update(change func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_, _, ran := w.next(true)
	if ran {
		w.tick()
	}
	change()
	if _, left, ok := w.next(true); ok {
		if !ran {
			w.lap()
		}
		w.arm(left)
	}
}

// runs says whether k's stopwatch is running.
func (w *watchdog) runs(k limit, listening bool) bool {
	switch k {
	case readLimit:
		return listening && w.inFrame
	case writeLimit:
		return w.writing
	}
	return listening || w.writing
}

func (w *watchdog) tick() {
	passed := w.lap()
	for k := range numLimits {
		if w.runs(k, w.listening) {
			w.spent[k] += passed
		}
	}
}

// lap moves the mark to now, and returns how far.
func (w *watchdog) lap() time.Duration {
	now := time.Now()
	passed := now.Sub(w.mark)
	if w.mark = now; w.bell != nil {
		w.left -= passed
	}
	return passed
}

// next returns the limit that will pass first, and how soon. It counts the
// reader's waiting only if reads is set.
func (w *watchdog) next(reads bool) (first limit, left time.Duration, ok bool) {
	left = math.MaxInt64
	for k, d := range w.c.cfg.limits {
		if d > 0 && w.runs(limit(k), reads && w.listening) && d-w.spent[k] <= left {
			first, left, ok = limit(k), d-w.spent[k], true
		}
	}
	return first, left, ok && !w.stopped
}

// arm makes sure that the timer rings within d.
func (w *watchdog) arm(d time.Duration) {
	if w.bell == nil || d < w.left {
		w.disarm()
		// Always a new timer, since a simulation tells each run of ring from the others.
		a := new(bell)
		a.owner.Store(w)
		a.timer = time.AfterFunc(d, w.c.cfg.sim.Fork(a.ring))
		w.bell, w.left = a, d
	}
}

// A bell is a timer that lets go of its watchdog when stopped. Go may keep a
// stopped timer until its time, and would keep the closed connection with it.
type bell struct {
	timer *time.Timer
	owner atomic.Pointer[watchdog]
}

func (a *bell) ring() {
	if w := a.owner.Load(); w != nil {
		w.ring()
	}
}

func (w *watchdog) disarm() {
	if w.bell != nil {
		w.bell.timer.Stop()
		w.bell.owner.Store(nil)
		w.bell = nil
	}
}

func (w *watchdog) ring() {
	w.c.mu.Lock()
	pm := w.c.pump
	w.c.mu.Unlock()
	if err := w.judge(pm); err != nil {
		_ = w.c.abort(err) // err is what every user is told
	}
}

// judge returns an error if a limit has passed, and otherwise sets the timer again.
func (w *watchdog) judge(pm *pump) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tick()
	w.disarm()
	if pm != nil && pm.waiting.Load() > 0 && !w.writing {
		w.spent[idleLimit] = 0 // the peer may be waiting for its answer
	}
	// If bytes wait for a busy worker, the pump will listen again once it has read them.
	k, left, ok := w.next(pm == nil || pm.state.Load()&readable == 0)
	switch {
	case !ok:
		return nil
	case left > 0:
		w.arm(left)
		return nil
	}
	w.stopped = true
	w.cause = fmt.Errorf("%w at its %v limit of %v: %w", errClosed, k, w.c.cfg.limits[k], xtc.ErrTimeout)
	return w.cause
}

// pace returns nc as it is to be written to. A stream's Write shows no progress
// until it returns, so under a watchdog it gets a little at a time.
func (w *watchdog) pace(nc net.Conn) net.Conn {
	if w == nil {
		return nc
	}
	return paced{nc, w}
}

type paced struct {
	net.Conn
	w *watchdog
}

func (s paced) Write(p []byte) (done int, err error) {
	for done < len(p) && err == nil {
		var n int
		n, err = s.Conn.Write(p[done:min(done+copyChunk, len(p))])
		done += n
		s.w.wrote(true)
	}
	return done, err
}
