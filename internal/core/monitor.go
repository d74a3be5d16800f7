package core

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
)

// A Monitor reports one process's exit to another, once. As mail it is a TrackedMsg.
type Monitor struct {
	owner, target *Proc
	held          list.Node[Monitor] // in owner's list, under its lock
	watching      list.Node[Monitor] // in target's list, under its lock
	down          any
	notify        func(reason error) // in place of mail; see Watch
	removed       atomic.Bool
}

// NewMonitor returns a monitor for p that has no target yet.
func (p *Proc) NewMonitor() *Monitor { return &Monitor{owner: p} }

// Owner returns the process that holds m.
func (m *Monitor) Owner() *Proc { return m.owner }

// Target returns the process that m watches, or nil.
func (m *Monitor) Target() *Proc { return m.target }

// Attach points m at target, which may be nil or have exited.
func (m *Monitor) Attach(target *Proc) {
	m.owner.loop.SimEnter("monitor", target)
	m.target = target
	if target == nil || target.is(noNewLinks) {
		m.fire(errs.NoProc)
		return
	}
	ox, tx := lockBoth(m.owner, target)
	late := target.is(noNewLinks)
	if !late && !m.owner.is(noNewLinks) {
		ox.monitors.Push(&m.held, m)
		tx.watchers.Push(&m.watching, m)
	}
	unlockBoth(m.owner, target)
	if late {
		m.fire(errs.NoProc)
	} else if err := target.watchRemote(); err != nil && m.detach() {
		m.fire(err)
	}
}

// Remove ends m and withdraws its Down, if that is queued.
func (m *Monitor) Remove() {
	m.owner.simEnter("")
	if m.removed.Swap(true) {
		return
	}
	if m.target == nil || !m.detach() {
		m.owner.Withdraw()
	}
}

// detach takes m out of both lists, and reports whether it had yet to fire.
func (m *Monitor) detach() bool {
	ox, tx := lockBoth(m.owner, m.target)
	defer unlockBoth(m.owner, m.target)
	ox.monitors.Remove(&m.held)
	return tx.watchers.Remove(&m.watching)
}

func (m *Monitor) fire(reason error) {
	if m.notify != nil {
		m.notify(reason)
		return
	}
	m.down = Public.Down(m, reason)
	m.owner.signal(m.target, m, isTracked)
}

// Peek is TrackedMsg's.
func (m *Monitor) Peek() (any, bool) { return m.down, !m.removed.Load() }

// Take is TrackedMsg's.
func (m *Monitor) Take() (any, bool) { return m.down, !m.removed.Swap(true) }

// Drop is TrackedMsg's.
func (m *Monitor) Drop() {}

// firstOf returns the oldest monitor of one of p's lists.
func (p *Proc) firstOf(l *list.List[Monitor]) *Monitor {
	p.box.Lock()
	defer p.box.Unlock()
	return l.Front()
}

func (p *Proc) dropMonitors() {
	held := &p.extras.Load().monitors
	for m := p.firstOf(held); m != nil; m = p.firstOf(held) {
		m.detach()
	}
}

// notifyMonitors passes p's exit on. The starter of a failed start s hears nothing.
func (p *Proc) notifyMonitors(reason error, s *startup) {
	watchers := &p.extras.Load().watchers
	for m := p.firstOf(watchers); m != nil; m = p.firstOf(watchers) {
		if m.detach() && (s == nil || s.monitor != m) {
			m.fire(reason)
		}
	}
}
