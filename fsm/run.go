package fsm

import (
	"slices"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A turn of the process is one piece of mail and every event that follows from it,
// so between turns there are no queued events and no timeouts of zero. Actions taken
// outside the callbacks break that, which is why each turn settles first.

func (m *Machine[S, D]) info(_ *proc.Proc, msg proc.Msg) error {
	return m.receive(&Event{Kind: Info, Msg: msg}, m.p.TakeReceipt())
}

func (m *Machine[S, D]) serve(r call.Request) error {
	label, receipt := r.Header().Method.Label, m.p.TakeReceipt()
	if label != call.InspectLabel {
		return m.receive(&Event{Kind: Request, Name: label, req: r}, receipt)
	}
	if receipt != nil {
		receipt.Done()
	}
	m.server.calls.End(r.Header(), false) // so that it fails if what comes first ends the machine
	return m.inspect(r)
}

func (m *Machine[S, D]) inspect(r call.Request) error {
	if err := m.settle(); err != nil {
		return err
	}
	if c, ok := r.(*call.Typed[func(*Machine[S, D]), struct{}]); !ok {
		call.Reject(r, svr.ErrUnhandled)
	} else {
		call.Inspect(&c.Call, func() { c.Req(m) })
	}
	return nil
}

// expire is the turn of a timer.
func (m *Machine[S, D]) expire(t *timeout) error {
	if err := m.settle(); err != nil || t.over || m.p.Stopped() {
		return err
	}
	return m.receive(new(m.timeouts.take(t)), nil)
}

func (m *Machine[S, D]) receive(ev *Event, receipt core.Receipt) error {
	if m.unsettled {
		m.mail, m.hasMail = entry{Event: *ev, receipt: receipt}, true
		if err := m.settle(); err != nil || m.p.Stopped() {
			return err
		}
		m.mail, m.hasMail = entry{}, false
	}
	m.current.Event, m.current.receipt = *ev, receipt
	if err := m.handle(); err != nil {
		return err
	}
	return m.catchUp()
}

// unsettle asks for a turn at which to settle, in case no other comes.
func (m *Machine[S, D]) unsettle() {
	if !m.unsettled {
		m.unsettled = true
		m.p.SignalTurn(m.p, &chore{m.settle})
	}
}

// A chore is a turn that is not an event.
type chore struct{ do func() error }

func (c *chore) Run(*core.Proc) error { return c.do() }
func (*chore) Drop(*core.Proc)        {}

// settle carries out the actions that were taken outside Handle and Enter.
func (m *Machine[S, D]) settle() error {
	if !m.unsettled {
		return nil
	}
	m.unsettled = false
	if m.fault != nil {
		return m.fault
	}
	if err := m.transit(); err != nil {
		return err
	}
	return m.catchUp()
}

// catchUp handles the events that come before the mailbox. They may have no end, so
// it looks for a stop after each.
func (m *Machine[S, D]) catchUp() error {
	for !m.p.Stopped() {
		if n := len(m.queue) - 1; n >= 0 {
			m.current, m.queue[n] = m.queue[n], entry{}
			m.queue = m.queue[:n]
			if m.unqueue(&m.current); !m.current.resume() {
				m.clear()
				continue
			}
		} else if t := m.timeouts.zero.Front(); t != nil {
			m.current.Event = m.timeouts.take(t)
		} else {
			m.queue = emptied(m.queue)
			break
		}
		if err := m.handle(); err != nil {
			return err
		}
	}
	return nil
}

// unqueue gives back the room that e took while it waited.
func (m *Machine[S, D]) unqueue(e *entry) {
	if e.Kind == Internal {
		m.internal--
	}
	if e.held {
		m.p.Unhold(e.size, e.receipt)
	}
}

// handle gives the current event to Handle, and carries out its actions.
func (m *Machine[S, D]) handle() error {
	e := &m.current
	if e.req != nil && !e.req.Header().Start() {
		e.release()
		e.finish()
		m.clear()
		return nil
	}
	m.timeouts.cancel(m.timeouts.event)
	m.phase, e.on = handling, &m.desk
	var err error
	if e.req != nil && len(m.def.Interceptors) > 0 {
		err = m.intercept()
	} else {
		err = m.def.Handle(m, e.Event)
	}
	if err = m.returned(err); err != nil {
		return err
	}
	if e.req != nil {
		if !m.postponing && !m.matched {
			e.refuse()
		}
		m.server.calls.End(e.req.Header(), !m.postponing)
	}
	if m.postponing {
		m.postpone(*e)
	} else {
		e.finish()
	}
	m.clear()
	if m.fault != nil {
		return m.fault
	}
	return m.transit()
}

// returned ends a callback, and gives the error, if any, to end the process with.
func (m *Machine[S, D]) returned(err error) error {
	m.phase = between
	if m.fault != nil {
		return m.fault
	}
	return err
}

func (m *Machine[S, D]) postpone(e entry) {
	if e.Kind == Internal {
		m.internal++
	}
	e.held = true
	m.p.Hold(e.size, e.receipt)
	e.postponeReceipt()
	if m.postponed = append(m.postponed, e); len(m.postponed) > m.maxPostponed {
		m.fail(xtc.ErrLimit, "too many postponed events")
	}
}

// sweep is the turn after a sender has given up. Postponed events that nobody waits for
// must not keep their room and memory. It looks
// once they could be a sixteenth of the list, which costs a constant for each.
func (m *Machine[S, D]) sweep() error {
	if m.left++; m.left*16 < len(m.postponed) {
		return nil
	}
	m.left = 0
	m.postponed = slices.DeleteFunc(m.postponed, func(e entry) bool {
		if !e.abandoned() {
			return false
		}
		if m.unqueue(&e); e.resume() {
			e.release()
			e.finish()
		}
		return true
	})
	return nil
}

// transit carries out the actions of a callback.
func (m *Machine[S, D]) transit() error {
	if from := m.state; m.next != from || !m.entered {
		m.state, m.entered = m.next, true
		m.timeouts.cancel(m.timeouts.state)
		m.postponed = m.requeue(m.postponed)
		if m.def.Enter != nil {
			m.phase = entering
			if err := m.returned(m.def.Enter(m, from)); err != nil {
				return err
			}
		}
	}
	if len(m.inserted) != 0 {
		m.inserted = m.requeue(m.inserted)
	}
	if len(m.timeouts.asked) != 0 && !m.timeouts.apply(m.p) {
		m.fail(xtc.ErrLimit, "too many named timeouts")
	}
	return m.fault
}

// requeue moves events to the front of the queue, and returns their emptied list.
func (m *Machine[S, D]) requeue(events []entry) []entry {
	slices.Reverse(events)
	m.queue = append(m.queue, events...)
	return emptied(events)
}

// emptied keeps a small list's memory for reuse, and lets that of a burst go.
func emptied[T any](s []T) []T {
	if cap(s) > 64 {
		return nil
	}
	clear(s)
	return s[:0]
}
