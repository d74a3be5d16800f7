package core

import (
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/timerq"
)

// A Timer delivers a value to its process. Its tick is a TrackedMsg.
type Timer struct {
	p       *Proc
	value   any
	period  time.Duration
	kind    uint8 // isTurn, if value is one
	stopped atomic.Bool

	// Guarded by p's lock.
	queued bool
	when   time.Duration
	timer  timerq.Timer
	node   list.Node[Timer]
}

// After delivers v after d, and then every period unless that is zero.
func (p *Proc) After(d, period time.Duration, v any) *Timer {
	return p.setTimer(d, &Timer{p: p, value: v, period: period})
}

// AfterTurn runs turn after d. No receive sees it, and its Drop is never called.
func (p *Proc) AfterTurn(d time.Duration, turn Turn) *Timer {
	return p.setTimer(d, &Timer{p: p, value: turn, kind: isTurn})
}

func (p *Proc) setTimer(d time.Duration, t *Timer) *Timer {
	p.simEnter("set a timer")
	if d <= 0 {
		t.queued = true
		t.post()
		return t
	}
	deadline := p.loop.Deadline(d)
	t.when = deadline.When
	x := p.lock()
	if !p.is(bodyReturned) {
		x.timers.Push(&t.node, t)
		if t.isWork() {
			p.BeginWork()
		}
		p.loop.timers.Set(&t.timer, deadline, t)
	}
	p.unlock()
	return t
}

// Stop ends t and withdraws its tick, if that is queued.
func (t *Timer) Stop() {
	t.p.simEnter("")
	if t.stopped.Load() {
		return
	}
	pending := t.p.lock().timers.Remove(&t.node)
	t.cancel()
	queued := t.queued
	t.p.unlock()
	if pending && t.isWork() {
		t.p.EndWork()
	}
	if queued {
		t.p.Withdraw()
	}
}

// isWork reports whether t keeps its process from being idle: it is the user's, and has an end.
func (t *Timer) isWork() bool { return t.period == 0 && t.kind == 0 }

func (t *Timer) cancel() {
	t.stopped.Store(true)
	t.p.loop.timers.Cancel(&t.timer)
}

// Fire is timerq.Target's.
func (t *Timer) Fire() {
	x := t.p.lock()
	due := !t.stopped.Load()
	t.queued = due
	pending := t.period == 0 && x.timers.Remove(&t.node)
	t.p.unlock()
	if due {
		t.post()
	}
	if pending && t.isWork() {
		t.p.EndWork()
	}
}

// post is refused during a drain, which ticks could otherwise prolong for ever.
func (t *Timer) post() {
	_ = t.p.deliver(&Mail{From: t.p, Value: t, Kind: t.kind | isTracked | isSignal}, mailbox.Unmetered)
}

// Peek is TrackedMsg's.
func (t *Timer) Peek() (any, bool) { return t.value, !t.stopped.Load() }

// Take is TrackedMsg's. A repeating timer is set again only now, so that a short period
// costs nothing while its tick waits.
func (t *Timer) Take() (any, bool) {
	t.p.box.Lock()
	t.queued = false
	if t.period != 0 && !t.stopped.Load() {
		// Keep to the first tick's rhythm, and skip the beats that have passed.
		timers := t.p.loop.timers
		now := timers.Now()
		t.when = now + min(t.period-(now-t.when)%t.period, timerq.Never-now)
		timers.Set(&t.timer, Deadline{When: t.when, Now: now}, t)
	}
	t.p.box.Unlock()
	return t.Peek()
}

// Drop is TrackedMsg's.
func (t *Timer) Drop() {}

// BeginWork says that p is not idle until EndWork, though it may have no mail.
func (p *Proc) BeginWork() { p.needExtras().work.Add(1) }

// EndWork follows the delivery of any mail that the work ends in.
func (p *Proc) EndWork() {
	x := p.extras.Load()
	x.workEnded.Store(int64(p.loop.timers.Now()))
	x.work.Add(-1)
}

// Working reports whether p has work, and when it last had on the loop's clock.
func (p *Proc) Working() (now bool, last time.Duration) {
	x := p.needExtras()
	return x.work.Load() > 0, time.Duration(x.workEnded.Load())
}
