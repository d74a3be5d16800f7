package core

import "time"

// KillGrace is how long a supervisor gives a killed process to exit.
const KillGrace = 5 * time.Second

// A Role is a process's place under a supervisor, for its log records. It is kept
// among the resources so that other processes pay nothing for it, and is given
// together with Options.Monitor.
type Role struct {
	Supervisor *Proc
	ID         string
	Restarts   int
}

// Release is Resource's.
func (*Role) Release(*Proc) {}

func (p *Proc) role() *Role {
	if !p.ward {
		return nil
	}
	x := p.lock()
	defer p.unlock()
	role, _ := x.resources.first.(*Role) // it is attached before p runs
	return role
}

// Serving reports whether p, which may be nil, is past its Init and accepts mail.
func (p *Proc) Serving() bool {
	if !p.Accepting() {
		return false
	}
	x := p.lock()
	defer p.unlock()
	return x.startup == nil && !p.is(stopped)
}

// Gone reports whether Wait would return at once.
func (p *Proc) Gone() bool { return p == nil || p.is(gone) }

// Closed reports whether Shutdown has begun.
func (l *Loop) Closed() bool {
	s := &l.shards[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

// Insist is for a wait that must not fail. If the edge that w has just recorded
// closes a cycle, it makes the others on it look again, so that one that waits for a
// name gives way.
func (w *Waiter) Insist() {
	var edges []*Edge
	if w.self.onCycle(&edges) {
		for _, e := range edges {
			e.To.Poke()
		}
	}
}
