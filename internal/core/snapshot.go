package core

import (
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/waits"
)

// A Snapshot is a process at one moment. Package proc explains the fields.
type Snapshot struct {
	mailbox.Stats
	Name, Kind, State string
	WaitsFor          string
	WaitsOn           *Proc
	Goroutine         int64
	Received          uint64
	Role              Role
	OtherNames        []string // up to MaxPeers
}

// Snapshot describes p, which is not a proxy. It holds p's lock for a bounded time.
func (p *Proc) Snapshot() (s Snapshot) {
	p.box.Lock()
	x, flags := p.extras.Load(), p.flags.Load()
	if s.Stats, s.Kind = p.box.StatsLocked(), p.kind(x); p.loop.Observer() != nil {
		s.Received = p.handled.Load()
	}
	if x != nil {
		if s.Name = x.name(); x.role != nil {
			s.Role = *x.role
		}
		if first := x.names.Front(); first != nil {
			for e := first.node.Next(); e != nil && len(s.OtherNames) < MaxPeers; e = e.node.Next() {
				s.OtherNames = append(s.OtherNames, e.name)
			}
		}
	}
	handler := p.body != nil
	p.box.Unlock()

	onWorker := false // where a handler parks only within a turn
	if r := p.runner.Load(); r != nil && s.Sleep != mailbox.Idle {
		s.Goroutine, onWorker = r.id.Load(), r.worker != nil
		s.WaitsFor, s.WaitsOn = r.note.read(p)
	}
	if s.Sleep != mailbox.Awake {
		s.WaitsFor, s.WaitsOn = forMail, nil
	} else if s.WaitsFor == "" {
		waits.Inspect(func(g *waits.Graph) { // which knows the waits under other contexts too
			if w := p.longWait(g); w != nil {
				s.WaitsFor, s.WaitsOn = w.What, partyOf(w.On)
			}
		})
	}
	if flags&sendsRemote != 0 {
		s.Depth = p.Backlog()
	}

	switch {
	case flags&bodyReturned != 0:
		s.State = "exiting"
	case flags&ctxCanceled != 0:
		s.State = "stopping"
	case flags&draining != 0:
		s.State = "draining"
	case flags&starting != 0:
		s.State = "starting"
	case s.WaitsFor == "":
		s.State = "running"
	case handler && s.WaitsFor == forMail && (s.Sleep == mailbox.Idle || s.Depth == 0 && !onWorker):
		s.State = "idle"
	default:
		s.State = "waiting"
	}
	return s
}

func (p *Proc) kind(x *extras) string {
	switch {
	case x != nil && x.kind != "":
		return x.kind
	case p.server != nil:
		return "server"
	case p.body != nil:
		return "handler"
	}
	return "func"
}

// MaxPeers is how many of a kind a description lists.
const MaxPeers = 100

// Peers returns up to n each of the processes that p is linked to, monitors and is monitored by.
func (p *Proc) Peers(n int) (links, monitors, watchers []*Proc) {
	if p.extras.Load() == nil {
		return nil, nil, nil
	}
	x := p.lock()
	defer p.unlock()
	return x.links.some(n),
		peers(&x.monitors, n, func(m *Monitor) *Proc { return m.target }),
		peers(&x.watchers, n, func(m *Monitor) *Proc { return m.owner })
}

func peers(l *list.List[Monitor], n int, end func(*Monitor) *Proc) (found []*Proc) {
	for m := range l.All {
		if m.notify == nil { // else it is a Watch, which no process holds
			found = append(found, end(m))
		}
		if n--; n == 0 {
			break
		}
	}
	return found
}
