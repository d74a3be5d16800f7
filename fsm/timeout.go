package fsm

import (
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

// An expirer is a Machine, whatever its types.
type expirer interface{ expire(t *timeout) error }

// timeouts are those of one machine.
type timeouts struct {
	owner        expirer
	asked        []setting // by the running callback
	state, event *timeout
	named        map[string]*timeout
	zero         list.List[timeout] // those that are due without a timer
}

type setting struct {
	kind  Kind
	name  string
	after time.Duration
}

// A timeout is a setting that has taken effect, and the turn at which it expires.
type timeout struct {
	setting
	owner expirer
	timer *core.Timer
	node  list.Node[timeout]
	over  bool
}

func (t *timeout) Run(*core.Proc) error { return t.owner.expire(t) }
func (*timeout) Drop(*core.Proc)        {}

// apply starts and cancels what was asked, and reports whether that is within the limit.
func (ts *timeouts) apply(p *core.Proc) bool {
	for _, s := range ts.asked {
		ts.cancel(ts.running(s))
		if s.after == xtc.Forever {
			continue
		}
		t := &timeout{setting: s, owner: ts.owner}
		ts.store(s, t)
		if s.after > 0 {
			t.timer = p.AfterTurn(s.after, t)
		} else {
			ts.zero.Push(&t.node, t)
		}
	}
	ts.asked = emptied(ts.asked)
	return len(ts.named) <= limit
}

// take ends t, which is due, and returns its event.
func (ts *timeouts) take(t *timeout) Event {
	ts.cancel(t)
	return Event{Kind: t.kind, Name: t.name}
}

// cancel ends t, which is running or nil.
func (ts *timeouts) cancel(t *timeout) {
	if t == nil {
		return
	}
	t.over = true
	ts.store(t.setting, nil)
	if t.timer != nil {
		t.timer.Stop()
	} else {
		ts.zero.Remove(&t.node)
	}
}

// running returns the timeout that s would replace, or nil.
func (ts *timeouts) running(s setting) *timeout {
	switch s.kind {
	case StateTimeout:
		return ts.state
	case EventTimeout:
		return ts.event
	}
	return ts.named[s.name]
}

func (ts *timeouts) store(s setting, t *timeout) {
	switch {
	case s.kind == StateTimeout:
		ts.state = t
	case s.kind == EventTimeout:
		ts.event = t
	case t == nil:
		delete(ts.named, s.name)
	case ts.named == nil:
		ts.named = map[string]*timeout{s.name: t}
	default:
		ts.named[s.name] = t
	}
}
