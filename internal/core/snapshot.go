package core

import (
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/mailbox"
)

// A Kind is a sort of process that core cannot tell by itself.
type Kind uint8

// The values of Options.Kind.
const (
	Machine Kind = iota + 1
	Supervisor
)

// A Snapshot is a process at one moment. Package proc explains the fields.
type Snapshot struct {
	mailbox.Stats
	Name, Kind, State string
	WaitsFor          string
	WaitsOn           *Proc
	Goroutine         int64
	Role              Role
}

// Snapshot describes p, which is not a proxy. It holds p's lock for a constant time.
func (p *Proc) Snapshot() (s Snapshot) {
	p.box.Lock()
	x, flags := p.extras.Load(), p.flags.Load()
	s.Stats, s.Kind = p.box.StatsLocked(), p.kind(x)
	starting := x != nil && x.startup != nil
	if x != nil {
		if len(x.names) > 0 {
			s.Name = x.names[0]
		}
		if role, ok := x.resources.first.(*Role); ok {
			s.Role = *role
		}
	}
	handler := p.body != nil
	p.box.Unlock()

	if r := p.runner.Load(); r != nil && s.Sleep != mailbox.Idle {
		s.Goroutine = r.id.Load()
		s.WaitsFor, s.WaitsOn = r.wait.read(p, r.waker.Lent())
	}
	if s.Sleep != mailbox.Awake {
		s.WaitsFor, s.WaitsOn = forMail, nil
	}
	if r := p.Remote(); r != nil {
		s.Depth = r.Backlog()
	}
	switch {
	case flags&exiting != 0:
		s.State = "exiting"
	case flags&stopped != 0:
		s.State = "stopping"
	case flags&draining != 0:
		s.State = "draining"
	case starting:
		s.State = "starting"
	case s.WaitsFor == "":
		s.State = "running"
	case handler && s.WaitsFor == forMail && (s.Sleep == mailbox.Idle || s.Depth == 0):
		s.State = "idle"
	default:
		s.State = "waiting"
	}
	return s
}

func (p *Proc) kind(x *extras) string {
	switch {
	case x == nil:
	case x.far != nil:
		return "remote"
	case x.kind == Supervisor:
		return "supervisor"
	case x.kind == Machine:
		return "fsm"
	case x.server != nil:
		return "server"
	}
	if p.body != nil {
		return "handler"
	}
	return "func"
}

// MaxPeers bounds each list of Peers.
const MaxPeers = 100

// Peers returns some of the processes that p is linked to, monitors and is monitored by.
func (p *Proc) Peers() (links, monitors, watchers []*Proc) {
	if p.extras.Load() == nil {
		return nil, nil, nil
	}
	x := p.lock()
	defer p.unlock()
	return x.links.some(MaxPeers),
		peers(&x.monitors, func(m *Monitor) *Proc { return m.target }),
		peers(&x.watchers, func(m *Monitor) *Proc { return m.owner })
}

func peers(l *list.List[Monitor], end func(*Monitor) *Proc) (found []*Proc) {
	n := 0
	for m := range l.All {
		if m.notify == nil { // else it is a Watch, which no process holds
			found = append(found, end(m))
		}
		if n++; n == MaxPeers {
			break
		}
	}
	return found
}

// forMail is the one wait that the mailbox itself shows.
const forMail = "mail"

// A waitNote says what a runner of an observed loop is blocked in.
type waitNote struct {
	mu     sync.Mutex
	by, on *Proc
	what   string

	// A call from a process's own goroutine takes no lock and never clears its note,
	// which holds until the edge is resolved.
	call   atomic.Pointer[Edge]
	method atomic.Pointer[string]

	// A call by a deputy mostly writes nothing: this holds while the runner's core is lent.
	server atomic.Pointer[Proc]
}

func (n *waitNote) lend(server *Proc, method *string) {
	if n.server.Load() != server {
		n.server.Store(server)
	}
	n.name(method)
}

func (n *waitNote) name(method *string) {
	if n.method.Load() != method {
		n.method.Store(method)
	}
}

func (n *waitNote) set(by, on *Proc, what string) {
	n.mu.Lock()
	n.by, n.on, n.what = by, on, what
	n.mu.Unlock()
}

func (n *waitNote) read(p *Proc, lent bool) (what string, on *Proc) {
	n.mu.Lock()
	if n.by == p {
		what, on = n.what, n.on
	}
	n.mu.Unlock()
	e := n.call.Load()
	method := n.method.Load()
	switch {
	case method == nil:
		return what, on
	case lent:
		on = n.server.Load()
	case what == "" && e != nil && e.State.Load()&Resolved == 0:
		on = e.To
	case on == nil || what != *method:
		return what, on
	}
	return "the reply to " + *method, on
}

// NoteCall records, for snapshots, that w is to wait for the call that e belongs to. A
// nil e says that it will not after all.
func (w *Waiter) NoteCall(e *Edge, method *string) {
	if r := w.own; r != nil {
		r.wait.name(method)
		if r.worker == nil {
			r.wait.call.Store(e)
		}
	}
}
