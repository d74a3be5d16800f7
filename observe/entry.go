package observe

import (
	"cmp"
	"iter"
	"strconv"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/restarts"
	"github.com/goxtc/goxtc/internal/stall"
)

// An entry is a row before it is known to be wanted.
type entry struct {
	p      *core.Proc // nil for a child that waits for its restart
	serial uint64     // for that, of its last process
	core.Snapshot

	down    *restarts.Child // set until a restart has succeeded
	stalled time.Time
}

func entryOf(p *core.Proc) entry { return entry{p: p, serial: p.Key().Serial, Snapshot: p.Snapshot()} }

// entries yields each process of l, in an entry that it reuses.
func entries(l *core.Loop) iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		e := new(entry)
		for p := range l.All {
			*e = entryOf(p)
			if !yield(e) {
				return
			}
		}
	}
}

// A slot is a child's place, which outlasts each of its processes.
type slot struct {
	supervisor *core.Proc
	id         string
}

// troubles are what is wrong with a loop at one moment.
type troubles struct {
	loop    *core.Loop
	down    map[slot]*restarts.Child
	stalled map[*core.Proc]time.Time
}

func troublesOf(l *core.Loop) *troubles {
	t := &troubles{l, map[slot]*restarts.Child{}, map[*core.Proc]time.Time{}}
	for _, c := range restarts.All(l) {
		t.down[slot{c.Supervisor, c.ID}] = &c
	}
	for _, s := range stall.Of(l).Stalls() {
		t.stalled[s.Proc] = s.Since
	}
	return t
}

// annotate adds its troubles to the entry of a process.
func (t *troubles) annotate(e *entry) {
	e.down, e.stalled = t.down[slot{e.Role.Supervisor, e.Role.ID}], t.stalled[e.p]
}

// entries yields each process, and then each child that has none until its restart.
func (t *troubles) entries() iter.Seq[*entry] {
	return func(yield func(*entry) bool) {
		starting := map[*restarts.Child]bool{}
		for e := range entries(t.loop) {
			if t.annotate(e); e.down != nil {
				starting[e.down] = true
			}
			if !yield(e) {
				return
			}
		}
		for _, c := range t.down {
			if !starting[c] && !yield(downEntry(c)) {
				return
			}
		}
	}
}

func downEntry(c *restarts.Child) *entry {
	return &entry{serial: c.Last, down: c, Snapshot: core.Snapshot{Name: c.Name, Kind: "child", State: "restarting", Role: c.Role}}
}

// urgency is 2 for one that is down or stalled, 1 for one that has been restarted, and else 0.
func (e *entry) urgency() int {
	switch {
	case e.down != nil || !e.stalled.IsZero():
		return 2
	case e.Role.Restarts > 0:
		return 1
	}
	return 0
}

func (e *entry) pid() string {
	if e.p != nil {
		return e.p.PID().String()
	}
	if e.serial == 0 {
		return ""
	}
	return pidText(e.Role.Supervisor.Loop(), e.serial)
}

func pidText(l *core.Loop, serial uint64) string {
	return core.NewExited(core.Key{Loop: l.ID(), Serial: serial}).PID().String()
}

// status is the text of the State column.
func (e *entry) status() string {
	text := e.State
	if method, calls := strings.CutPrefix(e.WaitsFor, "the reply to "); text == "waiting" && calls {
		text = "calls " + method
	} else if text == "waiting" {
		text = "waits for " + e.WaitsFor
	} else if text == "starting" && e.down != nil {
		text = "restarting"
	}
	if !e.stalled.IsZero() {
		return "stalled, " + text
	}
	return text
}

func (e *entry) downReason() string {
	return cmp.Or(meter.ReasonText(e.down.Reason), "it ended normally")
}

// fill is how near the mailbox is to either of its bounds, from 0 to 1.
func (e *entry) fill() float64 {
	if e.Depth == 0 || e.p.Remote() != nil { // whose bounds are another node's
		return 0
	}
	count, bytes := e.p.Limits()
	return min(1, max(float64(e.Depth)/float64(count), float64(e.Bytes)/float64(bytes)))
}

func title(s *core.Snapshot) string { return cmp.Or(s.Name, s.Role.ID) }

// A ref names a process. It has no ID if that is on another loop or node.
type ref struct {
	ID   uint64 `json:"id,omitempty"`
	PID  string `json:"pid"`
	Name string `json:"name,omitempty"`
}

// ref returns nil if p is.
func (h *handler) ref(p *core.Proc) *ref {
	if p == nil {
		return nil
	}
	r := &ref{PID: p.PID().String()}
	if p.Loop() == h.loop && !p.IsProxy() {
		s := p.Snapshot()
		r.ID, r.Name = p.Key().Serial, title(&s)
	}
	return r
}

// A summary is what the table and the tree both say of a process.
type summary struct {
	ref
	Key      string    `json:"key"` // the same for each process of one child
	Kind     string    `json:"kind"`
	Restarts int       `json:"restarts"`
	Stalled  time.Time `json:"stalledSince,omitzero"`

	// These are set until a restart has succeeded.
	Reason  string    `json:"reason,omitempty"`
	NextTry time.Time `json:"nextTry,omitzero"`
}

// isTree reports whether p, which may be nil, is a sup.Tree. Other packages answer for processes
// too, but may give one ID to several, of different kinds.
func isTree(p *core.Proc) bool { return p != nil && p.Snapshot().Kind == "supervisor" }

func (e *entry) summary() summary {
	s := summary{
		ref: ref{e.serial, e.pid(), title(&e.Snapshot)}, Key: strconv.FormatUint(e.serial, 10),
		Kind: e.Kind, Restarts: e.Role.Restarts, Stalled: e.stalled.UTC(),
	}
	if isTree(e.Role.Supervisor) {
		s.Key = strconv.FormatUint(e.Role.Supervisor.Key().Serial, 10) + "/" + e.Role.ID
	}
	if e.down != nil {
		s.Reason, s.NextTry = e.downReason(), e.down.NextTry.UTC()
	}
	return s
}

// A row is a process in the table.
type row struct {
	summary
	OtherNames []string `json:"otherNames,omitempty"`
	State      string   `json:"state"`
	Status     string   `json:"status"`
	WaitsFor   string   `json:"waitsFor,omitempty"`
	Depth      int      `json:"depth"`
	Capacity   int      `json:"capacity"`
	Fill       float64  `json:"fill"`
	Bytes      int      `json:"bytes"`
	Peak       int      `json:"peak"`
	Handled    uint64   `json:"handled"`
	Refused    uint64   `json:"refused"`
}

func (e *entry) row() row {
	r := row{
		summary: e.summary(), OtherNames: e.OtherNames, State: e.State, Status: e.status(), WaitsFor: e.WaitsFor,
		Depth: e.Depth, Fill: e.fill(), Bytes: e.Bytes, Peak: e.Peak, Handled: e.Received, Refused: e.Refused,
	}
	if e.p != nil {
		r.Capacity, _ = e.p.Limits()
	}
	return r
}
