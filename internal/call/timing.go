package call

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/meter"
)

// This file is what metrics and the flight recorder learn of a call.

// A Timing is the measurement of one call.
type Timing struct {
	loop *core.Loop

	watch  *meter.Stopwatch // nil if the call is not among the samples
	start  time.Duration
	weight uint32

	record core.CallRecord
}

// onRequest precedes the first delivery of s's request to p, whose loop is hooked.
func (s *Sending) onRequest(p *core.Proc) {
	c, l := s.Call, p.Loop()
	if c.To() != nil {
		p.SimYield()
		return
	}
	l.CountMoved(int(s.Mail.Size))
	if c.IsCast {
		p.OnSend(&s.Mail)
		return
	}
	if p.SimYield(); s.Timing == nil {
		s.time(l, p)
	}
}

// onBacklog precedes the wait of s's request in a backlog, whose delivery its caller will not see.
func (s *Sending) onBacklog() {
	if l := s.Call.loop(); l != nil && l.Hooked() && s.Timing == nil {
		s.time(l, nil)
	}
}

// time begins to measure s's call to p, which is nil if it is not yet known.
func (s *Sending) time(l *core.Loop, p *core.Proc) {
	c, t := s.Call, Timing{loop: l}
	if c.ID() == 0 { // else it has come from another node, or from a backlog
		t.record = l.RecordCall(&s.Mail, p, c.Method)
	}
	if o := l.Observer(); o != nil {
		watch := c.Method.stopwatch(o)
		if t.weight = watch.Weight(); t.weight != 0 {
			t.watch, t.start = watch, l.Deadline(0).When
		}
	}
	if t.record.ID != 0 && (c.Addr != nil || p.RemoteState() != nil) { // it may leave the node
		c.SetID(t.record.ID)
	}
	if t.record.ID != 0 || t.watch != nil {
		s.Timing = new(t)
	}
}

func (m *Method) stopwatch(o *meter.Loop) *meter.Stopwatch {
	watch := m.watch.Load()
	if watch == nil || watch.Of != &o.Calls {
		watch = o.Calls.Get(m.Label)
		m.watch.Store(watch)
	}
	return watch
}

// End follows the end of c with the error that its caller gets. T may be nil.
func (t *Timing) End(c *Call, err error) {
	if t != nil || err != nil {
		t.end(c, err)
	}
}

func (t *Timing) end(c *Call, err error) {
	if t == nil {
		if t = (&Timing{loop: c.loop()}); t.loop == nil || !t.loop.Hooked() {
			return
		}
	}
	outcome := c.outcomeOf(err)
	if t.watch != nil {
		t.watch.Record(t.start, t.loop.Deadline(0).When, t.weight)
	}
	if o := t.loop.Observer(); o != nil && err != nil {
		c.Method.stopwatch(o).Results[outcome].Add(1)
	} else if t.watch != nil {
		t.watch.Results[meter.OK].Add(uint64(t.weight))
	}
	t.loop.RecordReturn(t.record, c.From, c.To(), c.Method, outcome)
}

// loop returns the one that counts c, or nil.
func (c *Call) loop() *core.Loop {
	switch {
	case c.To() != nil:
		return c.To().Loop()
	case c.From != nil:
		return c.From.Loop()
	}
	return LoopOf(c.Addr)
}

// outcomeOf classes c's error. What a handler returns is its own failure, even if that is the
// timeout of a call that it has made in turn.
func (c *Call) outcomeOf(err error) meter.Outcome {
	is, to := errors.Is, c.To()
	ran := c.Answered() && c.Started()
	if ran {
		is = exits.Is
	}
	switch {
	case err == nil:
		return meter.OK
	case !ran && is(err, errs.Deadlock):
		return meter.Deadlock
	case is(err, errs.NodeDown):
		return meter.NodeDown
	case is(err, errs.NoProc) && (!ran || to.RemoteState() != nil || c.remote() != nil || to.Stopped()):
		return meter.Gone
	case !c.Answered() && is(err, context.DeadlineExceeded), c.expired() && errors.Is(err, context.DeadlineExceeded):
		return meter.Timeout
	case !c.Answered() && core.ErrOf(c.Ctx, c.From) != nil, c.Ctx.Err() != nil && errors.Is(err, context.Canceled):
		return meter.Canceled
	}
	return meter.Failed
}

// expired reports whether the caller's deadline has passed, which a handler may notice first.
func (c *Call) expired() bool {
	deadline, ok := c.Ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}

// ID returns the number by which every node's flight recorder knows c, or zero.
func (c *Call) ID() uint64 {
	if cold := c.cold.Load(); cold != nil {
		return cold.id
	}
	return 0
}

// SetID sets the ID of a call that has not been sent.
func (c *Call) SetID(id uint64) { c.needCold().id = id }

// Recorded is core.Request's.
func (c *Call) Recorded() (method fmt.Stringer, id uint64) { return c.Method, c.ID() }

func (m *Method) String() string { return m.Label }

// MethodName labels the call in profiles.
func (c *Call) MethodName() string { return c.Method.Label }
