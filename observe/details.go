package observe

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/flight"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/xtc"
)

// historyLen is how many events the details of a process have.
const historyLen = 50

var errOtherLoop = errors.New("observe: that process is of another loop, or of an earlier run")

// details describe a process, or one that has exited and is still remembered.
type details struct {
	Version int       `json:"version"`
	Time    time.Time `json:"time"`
	row
	WaitsOn     *ref     `json:"waitsOn,omitempty"`
	Chain       []link   `json:"chain,omitempty"` // from WaitsOn
	Supervisor  *ref     `json:"supervisor,omitempty"`
	Goroutine   int64    `json:"goroutine,omitempty"`
	Links       []*ref   `json:"links"`
	Monitors    []*ref   `json:"monitors"`
	MonitoredBy []*ref   `json:"monitoredBy"`
	Cut         []string `json:"cut,omitempty"` // which of those three have more

	Exit        *exit `json:"exit,omitempty"`
	Replacement *ref  `json:"replacement,omitempty"`
	Predecessor *exit `json:"predecessor,omitempty"`

	History []event `json:"history,omitempty"` // newest first
}

type exit struct {
	ref
	Time   time.Time `json:"time"`
	Reason string    `json:"reason"`
}

func exitOf(e *meter.Exit) *exit { return &exit{ref{e.Serial, e.PID, e.Name}, e.Time.UTC(), e.Reason} }

type event struct {
	Time     time.Time `json:"time"`
	Kind     string    `json:"kind"`
	Action   string    `json:"action"`
	Relation string    `json:"relation,omitempty"`
	Peer     *ref      `json:"peer,omitempty"`
	Call     string    `json:"call,omitempty"` // its ID
	Failed   bool      `json:"failed,omitempty"`
}

func callID(e *core.Event) string {
	if e.ID == 0 {
		return ""
	}
	return fmt.Sprintf("%016x", e.ID)
}

// serialOf reads a serial number, which may follow its loop's ID and a dot.
func (h *handler) serialOf(id string) (uint64, error) {
	loop, number, both := strings.Cut(id, ".")
	if !both {
		loop, number = h.loopID(), id
	}
	serial, err := strconv.ParseUint(number, 10, 64)
	switch {
	case err != nil:
		return 0, fmt.Errorf("%w: an id must be a number, or a loop, a dot and a number, not %.40q", xtc.ErrInvalid, id)
	case loop != h.loopID():
		return 0, errOtherLoop
	}
	return serial, nil
}

func (h *handler) details(id string) (*details, error) {
	serial, err := h.serialOf(id)
	if err != nil {
		return nil, err
	}
	d := &details{Version: jsonVersion, Time: time.Now().UTC(), Links: []*ref{}, Monitors: []*ref{}, MonitoredBy: []*ref{}}
	d.History = h.history(serial)
	past := h.o.RecentExits()
	for _, c := range h.o.Crashes() { // which may be remembered for longer
		past = append(past, c.Exit)
	}
	if p := h.loop.Find(serial); p != nil {
		h.describeLiving(d, p, past)
	} else if !h.describeExited(d, serial, past) {
		return nil, fmt.Errorf("%w: id %d", xtc.ErrNoProc, serial)
	}
	return d, nil
}

func (h *handler) describeLiving(d *details, p *core.Proc, past []meter.Exit) {
	e := entryOf(p)
	troublesOf(h.loop).annotate(&e)
	d.row, d.Goroutine, d.Supervisor = e.row(), e.Goroutine, h.ref(e.Role.Supervisor)
	d.WaitsOn, d.Chain = h.ref(e.WaitsOn), h.chain(e.WaitsOn)
	list := func(name string, peers []*core.Proc) (refs []*ref) {
		if len(peers) > core.MaxPeers {
			d.Cut, peers = append(d.Cut, name), peers[:core.MaxPeers]
		}
		refs = make([]*ref, len(peers))
		for i, peer := range peers {
			refs[i] = h.ref(peer)
		}
		return refs
	}
	links, monitors, watchers := p.Peers(core.MaxPeers + 1)
	d.Links, d.Monitors, d.MonitoredBy = list("links", links), list("monitors", monitors), list("monitoredBy", watchers)
	if d.Supervisor == nil {
		return
	}
	tree := isTree(e.Role.Supervisor)
	if i := slices.IndexFunc(past, func(x meter.Exit) bool {
		return x.Supervisor == d.Supervisor.ID && x.ID == e.Role.ID && x.Serial != e.serial && (tree || x.Kind == e.Kind)
	}); i >= 0 {
		d.Predecessor = exitOf(&past[i])
	}
}

func findExit(past []meter.Exit, serial uint64) *meter.Exit {
	if i := slices.IndexFunc(past, func(x meter.Exit) bool { return x.Serial == serial }); i >= 0 {
		return &past[i]
	}
	return nil
}

// describeExited reports false if nothing is known of the process.
func (h *handler) describeExited(d *details, serial uint64, past []meter.Exit) bool {
	d.ref, d.State, d.Status = ref{ID: serial, PID: pidText(h.loop, serial)}, "exited", "exited"
	x := findExit(past, serial)
	var place slot
	if x != nil {
		d.Name, d.Kind, d.Exit = x.Name, x.Kind, exitOf(x)
		place = slot{h.heir(x.Supervisor, past), x.ID}
		d.Supervisor, d.Replacement = h.ref(place.supervisor), h.ref(h.heir(serial, past))
	}
	for at, c := range troublesOf(h.loop).down {
		if at == place || c.Last == serial && serial != 0 {
			s := downEntry(c).summary()
			d.Name, d.Restarts, d.Reason, d.NextTry = s.Name, s.Restarts, s.Reason, s.NextTry
			d.Status, d.Supervisor = "restarting", h.ref(c.Supervisor)
			return true
		}
	}
	return x != nil || d.History != nil
}

// heir returns the process with a serial number, or else the one that now has its place under
// its supervisor's heir, or else its name. It may return nil.
func (h *handler) heir(serial uint64, past []meter.Exit) *core.Proc {
	if serial == 0 {
		return nil
	}
	if p := h.loop.Find(serial); p != nil {
		return p
	}
	x := findExit(past, serial)
	if x == nil {
		return nil
	}
	if supervisor := h.heir(x.Supervisor, past); supervisor != nil {
		for p := range h.loop.All {
			if r := p.Role(); r != nil && r.Supervisor == supervisor && r.ID == x.ID && (isTree(supervisor) || p.Snapshot().Kind == x.Kind) {
				return p
			}
		}
	}
	if x.Name == x.ID { // which need not be a name that it had
		return nil
	}
	return h.loop.Whereis(x.Name)
}

func (h *handler) history(serial uint64) (all []event) {
	r, _ := h.loop.Recording()
	if r == nil {
		return nil
	}
	for _, e := range slices.Backward(r.History(h.loop, serial, historyLen)) {
		v := event{Time: r.Began().Add(e.At).UTC(), Kind: e.Kind.String(), Action: core.Action(&e), Call: callID(&e), Failed: failed(&e)}
		if e.Peer != nil {
			v.Relation, v.Peer = e.Relation(), h.ref(e.Peer)
		}
		all = append(all, v)
	}
	return all
}

func failed(e *core.Event) bool {
	return e.Kind == flight.Refusal || e.Kind == flight.Return && meter.Outcome(e.Outcome) != meter.OK ||
		e.Kind == flight.Exit && !exits.Class(e.Outcome).Orderly()
}
