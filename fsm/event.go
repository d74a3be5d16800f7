package fsm

import (
	"context"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/text"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A Kind says where an event comes from.
type Kind int

// The kinds of event.
const (
	Info         Kind = iota // a message, including a proc.Down or proc.Exit
	Request                  // a call or a cast; see Match
	Internal                 // from Machine.Insert
	StateTimeout             // from Machine.SetStateTimeout
	EventTimeout             // from Machine.SetEventTimeout
	NamedTimeout             // from Machine.SetNamedTimeout
)

// String returns the name of k's constant.
func (k Kind) String() string {
	return text.Enum("Kind", k, "Info", "Request", "Internal", "StateTimeout", "EventTimeout", "NamedTimeout")
}

// An Event is one input to a machine.
type Event struct {
	_    struct{}
	Kind Kind
	Name string   // of the method or the named timeout
	Msg  proc.Msg // of an Info or Internal event

	req call.Request
	on  *desk
}

// Context returns the context for the work on ev, while that is being handled. For a [Request]
// it has the caller's values and deadline, and what interceptors have added. For any other event
// it is the machine's process.
func (ev Event) Context() context.Context {
	switch {
	case ev.on == nil:
		return context.Background()
	case ev.req == nil:
		return ev.on.process
	case ev.on.current.req == ev.req && ev.on.ctx != nil:
		return ev.on.ctx
	}
	return ev.req.Header()
}

// Match opens ev if it is a call or a cast of m: one with m's name and types. The
// handler then owns the request, and owes an answer, which it may send later and from
// any goroutine. An event matches only while it is being handled.
func Match[Req, Resp any](ev Event, m *svr.Method[Req, Resp]) (req Req, reply svr.Reply[Resp], ok bool) {
	if ev.req == nil || m == nil || ev.on.current.req != ev.req || ev.req.Header().Method.Label != m.Name() {
		return req, reply, false
	}
	in, slot, err := call.Open[Req, Resp](ev.req, (*call.Opaque)(m).Method())
	if err != nil {
		return req, reply, false
	}
	ev.on.matched, ev.on.current.opened = true, true
	return *in, svr.Reply[Resp](slot), true
}

// A desk holds the event that is being handled.
type desk struct {
	current    entry
	matched    bool
	postponing bool
	ctx        context.Context // from the interceptors
	process    *proc.Proc
}

// clear forgets the event.
func (d *desk) clear() { *d = desk{process: d.process} }

// An entry is an event as the machine keeps it.
type entry struct {
	Event
	receipt core.Receipt // of mail whose sender is slowed until it has been handled
	size    int          // of its Buf, once postponed
	held    bool         // it takes room in the mailbox
	opened  bool         // Match has given out its request, in this state or an earlier one
}

// buf returns e's Buf, which is the zero one if it has none.
func (e *entry) buf() *buf.Buf {
	if e.req != nil {
		if b := e.req.Buf(); b != nil {
			return b
		}
	}
	return (*buf.Buf)(&e.Msg.Buf)
}

// abandoned reports whether e's sender has given up on it.
func (e *entry) abandoned() bool {
	return e.req != nil && e.req.Header().Withdrawn() || e.receipt != nil && e.receipt.Withdrawn()
}

// resume takes a postponed event back. It reports false, and is done with e, if its sender
// has withdrawn it.
func (e *entry) resume() bool {
	if e.receipt == nil || e.receipt.Resume() {
		return true
	}
	remote := loss.SourceOf(e.receipt) != nil
	if remote || e.req != nil && !e.req.Header().IsCast { // else the Buf is its sender's again
		e.release()
	}
	if remote {
		e.finish()
	}
	return false
}

func (e *entry) postponeReceipt() {
	if e.receipt != nil {
		e.receipt.Postpone()
	}
}

// finish lets the sender of an event that has been handled go on.
func (e *entry) finish() {
	if e.receipt != nil {
		e.receipt.Done()
		e.receipt = nil
	}
}

// isMail reports whether the loss of e counts in [xtc.Stats].
func (e *entry) isMail() bool {
	switch e.Msg.Value.(type) {
	case proc.Down, proc.Exit:
		return e.Kind == Internal
	}
	return e.Kind <= Internal
}

// release frees what an event that will not be handled holds.
func (e *entry) release() {
	if e.req != nil {
		if c := e.req.Header(); !c.Started() && !c.IsCast {
			return // the request is still the caller's
		}
	}
	e.buf().Release()
	if e.Kind == Internal {
		switch v := e.Msg.Value.(type) {
		case xtc.Buf:
			v.Release()
		case proc.Msg:
			v.Release()
		}
	}
}

// refuse fails a request that was neither matched nor postponed.
func (e *entry) refuse() {
	if c := e.req.Header(); e.opened && !c.IsCast {
		e.release() // a handler has had it, so it cannot go back to the caller
		c.Fail(svr.ErrUnhandled)
	} else {
		call.Reject(e.req, svr.ErrUnhandled)
	}
}
