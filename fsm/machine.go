package fsm

import (
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// limit bounds inserted events, named timeouts, and postponed events beyond the cap.
const limit = 1 << 16

// A phase says whose code a machine is running.
type phase uint8

const (
	starting phase = iota // Init
	handling              // Handle
	entering              // Enter
	between               // none, or a turn that is not an event
	exiting
)

// A Machine is one incarnation of a [Def]. Only its own process may use it.
//
// Its actions take effect when the callback returns. Those taken in another of the
// process's turns, such as a function given to [svr.Future.Then], take effect before
// the next event. One that is not allowed where it is taken ends the process with
// [xtc.ErrInvalid]. In Terminate they do nothing.
type Machine[S comparable, D any] struct {
	_    struct{}
	Data D

	def         Def[S, D]
	p           *core.Proc
	server      *server[S, D]
	state, next S
	phase       phase
	entered     bool  // the first state has been
	unsettled   bool  // actions were taken outside Handle and Enter
	fault       error // of the first action that was refused

	desk
	inserted  []entry // by the running callback
	queue     []entry // inserted and replayed events, the next one last
	postponed []entry // oldest first
	mail      entry   // taken from the mailbox, and waiting for those to be handled
	hasMail   bool
	timeouts  timeouts

	internal     int // inserted events in those three lists
	maxPostponed int
	left         int // callers since the last sweep
}

// Proc returns the machine's process.
func (m *Machine[S, D]) Proc() *proc.Proc { return (*proc.Proc)(m.p) }

// State returns the current state. In Enter that is the new one; in Init, the zero S.
func (m *Machine[S, D]) State() S { return m.state }

// Goto changes the state when the callback returns. The last call counts, and going
// to the current state is no change. It is not allowed in Init or Enter.
func (m *Machine[S, D]) Goto(s S) {
	switch {
	case !m.act():
	case m.phase == starting:
		m.fail(xtc.ErrInvalid, "Goto in Init")
	case m.phase == entering && s != m.state:
		m.fail(xtc.ErrInvalid, "Goto in Enter")
	default:
		m.next = s
	}
}

// Postpone keeps the event, of any kind, to be handled again after the next change
// of state. It moves the event's Buf as a send would, so a deferred Release does no
// harm. A postponed call is dropped if its caller leaves.
//
// It is allowed only in Handle, and ignored in Init.
func (m *Machine[S, D]) Postpone() {
	switch {
	case !m.act(), m.phase == starting, m.postponing:
	case m.phase != handling:
		m.fail(xtc.ErrInvalid, "Postpone outside Handle")
	default:
		b := m.current.buf()
		*b = b.Move()
		m.current.size, m.postponing = b.Footprint(), true
	}
}

// Insert queues an [Internal] event with v as its Msg.Value, ahead of all that were
// waiting before this callback. If the machine exits first, a v that is an [xtc.Buf]
// or a [proc.Msg] is released. It is not allowed in Enter.
func (m *Machine[S, D]) Insert(v any) {
	e := entry{Event: Event{Kind: Internal, Msg: proc.Msg{From: m.Proc().Self(), Value: v}}}
	switch {
	case !m.act():
	case m.phase == entering:
		m.fail(xtc.ErrInvalid, "Insert in Enter")
	case m.internal >= limit:
		m.fail(xtc.ErrLimit, "too many inserted events")
	default:
		m.inserted = append(m.inserted, e)
		m.internal++
		return
	}
	m.p.Loop().Lost().Count(1) // the exit that follows says why
	e.release()
}

// SetStateTimeout asks for a [StateTimeout] after d, unless the state changes first.
// It belongs to the state that the callback leaves the machine in.
//
// Setting any timeout replaces the one that is running, and [xtc.Forever] cancels it.
// One of zero or less comes after inserted and replayed events, and before any mail.
func (m *Machine[S, D]) SetStateTimeout(d time.Duration) { m.setTimeout(StateTimeout, "", d) }

// SetEventTimeout asks for an [EventTimeout] after d, unless another event comes first.
func (m *Machine[S, D]) SetEventTimeout(d time.Duration) { m.setTimeout(EventTimeout, "", d) }

// SetNamedTimeout asks for a [NamedTimeout] after d, whatever happens meanwhile. Each
// name is a timeout of its own.
func (m *Machine[S, D]) SetNamedTimeout(name string, d time.Duration) {
	m.setTimeout(NamedTimeout, name, d)
}

func (m *Machine[S, D]) setTimeout(kind Kind, name string, d time.Duration) {
	if m.act() {
		m.timeouts.asked = append(m.timeouts.asked, setting{kind, name, d})
	}
}

// act reports whether an action can still matter, and sees to it that it takes effect.
func (m *Machine[S, D]) act() bool {
	if m.phase == between {
		if !m.p.Running() {
			panic("fsm: use of a Machine from outside its process")
		}
		m.unsettle()
	}
	return m.phase != exiting
}

func (m *Machine[S, D]) fail(kind error, what string) {
	if m.fault == nil {
		m.fault = fmt.Errorf("%w: fsm: %s", kind, what)
	}
}
