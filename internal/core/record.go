package core

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/flight"
	"github.com/goxtc/goxtc/internal/meter"
)

// This file turns what hooks.go sees into the events of the flight recorder.

// An Event is one of a Recording.
type Event = flight.Event[Proc]

// A Recording is one run of a loop's flight recorder.
type Recording struct {
	*flight.Ring[Proc]

	// If either is not empty, only the events of these processes, and with them, are recorded.
	names map[string]bool // registered ones, and IDs under a supervisor
	procs map[*Proc]bool
	some  bool

	number uint32 // tells its verdicts in extras.chosen from those of earlier ones
}

// recordings is a loop's part of the flight recorder.
type recordings struct {
	active, latest atomic.Pointer[Recording]
	made           atomic.Uint32
}

// NewRecording returns one for all processes, of n events in so many parts.
func NewRecording(n, parts int) *Recording { return &Recording{Ring: flight.NewRing[Proc](n, parts)} }

// Choose limits r, which is not yet in use and is for l alone, to some processes.
func (r *Recording) Choose(l *Loop, names []string, procs []*Proc) {
	r.names, r.procs, r.some, r.number = map[string]bool{}, map[*Proc]bool{}, true, l.recordings.made.Add(1)
	for _, name := range names {
		r.names[name] = true
	}
	for _, p := range procs {
		if p != nil {
			r.procs[p] = true
			p.needExtras()
		}
	}
}

// Record sends l's events to r, and forgets its last Recording.
func (l *Loop) Record(r *Recording) {
	l.switching.Lock()
	defer l.switching.Unlock()
	l.recordings.latest.Store(r)
	l.recordings.active.Store(r)
	l.hooks.Or(recorded)
}

// StopRecording keeps the events that there are.
func (l *Loop) StopRecording() {
	l.switching.Lock()
	defer l.switching.Unlock()
	l.hooks.And(^uint32(recorded))
	l.recordings.active.Store(nil)
}

// Recording returns the latest, or nil, and whether it goes on.
func (l *Loop) Recording() (r *Recording, active bool) {
	r = l.recordings.latest.Load()
	return r, r != nil && r == l.recordings.active.Load()
}

// recording returns the Recording that wants the events between p and q, which may be nil.
func (l *Loop) recording(p, q *Proc) *Recording {
	r := l.recordings.active.Load()
	if r == nil || r.some && !r.Covers(p) && !r.Covers(q) {
		return nil
	}
	return r
}

// Covers reports whether r records all that p does. P may be nil.
func (r *Recording) Covers(p *Proc) bool {
	if !r.some || p == nil {
		return !r.some
	}
	x := p.extras.Load()
	if x == nil {
		return false
	}
	if verdict := x.chosen.Load(); verdict>>1 == r.number {
		return verdict&1 != 0
	}
	p.lock()
	defer p.unlock()
	chosen := r.procs[p] || x.role != nil && r.names[x.role.ID]
	for e := range x.names.All {
		chosen = chosen || r.names[e.name]
	}
	verdict := r.number << 1
	if chosen {
		verdict++
	}
	x.chosen.Store(verdict)
	return chosen
}

// partOf chooses the part of the ring for an event of p, which may be nil, with peer.
func partOf(p, peer *Proc) uint64 {
	switch {
	case p != nil:
		return p.serial
	case peer != nil:
		return peer.serial
	}
	return 0
}

// record adds e, if it is wanted.
func (l *Loop) record(e *Event) {
	if r := l.recording(e.Proc, e.Peer); r != nil {
		r.Add(partOf(e.Proc, e.Peer), e)
	}
}

// A Request is mail that calls a method.
type Request interface {
	Recorded() (method fmt.Stringer, id uint64)
}

func typeOf(v any) fmt.Stringer {
	if v == nil {
		return nil
	}
	return reflect.TypeOf(v)
}

// recordSend is OnSend's slow path.
func (p *Proc) recordSend(m *Mail) {
	p.simEnter("")
	r := p.loop.recordings.active.Load()
	if r == nil || r.some && !r.Covers(m.From) && !r.Covers(p) {
		return
	}
	kind, what := flight.Send, typeOf(m.Value)
	if m.Kind&isTurn != 0 {
		kind = flight.Cast
		what, _ = m.Value.(Request).Recorded()
	}
	e, part := r.Begin(partOf(m.From, p))
	e.Kind, e.Proc, e.Peer, e.What, e.N, e.ID, m.Tag = kind, m.From, p, what, int64(m.Size), 0, e.Tag
	part.End()
}

