package observe

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/flight"
	"github.com/goxtc/goxtc/xtc"
)

var errNoRecording = fmt.Errorf("%w: the flight recorder has not been started", xtc.ErrInvalid)

// WriteTrace writes the flight recorder's events in the Chrome trace format, which Perfetto
// opens. Each process has a track, and an arrow leads from each send or call to its receive.
// Times count from a midnight in UTC 30 days ago, so the traces that several nodes write on one
// day can be joined. Older events are left out.
//
// It fails with [xtc.ErrInvalid] if [StartRecording] has not been called.
func WriteTrace(w io.Writer, l *xtc.Loop) error {
	loop := (*core.Loop)(l)
	r, _ := loop.Recording()
	if r == nil {
		return errNoRecording
	}
	t := newTrace(loop, r)
	out := bufio.NewWriter(w)
	enc, before := json.NewEncoder(out), `{"displayTimeUnit":"ns","traceEvents":[`+"\n"
	for e := range t.all {
		_, _ = out.WriteString(before) // Encode fails too
		if before = ","; enc.Encode(e) != nil {
			break
		}
	}
	_, _ = out.WriteString("]}\n")
	return out.Flush()
}

// A traceEvent is one of the format's.
type traceEvent struct {
	Name     string            `json:"name"`
	Category string            `json:"cat,omitempty"`
	Phase    string            `json:"ph"`
	Time     float64           `json:"ts"` // microseconds
	Duration float64           `json:"dur,omitempty"`
	PID      uint64            `json:"pid"`
	TID      int               `json:"tid"`
	ID       string            `json:"id,omitempty"`
	Binding  string            `json:"bp,omitempty"`
	Args     map[string]string `json:"args,omitempty"`
}

// Events that shared a reading of the clock are drawn so far apart, and none wider than maxWidth.
const (
	minGap   = 4 * time.Nanosecond
	maxWidth = time.Microsecond
)

// The format's times are floating point, so they keep their nanoseconds for only some weeks from its zero.
const (
	day    = 24 * time.Hour
	maxAge = 30 * day
)

const none = -1

// A step is an event and its place among the others, which are given by their indexes.
type step struct {
	core.Event
	previous, next int // on its track
	cause          int // the send or call that it receives
	received       bool
	placed         bool
}

type trace struct {
	loop   *core.Loop
	origin time.Duration // of the recorder's clock, on the trace's
	steps  []step
	names  map[*core.Proc]string
}

// A message identifies mail at both its ends.
type message struct {
	from, to *core.Proc
	tag      uint16
	id       uint64
}

// tagged leaves out the receiver if it can, since mail may go on to another than it was sent to.
func tagged(from, to *core.Proc, tag uint16) message {
	if from != nil {
		to = nil
	}
	return message{from: from, to: to, tag: tag}
}

func newTrace(l *core.Loop, r *core.Recording) *trace {
	origin := r.Began().Sub(time.Now().Truncate(day).Add(-maxAge))
	events := slices.DeleteFunc(r.All(), func(e core.Event) bool { return origin+e.At < 0 })
	t := &trace{loop: l, origin: origin, steps: make([]step, len(events)), names: map[*core.Proc]string{}}
	latest, sent := map[*core.Proc]int{}, map[message]int{}
	for i, e := range events {
		t.steps[i] = step{Event: e, previous: none, next: none, cause: none}
		if before, ok := latest[e.Proc]; ok {
			t.steps[i].previous, t.steps[before].next = before, i
		}
		switch latest[e.Proc] = i; e.Kind {
		case flight.Send, flight.Cast, flight.Call:
			sent[tagged(e.Proc, e.Peer, e.Tag)], sent[message{id: e.ID}] = i, i
		case flight.Exit:
			if name := e.Subject(); name != "" { // a process gives up its name after that
				t.names[e.Proc] = name + " " + e.Proc.PID().String()
			}
		}
	}
	for i := range t.steps {
		s := &t.steps[i]
		m := tagged(s.Peer, s.Proc, s.Tag)
		if s.ID != 0 {
			m = message{id: s.ID}
		}
		// A send that is much later has only the tag of one that has been overwritten.
		if cause, ok := sent[m]; ok && (s.Kind == flight.Receive || s.Kind == flight.Serve) && t.steps[cause].At < s.At+flight.MaxLag {
			s.cause, t.steps[cause].received = cause, true
		}
	}
	for i := range t.steps {
		t.place(i)
	}
	return t
}

