// Package stall finds and logs the processes of a loop that make no progress.
//
// A Watchdog adds nothing to a turn. While its loop is active it walks the processes a few
// times in each threshold. A handler that it finds busy is a suspect, and the loop counts turns
// for as long as there is one; most are cleared by a second look a few milliseconds later.
// A wait needs no counting, because the graph of waits knows when it began.
//
// A walk that follows no activity, and leaves no suspect to wait for, is the last. So an idle
// loop has no timer.
package stall

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/timerq"
)

const (
	defaultThreshold = 10 * time.Second
	minThreshold     = 10 * time.Millisecond
	walksEach        = 4                    // threshold
	restFactor       = 200                  // a walk is followed by a rest of at least so many times its length
	secondLook       = 5 * time.Millisecond // after a walk, at its suspects
)

// A Kind is a sort of Stall.
type Kind uint8

// The kinds.
const (
	Turn Kind = iota // a handler's turn, or an Init, has lasted too long
	Wait             // a wait for a reply or for room has
	Kinds
)

func (k Kind) String() string { return [...]string{"turn", "wait"}[k] }

// A Stall is a process that has made no progress for the threshold.
type Stall struct {
	Proc  *core.Proc
	Kind  Kind
	Since time.Time // for a Turn, when it was first seen
}

// A suspect is a process that was in a turn or a wait when it was last looked at.
type suspect struct {
	Stall
	at      core.Progress
	stalled bool
	logged  bool // itself, or as part of another's report
}

// moved reports whether s has made progress since it became a suspect.
func (s *suspect) moved(now core.Progress) bool {
	if s.at.Busy {
		return !now.Busy || now.Turns != s.at.Turns
	}
	return !now.Since.Equal(s.at.Since)
}

// initTurn stands for an Init in Progress.Turns.
const initTurn = math.MaxUint64

// progress is p.Progress, with an Init as one turn.
func progress(p *core.Proc) core.Progress {
	at := p.Progress()
	if !p.Serving() && p.Snapshot().State == "starting" {
		at.Busy, at.Turns = true, initTurn
	}
	return at
}

// A Watchdog watches one loop.
type Watchdog struct {
	loop      *core.Loop
	threshold time.Duration
	active    atomic.Bool // since the last walk
	counts    [Kinds]atomic.Uint64

	timerMu sync.Mutex // comes after every lock of the loop
	timer   *time.Timer
	due     time.Time // zero unless the timer is set
	closed  bool

	mu       sync.Mutex // comes before them
	suspects map[*core.Proc]*suspect
	walked   time.Time
	rest     time.Duration
	again    bool // the last walk followed activity
	logged   time.Time
}

// Watch gives l, which is not yet shared, a Watchdog, unless the threshold is timerq.Never.
func Watch(l *core.Loop, threshold time.Duration) {
	if threshold == timerq.Never {
		return
	}
	if threshold <= 0 {
		threshold = defaultThreshold
	}
	w := &Watchdog{loop: l, threshold: max(threshold, minThreshold)}
	_, _ = core.Local(l, func() (*Watchdog, error) { return w, nil }) // fails only on a closed loop
	l.OnActivity(w.onActivity)
	l.AwaitActivity()
}

// Of returns l's Watchdog, or nil.
func Of(l *core.Loop) *Watchdog {
	w, _ := core.FindLocal[*Watchdog](l)
	return w
}

func (w *Watchdog) onActivity() {
	w.active.Store(true)
	w.wakeBy(time.Now().Add(w.threshold / walksEach))
}

// wakeBy makes sure of a check at t, or sooner.
func (w *Watchdog) wakeBy(t time.Time) {
	w.timerMu.Lock()
	defer w.timerMu.Unlock()
	if w.closed || !w.due.IsZero() && !t.Before(w.due) {
		return
	}
	if w.timer != nil {
		w.timer.Stop()
	}
	w.due, w.timer = t, time.AfterFunc(time.Until(t), w.check)
}

// Close is called after the loop's last process has exited.
func (w *Watchdog) Close() {
	w.timerMu.Lock()
	defer w.timerMu.Unlock()
	if w.closed = true; w.timer != nil {
		w.timer.Stop()
	}
}

func (w *Watchdog) check() {
	w.timerMu.Lock()
	w.due, w.timer = time.Time{}, nil
	w.timerMu.Unlock()
	if r := w.look(); r != nil {
		r.log(w.loop)
	}
}

// look brings the suspects up to date, sets the timer and returns what is to be logged, or nil.
func (w *Watchdog) look() *report {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dropMoved()
	now := time.Now()
	if (w.again || w.active.Load()) && now.Sub(w.walked) >= w.rest {
		w.walk()
	}
	// A process may have been woken behind the walk, so it takes a quiet one to end them.
	if w.again || w.active.Load() {
		w.wakeBy(w.walked.Add(w.rest))
	}

	counting, next := false, timerq.Never
	for _, s := range w.suspects {
		counting = counting || s.at.Busy
		switch age := now.Sub(s.Since); {
		case s.stalled:
		case age >= w.threshold:
			s.stalled = true
			w.counts[s.Kind].Add(1)
		case s.at.Busy: // look soon, so that the counting can stop
			next = min(next, w.threshold-age, max(2*age, secondLook))
		default:
			next = min(next, max(w.threshold-age, w.threshold/100))
		}
	}
	if next != timerq.Never {
		w.wakeBy(now.Add(next))
	}
	w.loop.CountTurns(counting)
	return w.nextReport(now)
}

func (w *Watchdog) dropMoved() {
	for p, s := range w.suspects {
		if s.moved(progress(p)) {
			delete(w.suspects, p)
		}
	}
	if len(w.suspects) == 0 {
		w.suspects = nil // a map never shrinks
	}
}

func (w *Watchdog) walk() {
	w.again = w.active.Swap(false)
	w.loop.AwaitActivity()
	start, counting := time.Now(), false
	for p := range w.loop.All {
		at := progress(p)
		if at.Busy && !counting {
			counting = true
			w.loop.CountTurns(true)
			at = progress(p)
		}
		if !at.Busy && at.Since.IsZero() || w.suspects[p] != nil {
			continue
		}
		s := &suspect{Stall: Stall{p, Turn, time.Now()}, at: at}
		if !at.Since.IsZero() {
			s.Since = at.Since
		}
		if !at.Busy {
			s.Kind = Wait
		}
		if w.suspects == nil {
			w.suspects = map[*core.Proc]*suspect{}
		}
		w.suspects[p] = s
	}
	w.walked = start
	w.rest = max(w.threshold/walksEach, min(restFactor*time.Since(start), w.threshold))
}

// Stalls returns those that go on, longest first. W may be nil.
func (w *Watchdog) Stalls() (all []Stall) {
	if w == nil {
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for p, s := range w.suspects {
		if s.stalled && !s.moved(progress(p)) {
			all = append(all, s.Stall)
		}
	}
	slices.SortFunc(all, longestFirst)
	return all
}

func longestFirst(a, b Stall) int {
	return cmp.Or(a.Since.Compare(b.Since), cmp.Compare(a.Proc.Key().Serial, b.Proc.Key().Serial))
}

// Count returns how many stalls of a kind there have been. W may be nil.
func (w *Watchdog) Count(k Kind) uint64 {
	if w == nil {
		return 0
	}
	return w.counts[k].Load()
}
