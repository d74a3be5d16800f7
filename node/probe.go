package node

import (
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/waits"
)

// A chain of waits crosses a link as a probe: see package waits. It names what is waited
// for, which is a call, room in a process's window, or else the process itself.

func (r *remote) Next(*waits.Graph) waits.Dependency { return nil }

// SendProbe is waits.Remote's.
func (r *remote) SendProbe(p waits.Probe) { r.probe(&record{kind: kindProbe, probe: p}) }

func (r *remote) probe(rec *record) {
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	if l := r.route.link; l != nil {
		rec.to = r.ref
		l.push(rec)
	}
}

func (oc *outCall) Next(*waits.Graph) waits.Dependency { return nil }

// SendProbe is waits.Remote's.
func (oc *outCall) SendProbe(p waits.Probe) {
	if l := oc.link.Load(); l != nil {
		l.signal(&record{kind: kindProbe, id: oc.id, probe: p})
	} else if oc.to != nil {
		roomWait{to: oc.to}.SendProbe(p)
	}
}

// A roomWait is a wait for room in a window, perhaps with an offer.
type roomWait struct {
	to    *remote
	offer uint64
}

func (w roomWait) Next(*waits.Graph) waits.Dependency { return nil }
func (w roomWait) Party() *core.Proc                  { return w.to.localProc() }

// SendProbe is waits.Remote's.
func (w roomWait) SendProbe(p waits.Probe) {
	w.to.probe(&record{kind: kindProbe, id: w.offer, flags: flagRoom, probe: p})
}

func (l *link) onProbe(rec *record) {
	l.route.mu.Lock()
	c, in, offer := l.calls.in[rec.id], l.windows.inboxes[rec.to], l.windows.offered[rec.id]
	full := in != nil && in.full()
	if in != nil && in.owed.Load() != 0 {
		in.sendCredit()
	}
	l.route.mu.Unlock()

	switch room := rec.flags&flagRoom != 0; {
	case room && offer != nil && offer.state.Load() == inUse: // so its handler may wait for its sender
		l.windows.decide(offer.offer, 0)
	case room && !full:
	case !room && rec.id != 0:
		if c != nil {
			waits.Follow(&c.Call, rec.probe)
		}
	default:
		if p := l.target(rec.to); p != nil {
			waits.Follow(p, rec.probe)
		}
	}
}