// place moves a step after those that it must follow, and returns its time.
func (t *trace) place(i int) time.Duration {
	s := &t.steps[i]
	if !s.placed {
		s.placed = true
		for _, before := range []int{s.previous, s.cause} {
			if before != none {
				s.At = max(s.At, t.place(before)+minGap)
			}
		}
	}
	return s.At
}

func (t *trace) label(p *core.Proc) string {
	if p == nil {
		return "other goroutines"
	}
	if t.names[p] == "" {
		t.names[p] = p.PID().String()
		if r := p.Role(); r != nil || p.Name() != "" {
			t.names[p] = cmp.Or(p.Name(), cmp.Or(r, &core.Role{}).ID) + " " + t.names[p]
		}
	}
	return t.names[p]
}

func micros(d time.Duration) float64 { return float64(d) / 1e3 }

// all yields the format's events.
func (t *trace) all(yield func(traceEvent) bool) {
	pid, tracks := t.loop.ID()>>40+1, map[*core.Proc]int{}
	ok := yield(traceEvent{Name: "process_name", Phase: "M", PID: pid, Args: map[string]string{"name": fmt.Sprintf("loop %04x", t.loop.ID()>>48)}})
	emit := func(e traceEvent) { ok = ok && yield(e) }
	for i := 0; ok && i < len(t.steps); i++ {
		s := &t.steps[i]
		if tracks[s.Proc] == 0 {
			tracks[s.Proc] = int(pid) + len(tracks) + 1 // a viewer takes these to be unique across loops
			emit(traceEvent{Name: "thread_name", Phase: "M", PID: pid, TID: tracks[s.Proc], Args: map[string]string{"name": t.label(s.Proc)}})
		}
		e := traceEvent{
			Name: core.Action(&s.Event), Category: s.Kind.String(), Phase: "X", PID: pid, TID: tracks[s.Proc],
			Time: micros(t.origin + s.At), Duration: micros(t.width(s)), Args: map[string]string{},
		}
		if s.Peer != nil {
			e.Args["peer"] = t.label(s.Peer)
		}
		if s.ID != 0 {
			e.Args["call"] = callID(&s.Event)
		}
		emit(e)
		if phase, id := t.arrow(i); phase != "" {
			emit(traceEvent{Name: "mail", Category: "mail", Phase: phase, Time: micros(t.origin + s.At + 1), PID: pid, TID: e.TID, ID: fmt.Sprintf("%#x", id), Binding: "e"})
		}
	}
}

// width draws a call up to its return, if its caller did nothing in between.
func (t *trace) width(s *step) time.Duration {
	if s.next == none {
		return maxWidth
	}
	next := &t.steps[s.next]
	gap := max(next.At-s.At-1, 2)
	if s.Kind == flight.Call && next.Kind == flight.Return && next.ID == s.ID {
		return gap
	}
	return min(gap, maxWidth)
}

// arrow says whether one starts or finishes at a step. Half of one is in another node's trace.
func (t *trace) arrow(i int) (phase string, id uint64) {
	switch s := &t.steps[i]; {
	case s.Kind == flight.Call && !s.received:
		return "s", s.ID
	case s.Kind == flight.Serve && s.ID != 0 && s.cause == none && !s.Peer.IsLocal():
		return "f", s.ID
	case s.received:
		return "s", t.loop.ID() + uint64(i)
	case s.cause != none:
		return "f", t.loop.ID() + uint64(s.cause)
	}
	return "", 0
}
