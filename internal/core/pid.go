package core

import (
	"fmt"
	"strconv"
)

// A PID points at its process, so it is never reused while anyone holds it and
// a send needs no table.
type PID struct{ p *Proc }

// PID returns p's id; that of a nil Proc is zero.
func (p *Proc) PID() PID { return PID{p} }

// Proc returns the process, or nil for the zero PID.
func (pid PID) Proc() *Proc { return pid.p }

func (pid PID) String() string {
	if pid.p == nil {
		return "<none>"
	}
	k := pid.p.Key()
	return fmt.Sprintf("<%04x.%d>", k.Loop>>48, k.Serial)
}

// Label returns p's name, if it has one, and its PID.
func (p *Proc) Label() string {
	if name := p.Name(); name != "" {
		return strconv.Quote(name) + " " + p.PID().String()
	}
	return p.PID().String()
}

// A Key is a PID as plain data.
type Key struct{ Loop, Serial uint64 }

// Key returns p's key.
func (p *Proc) Key() Key {
	if p.IsProxy() {
		return p.RemoteState().key
	}
	return Key{p.loop.id, p.serial}
}

// NewExited returns a process with the key k, of no loop, that has exited.
func NewExited(k Key) *Proc {
	p := &Proc{loop: &Loop{id: k.Loop}, serial: k.Serial}
	p.flags.Store(ctxCanceled | bodyReturned | noNewLinks | exitNotified)
	p.box.SealLocked()
	return p
}

// StandIn returns a process of l that has exited and cannot be killed. It is for the context
// of work that goes on for a process whatever becomes of that.
func (l *Loop) StandIn() *Proc {
	p := NewExited(Key{})
	p.loop = l
	return p
}

// IsLocal reports whether p, which may be nil, is or was a process of this program.
func (p *Proc) IsLocal() bool { return p != nil && p.loop.sched != nil && !p.IsProxy() }
