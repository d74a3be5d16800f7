package observe

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/xtc"
)

// jsonVersion changes when a field goes or changes its meaning. Fields may be added.
const jsonVersion = 1

// An overview is what can be had without a walk.
type overview struct {
	Version   int       `json:"version"`
	Loop      string    `json:"loop"`
	Time      time.Time `json:"time"`
	Processes int       `json:"processes"`
	Spawns    uint64    `json:"spawns"`
	Exits     by        `json:"exits"`
	Restarts  uint64    `json:"restarts"`
	Messages  uint64    `json:"messages"`
	Refused   uint64    `json:"refused"`
	Dropped   uint64    `json:"dropped"`
	Delay     timing    `json:"delay"`
	Calls     []timing  `json:"calls"`
	Crashes   []crash   `json:"crashes"` // newest first
}

type timing struct {
	Method  string  `json:"method,omitempty"`
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
}

func timingOf(method string, d meter.Distribution) timing {
	t := timing{Method: method, Seconds: d.Seconds}
	for _, n := range d.Counts {
		t.Count += n
	}
	return t
}

type crash struct {
	Time   time.Time `json:"time"`
	PID    string    `json:"pid"`
	Name   string    `json:"name"`
	Reason string    `json:"reason"`
	Stack  string    `json:"stack"`
}

func (h *handler) overview() overview {
	st, o := h.loop.Stats(), h.o
	v := overview{
		Version: jsonVersion, Loop: fmt.Sprintf("%016x", h.loop.ID()), Time: time.Now().UTC(),
		Processes: st.Procs, Spawns: st.Spawned, Exits: exitsByClass(o), Restarts: st.Restarts,
		Messages: o.Messages.Load(), Refused: o.Full.Load(), Dropped: st.Dropped,
		Delay: timingOf("", o.Delay.Load()), Calls: []timing{}, Crashes: []crash{},
	}
	for method, watch := range o.Calls.All {
		v.Calls = append(v.Calls, timingOf(method, watch.Load()))
	}
	slices.SortFunc(v.Calls, func(a, b timing) int { return cmp.Compare(a.Method, b.Method) })
	for _, c := range slices.Backward(o.Crashes()) {
		c.Time = c.Time.UTC()
		v.Crashes = append(v.Crashes, crash(c))
	}
	return v
}

// A ref names a process. It has no ID if that is on another loop or node.
type ref struct {
	ID   uint64 `json:"id,omitempty"`
	PID  string `json:"pid"`
	Name string `json:"name,omitempty"`
}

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

func (h *handler) refs(procs []*core.Proc) []*ref {
	all := make([]*ref, len(procs))
	for i, p := range procs {
		all[i] = h.ref(p)
	}
	return all
}

func title(s *core.Snapshot) string {
	if s.Name != "" {
		return s.Name
	}
	return s.Role.ID
}

// A row is a process in the table.
type row struct {
	ref
	Kind     string `json:"kind"`
	State    string `json:"state"`
	WaitsFor string `json:"waitsFor,omitempty"`
	Depth    int    `json:"depth"`
	Capacity int    `json:"capacity"`
	Bytes    int    `json:"bytes"`
	Peak     int    `json:"peak"`
	Handled  uint64 `json:"handled"`
	Refused  uint64 `json:"refused"`
	Restarts int    `json:"restarts"`
}

// An entry is a row before it is known to be wanted.
type entry struct {
	p      *core.Proc
	serial uint64
	core.Snapshot
}

func entryOf(p *core.Proc) entry { return entry{p, p.Key().Serial, p.Snapshot()} }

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

func (e *entry) row() row {
	capacity, _ := e.p.Limits()
	return row{
		ref: ref{e.serial, e.p.PID().String(), title(&e.Snapshot)}, Kind: e.Kind, State: e.State, WaitsFor: e.WaitsFor,
		Depth: e.Depth, Capacity: capacity, Bytes: e.Bytes, Peak: e.Peak, Handled: e.Received, Refused: e.Refused, Restarts: e.Role.Restarts,
	}
}

type details struct {
	Version int `json:"version"`
	row
	WaitsOn     *ref   `json:"waitsOn,omitempty"`
	Supervisor  *ref   `json:"supervisor,omitempty"`
	Goroutine   int64  `json:"goroutine,omitempty"`
	Links       []*ref `json:"links"`
	Monitors    []*ref `json:"monitors"`
	MonitoredBy []*ref `json:"monitoredBy"`
}

func (h *handler) details(id string) (*details, error) {
	serial, err := strconv.ParseUint(id, 10, 64)
	if err != nil {
		return nil, fmt.Errorf("%w: id must be a number, not %.30q", xtc.ErrInvalid, id)
	}
	p := h.loop.Find(serial)
	if p == nil {
		return nil, fmt.Errorf("%w: id %d", xtc.ErrNoProc, serial)
	}
	e := entryOf(p)
	links, monitors, watchers := p.Peers()
	return &details{
		jsonVersion, e.row(), h.ref(e.WaitsOn), h.ref(e.Role.Supervisor), e.Goroutine,
		h.refs(links), h.refs(monitors), h.refs(watchers),
	}, nil
}
