package observe

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/panel"
	"github.com/goxtc/goxtc/internal/stall"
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
	Stalled   int       `json:"stalled"`
	Stalls    []stalled `json:"stalls"`   // the longest
	Recorder  string    `json:"recorder"` // "off", "on" or "stopped"
	Panels    int       `json:"panels"`
}

type timing struct {
	Method  string  `json:"method,omitempty"`
	Count   uint64  `json:"count"`
	Seconds float64 `json:"seconds"`
	Failed  by      `json:"failed,omitempty"` // by outcome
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
	ID     uint64    `json:"id"`
	Events []string  `json:"events,omitempty"`
}

// maxStalls bounds those that an overview lists.
const maxStalls = 10

type stalled struct {
	Kind  string    `json:"kind"`
	Since time.Time `json:"since"`
	Chain []link    `json:"chain"` // from the process itself
}

// A link is a process in a chain of waits.
type link struct {
	*ref
	Doing string `json:"doing"`
}

func (h *handler) chain(p *core.Proc) (links []link) {
	for _, l := range stall.Chain(p) {
		links = append(links, link{h.ref(l.Proc), l.Doing()})
	}
	return links
}

// failures returns the counts that are not zero.
func failures(watch *meter.Stopwatch) by {
	all := by{}
	for outcome := meter.OK + 1; outcome < meter.Outcomes; outcome++ {
		if n := watch.Results[outcome].Load(); n > 0 {
			all[outcome.String()] = n
		}
	}
	return all
}

func (h *handler) overview() overview {
	st, o := h.loop.Stats(), h.o
	v := overview{
		Version: jsonVersion, Loop: h.loopID(), Time: time.Now().UTC(),
		Processes: st.Procs, Spawns: st.Spawned, Exits: exitsByClass(o), Restarts: st.Restarts,
		Messages: o.Messages.Load(), Refused: o.Full.Load(), Dropped: st.Dropped,
		Delay: timingOf("", o.Delay.Load()), Calls: []timing{}, Crashes: []crash{},
		Stalls: []stalled{}, Recorder: "off", Panels: len(panel.All[xtc.Table](h.loop)),
	}
	for method, watch := range o.Calls.All {
		t := timingOf(method, watch.Load())
		t.Failed = failures(watch)
		v.Calls = append(v.Calls, t)
	}
	slices.SortFunc(v.Calls, func(a, b timing) int { return cmp.Compare(a.Method, b.Method) })
	for _, c := range o.Crashes() {
		v.Crashes = append(v.Crashes, crash{c.Time.UTC(), c.PID, c.Name, c.Reason, c.Stack, c.Serial, c.Events})
	}
	stalls := stall.Of(h.loop).Stalls()
	v.Stalled = len(stalls)
	for _, s := range stalls[:min(len(stalls), maxStalls)] {
		v.Stalls = append(v.Stalls, stalled{s.Kind.String(), s.Since.UTC(), h.chain(s.Proc)})
	}
	if r, active := h.loop.Recording(); active {
		v.Recorder = "on"
	} else if r != nil {
		v.Recorder = "stopped"
	}
	return v
}

func (h *handler) loopID() string { return fmt.Sprintf("%016x", h.loop.ID()) }
