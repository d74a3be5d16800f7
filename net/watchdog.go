package xnet

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

const (
	// A waiting writer's backlog is sampled this many times within its limit.
	samples = 8

	// A timer that is later than this shows that the program itself was paused.
	longPause = time.Second
)

// A watchdog keeps a stopwatch for each limit, which runs only while the peer is
// waited for. Its one timer is never moved later, but set again when it fires, so
// that a busy connection seldom touches it.
//
// A connection gets one when a limit first applies. Under the default limits that is
// never, so long as its frames arrive whole and its writes find room.
type watchdog struct {
	c       *Conn
	sampled bool // a blocked write's progress shows only in the kernel's backlog
	paced   bool // or, failing that, only when the Write returns

	mu      sync.Mutex // no other lock of the Conn is taken under it
	limits  limits
	spent   limits
	mark    time.Time // when spent was brought up to date
	timer   *weakTimer
	left    time.Duration // from mark until the timer fires
	backlog int           // at the last sample, or -1

	listening, inFrame, inRecord, writing, stopped bool

	framed bool // the reader's: a frame has ended since it last listened
}

// watchdog returns c's watchdog, making it if need be.
func (c *Conn) watchdog() *watchdog {
	if w := c.timeouts.Load(); w != nil {
		return w
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timeouts.Load() == nil {
		w := &watchdog{c: c, limits: c.cfg.limits, backlog: -1, stopped: c.closed}
		if s, ok := c.socket().(outputWatcher); ok {
			s.WatchOutput(w.peerProgress)
		} else {
			_, _, w.sampled = c.backlog()
			w.paced = !w.sampled
		}
		c.timeouts.Store(w)
	}
	return c.timeouts.Load()
}

// beginRead says that the reader begins to wait.
func (c *Conn) beginRead() {
	ls, inFrame := &c.cfg.limits, c.dec.partial()
	if c.timeouts.Load() == nil && !ls.has(idleLimit) && (!inFrame || !c.cfg.limitsFrames()) {
		return
	}
	w := c.watchdog()
	w.update(func() {
		w.listening, w.inFrame = true, inFrame
		if w.framed {
			w.framed, w.spent[readLimit] = false, 0
		}
	})
}

// endRead says that the reader waits no more, having read n bytes.
func (c *Conn) endRead(n int) {
	if n > 0 {
		c.received.Add(uint64(n))
	}
	if w := c.timeouts.Load(); w != nil {
		w.update(func() {
			if w.listening = false; n == 0 {
				return
			}
			w.spent[idleLimit], w.spent[stallLimit] = 0, 0
			if !w.inFrame { // the wait was for a record, which has now ended
				w.spent[readLimit] = 0
			}
		})
	}
}

// layerInput says that bytes have reached a layer such as TLS, whose Read may go on waiting
// for the rest of a record.
func (c *Conn) layerInput(inRecord bool) {
	if c.timeouts.Load() == nil && !inRecord {
		return
	}
	w := c.watchdog()
	w.update(func() { w.inRecord, w.spent[idleLimit], w.spent[stallLimit] = inRecord, 0, 0 })
}

// frameEnded is called by the reader.
func (c *Conn) frameEnded() {
	if w := c.timeouts.Load(); w != nil {
		w.framed = true
	}
}

// writeProgress says that the writer has got on, and whether it now waits.
func (c *Conn) writeProgress(waiting bool) {
	if c.timeouts.Load() == nil && (!waiting || !c.cfg.limitsWrites()) {
		return
	}
	w := c.watchdog()
	w.update(func() {
		w.writing, w.backlog = waiting, -1
		w.resetWrites()
	})
}

// mailboxDrained says that the process has received every pumped frame.
func (c *Conn) mailboxDrained() {
	if w := c.timeouts.Load(); w != nil {
		w.update(func() { w.spent[idleLimit] = 0 })
	}
}

// peerProgress says that the peer has taken some bytes.
func (w *watchdog) peerProgress() { w.update(w.resetWrites) }

func (w *watchdog) resetWrites() {
	w.spent[idleLimit], w.spent[writeLimit], w.spent[closeLimit] = 0, 0, 0
}

// closing starts the close limit.
func (w *watchdog) closing(d time.Duration) { w.update(func() { w.limits[closeLimit] = d }) }

func (w *watchdog) stop() { w.update(func() { w.stopped = true; w.disarm() }) }

// update reads the clock only if a stopwatch that has a limit runs before or after
// the change.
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
			w.advanceMark()
		}
		w.arm(left)
	}
}

