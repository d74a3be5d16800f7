package core

import (
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
)

// Calm reports whether p's own calls can skip the checks for a stop and a simulation.
func (p *Proc) Calm() bool { return p.flags.Load() == 0 && p.loop.driver == nil }

// Claim makes the caller p's receiver, if p is an idle handler.
func (p *Proc) Claim() bool {
	if !p.box.Claim() {
		return false
	}
	if p.flags.Load() != 0 { // a stop that has not yet roused it
		p.Unclaim()
		return false
	}
	return true
}

// Unclaim undoes Claim.
func (p *Proc) Unclaim() { p.activate(nil) }

// A Visit is a turn of a claimed server on its caller's goroutine.
type Visit struct {
	r    *runner
	host *Proc // whose runner r is, or nil if it is the server's own
}

// EnterInline begins a Visit to p by from, which may be nil.
func (p *Proc) EnterInline(from *Proc) (v Visit) {
	if from != nil && from.loop == p.loop {
		v = Visit{from.runner.Load(), from}
	}
	if v.r != nil && v.r.id.Load() == gid.ID() && v.r.current == from {
		v.r.current = p
	} else {
		x := p.extras.Load()
		if x.inline == nil {
			x.inline = p.loop.newRunner(p, nil)
		}
		v = Visit{r: x.inline}
		v.r.id.Store(gid.ID())
	}
	if p.runner.Load() != v.r {
		p.runner.Store(v.r)
	}
	if o := p.loop.Observer(); o != nil {
		o.Messages.Add(1)
	}
	return v
}

// LeaveInline ends a Visit to p, which exits if exit is not nil.
func (p *Proc) LeaveInline(v Visit, exit error) {
	if v.host != nil {
		v.r.current = v.host
	} else {
		v.r.id.Store(0)
	}
	if exit != nil || p.box.Ready() || p.flags.Load() != 0 || !p.box.Sleep(mailbox.Idle) {
		p.letGo(v.host, exit)
	}
}

// letGo ends a claim. An exit happens elsewhere, because its cleanup may block.
func (p *Proc) letGo(from *Proc, exit error) {
	if exit != nil {
		p.Fail(exit)
	}
	p.activate(from)
}
