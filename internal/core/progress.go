package core

import (
	"time"

	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/waits"
)

// This file is what package stall needs in order to find a process that makes no progress.
// It adds nothing to a turn: it borrows the branch of hooks.go for a moment at a time.

// OnActivity sets the function that is called at the first receive or long wait after each
// AwaitActivity, and may be called more often. It must not block. The loop is not yet shared.
func (l *Loop) OnActivity(f func()) {
	l.onActivity = f
	l.waits.OnLong = l.noteActivity
}

// AwaitActivity asks for one call of the function that OnActivity set.
func (l *Loop) AwaitActivity() { l.hooks.Or(awaitingActivity) }

func (l *Loop) noteActivity() {
	if l.hooks.Load()&awaitingActivity != 0 {
		l.hooks.And(^uint32(awaitingActivity))
		l.onActivity()
	}
}

// CountTurns sets whether Progress.Turns counts on a loop that is not observed.
func (l *Loop) CountTurns(on bool) {
	if on {
		l.hooks.Or(countingTurns)
	} else {
		l.hooks.And(^uint32(countingTurns))
	}
}

// Progress is how far a process has come.
type Progress struct {
	Busy  bool   // it is a handler, and is in a turn or its exit, or waits for a worker
	Turns uint64 // changes when it takes mail

	// Since is when it began to wait for a reply or for room. It is zero if it does not.
	Since time.Time
}

// Progress is quick for a process that waits for mail.
func (p *Proc) Progress() (at Progress) {
	sleep := p.box.Sleeping()
	if sleep == mailbox.Idle {
		return at
	}
	r := p.runner.Load()
	// A handler on a worker parks only in a receive within its turn.
	if r == nil || sleep != mailbox.Awake && r.worker == nil {
		return at
	}
	p.box.Lock()
	at.Busy, at.Turns = p.body != nil, p.handled.Load()
	p.box.Unlock()
	waits.Inspect(func(g *waits.Graph) {
		if w := p.longWait(g); w != nil && w.Priority == waits.First {
			at.Since = w.Since()
		}
	})
	return at
}
