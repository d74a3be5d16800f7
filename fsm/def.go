package fsm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// A Def describes a state machine. It is a [proc.Spec].
//
// An error from Handle or Enter ends the process, and the callback's actions are
// void. [proc.ErrDone] ends it normally.
type Def[S comparable, D any] struct {
	_ struct{}

	// Init returns the first state and the data, anew for each start. It may insert
	// events and set timeouts. It is required.
	Init func(m *Machine[S, D]) (S, D, error)

	// Handle gets each event, and owns its Msg unless it postpones it. It is required.
	Handle func(m *Machine[S, D], ev Event) error

	// Enter runs after each change of state. It also runs for the first state, with
	// from equal to it, before any event; Start does not wait for that. It may set
	// timeouts, but not change the state, postpone or insert.
	Enter func(m *Machine[S, D], from S) error

	// Interceptors run around Handle each time that it gets a [Request], the first outermost,
	// and [Event.Context] is the context that they pass on. Their next gives [svr.ErrUnhandled]
	// if the request was neither matched nor postponed. An error of their own fails the call, unless
	// that has been answered, and spares the machine. They cannot undo an error from Handle.
	//
	// Invocation.Req is nil if the request is from another node, as only [Match] knows its type.
	Interceptors []svr.Interceptor

	// Terminate runs at the exit of a machine whose Init succeeded, for any reason,
	// before the AtExit functions that Init added. It can still send replies.
	Terminate func(m *Machine[S, D], reason error)
}

// Start starts the machine and returns once Init has. A Def that lacks Init or Handle
// gives [xtc.ErrInvalid], with the field's name.
func (d Def[S, D]) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	switch {
	case d.Init == nil:
		return proc.PID{}, fmt.Errorf("%w: fsm.Def.Init is nil", xtc.ErrInvalid)
	case d.Handle == nil:
		return proc.PID{}, fmt.Errorf("%w: fsm.Def.Handle is nil", xtc.ErrInvalid)
	case slices.ContainsFunc(d.Interceptors, func(i svr.Interceptor) bool { return i == nil }):
		return proc.PID{}, fmt.Errorf("%w: fsm.Def.Interceptors has a nil entry", xtc.ErrInvalid)
	}
	d.Interceptors = slices.Clone(d.Interceptors)
	m := &Machine[S, D]{def: d}
	m.server = &server[S, D]{m: m}
	return proc.Init(m.init).Start(ctx, append(slices.Clip(opts), func(o *core.Options) {
		o.Server, o.Kind, o.Postpones = m.server, "fsm", true
		m.maxPostponed = min(cmp.Or(o.MailboxCap, core.DefaultMailboxCap), mailbox.MaxCount) + limit
	})...)
}

// A server is a Machine as core and call see it.
type server[S comparable, D any] struct {
	calls call.Calls
	m     *Machine[S, D] // nil once it has exited, as a PID that is kept must not keep it
}

func (s *server[S, D]) Calls() *call.Calls                       { return &s.calls }
func (s *server[S, D]) Serve(_ *core.Proc, r call.Request) error { return s.m.serve(r) }
func (s *server[S, D]) Sweep() core.Turn                         { return &chore{func() error { return s.m.sweep() }} }
func (s *server[S, D]) Release(p *core.Proc)                     { s.calls.Release(p) }

func (s *server[S, D]) TakeUnseen() (core.Turn, core.Receipt) {
	e := s.m.mail
	if e.req == nil {
		return nil, nil
	}
	s.m.mail, s.m.hasMail = entry{}, false
	return e.req, e.receipt
}

func (m *Machine[S, D]) init(p *proc.Proc) (proc.Body, error) {
	m.p, m.process, m.timeouts.owner = (*core.Proc)(p), p, m
	p.AtExit(m.dispose)
	m.unsettle() // now, so that the first Enter is ahead of whatever Init queues
	state, data, err := m.def.Init(m)
	if err != nil {
		return nil, err
	}
	m.state, m.next, m.Data, m.phase = state, state, data, between
	if m.def.Terminate != nil {
		p.AtExit(func(reason error) {
			m.phase = exiting
			m.def.Terminate(m, reason)
		})
	}
	return proc.Handler(m.info), m.fault
}

// dispose releases and reports the events that the machine exits with. The callers of those
// that it has begun are failed by its call.Calls.
func (m *Machine[S, D]) dispose(error) {
	m.phase, m.server.m = exiting, nil
	if !m.postponing {
		if m.current.req != nil && !m.matched {
			m.current.release()
		}
		m.current.finish()
	}
	if c := m.current.req; c != nil {
		m.server.calls.End(c.Header(), false)
	}
	left := slices.Concat(m.inserted, m.queue, m.postponed)
	if m.postponing {
		m.current.postponeReceipt()
		left = append(left, m.current)
	}
	if m.hasMail {
		m.mail.postponeReceipt()
		left = append(left, m.mail)
	}
	for i := range left {
		m.lose(&left[i])
	}
	m.inserted, m.queue, m.postponed, m.current, m.mail = nil, nil, nil, entry{}, entry{}
}

// lose reports and releases an event that the machine exits with, unless a cluster takes it back.
func (m *Machine[S, D]) lose(e *entry) {
	if !e.resume() || e.req != nil && m.server.calls.GiveBack(e.req.Header()) {
		return
	}
	switch {
	case e.req != nil && !e.req.Header().IsCast:
		m.server.calls.End(e.req.Header(), false)
		m.p.Loop().Lost().Count(1)
	case e.isMail():
		m.p.Lost().Add(cmp.Or(e.Name, loss.Message), loss.SourceOf(e.receipt), nil)
	}
	e.release()
	e.finish()
}