// runs says whether k's stopwatch is running.
func (w *watchdog) runs(k limit, listening bool) bool {
	switch k {
	case readLimit, stallLimit:
		return listening && (w.inFrame || w.inRecord)
	case writeLimit:
		return w.writing
	case closeLimit:
		return w.limits[closeLimit] > 0
	}
	return listening || w.writing
}

func (w *watchdog) tick() {
	passed := w.advanceMark()
	for k := range numLimits {
		if w.runs(k, w.listening) {
			w.spent[k] += passed
		}
	}
}

// advanceMark moves the mark to now, and returns how far.
func (w *watchdog) advanceMark() time.Duration {
	now := time.Now()
	passed := now.Sub(w.mark)
	if w.mark = now; w.timer != nil {
		w.left -= passed
	}
	return passed
}

// next returns the limit that will pass first, and how soon. It counts the
// reader's waiting only if reads is set.
func (w *watchdog) next(reads bool) (first limit, left time.Duration, ok bool) {
	left = math.MaxInt64
	for k := range numLimits {
		if d := w.limits[k] - w.spent[k]; w.limits.has(k) && w.runs(k, reads && w.listening) && d <= left {
			first, left, ok = k, d, true
		}
	}
	return first, left, ok && !w.stopped
}

// sampling says whether the backlog has to be watched. Linux wakes a writer only once a
// third of its buffer is free, which a slow reader may take longer than the limit to do.
func (w *watchdog) sampling() bool { return w.sampled && (w.writing || w.runs(closeLimit, false)) }

// arm makes sure that the timer fires within d, or in time for the next sample.
func (w *watchdog) arm(d time.Duration) {
	if w.sampling() {
		for _, k := range [...]limit{idleLimit, writeLimit, closeLimit} {
			if w.limits.has(k) {
				d = min(d, w.limits[k]/samples)
			}
		}
	}
	if w.timer == nil || d < w.left {
		w.disarm()
		// Always a new timer, since a simulation tells each run of fire from the others.
		t := new(weakTimer)
		t.owner.Store(w)
		t.Timer = time.AfterFunc(d, w.c.cfg.sim.SimGo(t.fire))
		w.timer, w.left = t, d
	}
}

// A weakTimer lets go of its watchdog when stopped. Go may keep a stopped timer
// until its time, and would keep the closed connection with it.
type weakTimer struct {
	*time.Timer
	owner atomic.Pointer[watchdog]
}

func (t *weakTimer) fire() {
	if w := t.owner.Load(); w != nil {
		w.fire()
	}
}

func (w *watchdog) disarm() {
	if w.timer != nil {
		w.timer.Stop()
		w.timer.owner.Store(nil)
		w.timer = nil
	}
}

func (w *watchdog) fire() {
	c := w.c
	c.mu.Lock()
	pm := c.pump
	c.mu.Unlock()
	if cutOutput, err := w.checkLimits(pm); err != nil {
		c.dropPeer(err, cutOutput)
	}
}

// checkLimits returns an error if a limit has passed, and otherwise sets the timer again.
func (w *watchdog) checkLimits(pm *pump) (cutOutput bool, _ error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.tick()
	paused := w.left < -longPause
	w.disarm()
	if w.sampling() {
		if _, out, _ := w.c.backlog(); out != w.backlog {
			w.backlog = out
			w.resetWrites()
		}
	}
	if pm != nil && pm.waiting.Load() > 0 && !w.writing {
		w.spent[idleLimit] = 0 // the peer may be waiting for its answer
	}
	// If bytes wait for a busy worker, the pump will listen again once it has read them.
	k, left, ok := w.next(pm == nil || pm.state.Load()&readable == 0)
	if paused {
		left = max(left, longPause) // time to see what the peer sent meanwhile
	}
	switch {
	case !ok:
		return false, nil
	case left > 0:
		w.arm(left)
		return false, nil
	}
	w.stopped = true
	return w.writing, fmt.Errorf("%w at its %v limit of %v: %w", errClosed, k, w.limits[k], xtc.ErrTimeout)
}
