package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// ErrOpen is the error of work that the breaker did not allow.
var ErrOpen = errors.New("breaker: open")

// A Breaker stops calls to a service that keeps failing. It is a [proc.Spec].
type Breaker struct {
	Failures int           // in a row, that open it
	Cooldown time.Duration // until it allows a trial, and how long that may take
}

// maxWaiting bounds the callers that wait for a trial. Their calls take room in the
// mailbox, and must leave some for the trial's report.
const maxWaiting = 1024

type state int

const (
	closed   state = iota // work is allowed
	open                  // work is refused
	halfOpen              // the next work is the trial
	trying                // other work waits for the trial's outcome
)

type counts struct {
	failures int
	waiting  int
	epoch    int // counts states, so that work allowed in one cannot sway another
}

type outcome struct {
	epoch  int
	failed bool
}

type machine = fsm.Machine[state, counts]

var (
	allow  = svr.NewMethod[struct{}, int]("breaker.allow")
	report = svr.NewMethod[outcome, struct{}]("breaker.report")
)

// Do runs work on the caller's goroutine, if the breaker allows it.
func Do(ctx context.Context, breaker proc.Addr, work func() error) error {
	epoch, err := allow.Call(ctx, breaker, struct{}{})
	if err != nil {
		return err
	}
	err = work()
	// Work that ran out of time is reported too. A breaker that has gone needs no report.
	_ = report.Cast(context.WithoutCancel(ctx), breaker, outcome{epoch, err != nil})
	return err
}

// Start starts the breaker, closed.
func (b Breaker) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	if b.Failures < 1 || b.Cooldown <= 0 {
		return proc.PID{}, fmt.Errorf("%w: Breaker.Failures and Cooldown must be positive", xtc.ErrInvalid)
	}
	return fsm.Def[state, counts]{
		Init:   func(*machine) (state, counts, error) { return closed, counts{}, nil },
		Enter:  b.enter,
		Handle: b.handle,
	}.Start(ctx, opts...)
}

func (b Breaker) enter(m *machine, _ state) error {
	m.Data = counts{epoch: m.Data.epoch + 1}
	if m.State() == open || m.State() == trying {
		m.SetStateTimeout(b.Cooldown)
	}
	return nil
}

func (b Breaker) handle(m *machine, ev fsm.Event) error {
	if _, reply, ok := fsm.Match(ev, allow); ok {
		admit(m, reply)
	} else if o, reply, ok := fsm.Match(ev, report); ok {
		b.record(m, o)
		_ = reply.Send(struct{}{}, nil)
	} else if ev.Kind == fsm.StateTimeout && m.State() == open {
		m.Goto(halfOpen)
	} else if ev.Kind == fsm.StateTimeout {
		m.Goto(open) // the trial hangs, or its caller has died
	}
	ev.Msg.Release()
	return nil
}

// admit answers a request to do work. A reply fails only if its caller has left.
func admit(m *machine, reply svr.Reply[int]) {
	switch m.State() {
	case closed:
		_ = reply.Send(m.Data.epoch, nil)
	case open:
		_ = reply.Send(0, ErrOpen)
	case halfOpen:
		if reply.Send(m.Data.epoch+1, nil) == nil { // the epoch of the state to come
			m.Goto(trying)
		}
	case trying:
		if m.Data.waiting++; m.Data.waiting <= maxWaiting {
			m.Postpone()
		} else {
			_ = reply.Send(0, ErrOpen)
		}
	}
}

func (b Breaker) record(m *machine, o outcome) {
	switch {
	case o.epoch != m.Data.epoch:
	case !o.failed:
		m.Data.failures = 0
		m.Goto(closed)
	default:
		if m.Data.failures++; m.State() == trying || m.Data.failures >= b.Failures {
			m.Goto(open)
		}
	}
}
