package core

import (
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/mailbox"
)

// Link links p and q both ways, or fails if either has exited.
func (p *Proc) Link(q *Proc) error {
	p.loop.SimEnter("link", q)
	if r := q.Remote(); r != nil && p != q {
		return r.Link(p, q)
	}
	err := p.LinkLocal(q)
	if r := q.Remote(); r != nil && p != q && err == nil { // it has just become a forwarder
		_ = r.Link(p, q) // if q has exited, the local link says so
	}
	return err
}

// LinkLocal is the part of Link that happens on this node.
func (p *Proc) LinkLocal(q *Proc) error {
	if q == nil || q.is(noNewLinks) {
		return q.Exited()
	}
	px, qx := lockBoth(p, q)
	var lost *Proc
	switch {
	case q.is(noNewLinks):
		lost = q
	case p.is(noNewLinks):
		lost = p
	case p != q:
		px.links.add(q)
		qx.links.add(p)
	}
	unlockBoth(p, q)
	if lost != nil {
		return lost.Exited()
	}
	return nil
}

// Unlink undoes Link.
func (p *Proc) Unlink(q *Proc) {
	p.loop.SimEnter("unlink", q)
	if q.Remote() == nil {
		p.UnlinkLocal(q)
	}
	if r := q.Remote(); r != nil { // perhaps only by now
		r.Unlink(p, q)
	}
}

// UnlinkLocal is the part of Unlink that happens on this node.
func (p *Proc) UnlinkLocal(q *Proc) {
	if q != nil {
		px, qx := lockBoth(p, q)
		px.links.remove(q)
		qx.links.remove(p)
		qx.remote.unlink(p)
		unlockBoth(p, q)
	}
}

// TrapExits sets whether the exits of p's links reach it as mail.
func (p *Proc) TrapExits(on bool) {
	p.simEnter("")
	p.lock().trap = on
	p.unlock()
}

// notifyPeers passes p's exit on to its links. The starter of a failed start s hears nothing.
func (p *Proc) notifyPeers(peers []*Proc, reason error, s *startup) {
	class := exits.ClassOf(reason)
	for _, q := range peers {
		// The link takes effect in the step that removes it, so none does after Unlink.
		x := q.lock()
		linked := x.links.remove(p) && (s == nil || s.starter != q)
		if linked && q.Remote() != nil {
			linked = false // q's own node watches p, and decides
		}
		switch {
		case linked && x.trap:
			sleep, _ := q.box.PutLocked(&Mail{From: p, Value: Public.Exit(p, reason), Kind: isSignal}, mailbox.Signal)
			q.unlock()
			q.wake(p, sleep)
		case linked && reason != nil:
			q.stopAndUnlock(x, reason, class, p)
		default:
			q.unlock()
		}
	}
}
