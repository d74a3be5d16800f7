package proc

import (
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// Info is a process at one moment. Taking it holds up neither the process nor its loop.
type Info struct {
	_    struct{}
	PID  PID
	Name string // the first, if it has several

	// Kind is "func", "handler", "server", "fsm", "supervisor", or "remote" for one
	// that runs in a child OS process. An [Init] is a "func" until it has returned.
	Kind string

	// State is "starting", "idle", "waiting", "running", "draining", "stopping" or
	// "exiting". One that waits for its turn, for a socket or in code that is not this
	// library's counts as running.
	State string

	// WaitsFor is a phrase such as "mail" or "the reply to kv.get", and WaitsOn the
	// process that has to act, if there is one. A wait for another process shows once it
	// has lasted a few milliseconds. On an observed loop, see [xtc.Loop.Observe], every wait
	// under the process's own context shows from its start.
	WaitsFor string
	WaitsOn  PID

	// Goroutine is the one that runs it or last ran it, as stack traces number them. It
	// is zero if there is none.
	Goroutine int64

	// Depth and Bytes are all the mail that waits for it: signals, pumped frames, mail from
	// other nodes and postponed events too. A Buf that is a small part of a large block counts
	// as that block. The Depth of a remote process is the calls to it that are open.
	Depth, Bytes int

	// These count from when the loop was first observed.
	Peak             int    // of Depth
	Handled, Refused uint64 // Refused is for want of room

	// These are set if it has a supervisor.
	Supervisor PID
	ID         string
	Restarts   int

	// These have 100 entries at most, and may name processes of other nodes.
	Links, Monitors, MonitoredBy []PID
}

// Info describes the process. It reports false if that has exited or is on another node.
func (pid PID) Info() (Info, bool) {
	p := pid.core()
	if p.Gone() || p.IsProxy() {
		return Info{}, false
	}
	s := p.Snapshot()
	links, monitors, watchers := p.Peers(core.MaxPeers)
	return Info{
		PID: pid, Name: s.Name, Kind: s.Kind, State: s.State,
		WaitsFor: s.WaitsFor, WaitsOn: pidOf(s.WaitsOn), Goroutine: s.Goroutine,
		Depth: s.Depth, Bytes: s.Bytes, Peak: s.Peak, Handled: s.Received, Refused: s.Refused,
		Supervisor: pidOf(s.Role.Supervisor), ID: s.Role.ID, Restarts: s.Role.Restarts,
		Links: pidsOf(links), Monitors: pidsOf(monitors), MonitoredBy: pidsOf(watchers),
	}, true
}

func pidsOf(procs []*core.Proc) (all []PID) {
	for _, p := range procs {
		all = append(all, pidOf(p))
	}
	return all
}

// List returns a page of at most n of l's processes. For the first page after is zero,
// and for the next it is the last PID of this one, even if that has since exited. The
// page after the last is empty, as is one after a PID of another loop.
//
// A process that exists throughout is listed exactly once, in no particular order.
func List(l *xtc.Loop, after PID, n int) (page []Info) {
	loop, last := (*core.Loop)(l), after.core()
	if n < 1 || last != nil && (last.Loop() != loop || last.IsProxy()) {
		return nil
	}
	loop.After(last, func(p *core.Proc) bool {
		if info, ok := pidOf(p).Info(); ok {
			page = append(page, info)
		}
		return len(page) < n
	})
	return page
}