func (p *Proc) recordReceive(m *Mail) {
	r := p.loop.recordings.active.Load()
	if r == nil || r.some && !r.Covers(p) && !r.Covers(m.From) {
		return
	}
	kind, peer, what, id := flight.Receive, m.From, typeOf(m.Value), uint64(0)
	if m.Kind&(isTurn|isSignal) != 0 {
		if request, ok := m.Value.(Request); ok {
			kind = flight.Serve
			what, id = request.Recorded()
		} else if m.Kind&isTracked != 0 && peer == p {
			kind, peer = flight.Timer, nil
		}
	}
	e, part := r.Begin(p.serial)
	e.Kind, e.Proc, e.Peer, e.What, e.N, e.ID, e.Tag = kind, p, peer, what, int64(m.Cell.Len()), id, m.Tag
	part.End()
}

// A CallRecord is what a call that is being recorded carries from its start to its end.
type CallRecord struct {
	ID    uint64 // zero if it is not
	began time.Duration
	in    *Recording // which may have been replaced by its end
}

// RecordCall precedes the delivery of m, a call, to p, which may be nil.
func (l *Loop) RecordCall(m *Mail, p *Proc, method fmt.Stringer) (c CallRecord) {
	if r := l.recording(m.From, p); r != nil {
		id := rand.Uint64()>>1 | 1
		e, part := r.Begin(partOf(m.From, p))
		e.Kind, e.Proc, e.Peer, e.What, e.N, e.ID, m.Tag = flight.Call, m.From, p, method, 0, id, e.Tag
		c = CallRecord{id, e.At, r}
		part.End()
	}
	return c
}

// RecordReturn follows the end of a call that was last given to p, which may be nil.
func (l *Loop) RecordReturn(c CallRecord, from, p *Proc, method fmt.Stringer, outcome meter.Outcome) {
	r := l.recording(from, p)
	if r == nil || c.in != r && p != nil {
		return
	}
	if c.in != r { // it reached no server
		c.began = time.Since(r.Began())
	}
	r.Add(partOf(from, p), &Event{Kind: flight.Return, Proc: from, Peer: p, What: method, ID: c.ID, N: int64(c.began), Outcome: uint8(outcome)})
}

// Mark records a line of text for p, which may be nil, about peer, which may be too.
func (l *Loop) Mark(p, peer *Proc, what string) {
	if r := l.recordings.active.Load(); r != nil && (p == nil || r.Covers(p)) {
		r.Add(partOf(p, peer), &Event{Kind: flight.Mark, Proc: p, Peer: peer, What: flight.Text(what)})
	}
}

// Restarting is for a supervisor that is about to start a child again.
func (p *Proc) Restarting(id string, restarts int) {
	p.loop.restarts.Add(1)
	if r := p.loop.recordings.active.Load(); r != nil && (r.Covers(p) || r.names[id]) {
		r.Add(p.serial, &Event{Kind: flight.Restart, Proc: p, What: flight.Text(id), N: int64(restarts)})
	}
}

// History returns the last n events of the process with a serial number, oldest first.
func (r *Recording) History(l *Loop, serial uint64, n int) []Event {
	return r.Last(serial, n, func(e *Event) bool { return e.Proc != nil && e.Proc.serial == serial && e.Proc.loop == l })
}

// crashEvents is how many events a crash's report has.
const crashEvents = 20

// lastEvents returns the lines for the report of p's crash, or nil if it is not being recorded.
func (p *Proc) lastEvents() (lines []string) {
	r := p.loop.recording(p, nil)
	if r == nil || p.loop.simulator != nil { // whose own report has them
		return nil
	}
	events, now := r.History(p.loop, p.serial, crashEvents+1), time.Since(r.Began())
	for _, e := range slices.DeleteFunc(events, func(e Event) bool { return e.Kind == flight.Exit }) {
		lines = append(lines, fmt.Sprintf("-%v %s", flight.Round(now-e.At), Describe(&e, (*Proc).Title)))
	}
	return lines
}

// Title is Label, with the ID under its supervisor of a process that has no name.
func (p *Proc) Title() string {
	if title := p.title(); title != "" {
		return fmt.Sprintf("%q %v", title, p.PID())
	}
	return p.PID().String()
}

// Action describes e without its processes.
func Action(e *Event) string {
	var result string
	if e.Kind == flight.Return {
		result = meter.Outcome(e.Outcome).String()
	} else if e.Kind == flight.Exit && exits.Class(e.Outcome) != exits.Normal {
		result = meter.ReasonText(e.Proc.ExitReason())
	}
	return e.Action(result)
}

// Describe returns e as a sentence without its subject.
func Describe(e *Event, label func(*Proc) string) string {
	if e.Peer == nil || e.Peer == e.Proc && e.Kind == flight.Mark {
		return Action(e)
	}
	return Action(e) + e.Relation() + label(e.Peer)
}
