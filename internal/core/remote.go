package core

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/waits"
)

// This file has all that core knows of other nodes.
//
// A proxy is a Proc that stands for a process of another node. It never runs, and its mail
// goes to its Remote. Links and monitors attach to it as to any other.
//
// A forwarder is a real process whose mail goes to a proxy's Remote, from its call of Forward
// on. It gives that process a name, a starter and an exit here.

// A Remote carries what is done to a proxy to its node. No method but SendWait waits, and
// none calls SimEnter. As a dependency it is the process itself.
type Remote interface {
	waits.Remote

	// Send takes m if there is room, or leaves it untouched and gives an error.
	Send(m RemoteMail) error
	// SendWait is Send that waits for room.
	SendWait(ctx context.Context, m RemoteMail) error
	// Force takes mail that has been accepted elsewhere, and so needs no room. It finishes
	// the receipt, unless that is nil, once there would have been some.
	Force(m RemoteMail, receipt Receipt)

	// Watch promises a call of the proxy's TakeDependents, unless it gives an error.
	Watch() error
	// Link and Unlink change p's link to q, the proxy or its forwarder, on both nodes.
	Link(p, q *Proc) error
	Unlink(p, q *Proc)
	// Relink tells the other node of a link to q from before q was a forwarder, even if p has
	// exited since. It does so if q's TakeEarlyLink(p), in one step as seen by Unlink.
	Relink(p, q *Proc)
	Stop(reason error)
	Kill()

	// Accepting is false once mail is known to be refused.
	Accepting() bool
	Backlog() int
	// Hold makes all mail that is not forced find no room, while on is set.
	Hold(on bool)
	// SetAlias says that the proxy is the forwarder of p.
	SetAlias(p *Proc)
}

// RemoteMail is a message or a request on its way to a Remote.
type RemoteMail struct {
	From  *Proc
	Buf   buf.Buf
	Value any
	Turn  Turn
}

func remoteMail(m *Mail) RemoteMail {
	if m.Kind&isTurn != 0 {
		return RemoteMail{From: m.From, Turn: m.Value.(Turn)}
	}
	return RemoteMail{From: m.From, Buf: m.Cell.Handle(), Value: m.Value}
}

// RemoteState is what a proxy or a forwarder has beyond an ordinary process.
type RemoteState struct {
	proc    *Proc
	key     Key // of a proxy
	carrier atomic.Pointer[Remote]

	handover sync.Mutex // held while Forward empties the mailbox
	early    set[*Proc] // links that Forward has yet to pass on; guarded by the forwarder's lock

	// Target is the proxy that a forwarder stands for, once its node has said so.
	Target atomic.Pointer[Proc]
}

// proxySerials keeps the order of [Proc.before] total.
const proxySerials = 1 << 63

// NewProxy returns a proxy for the process with the key k.
func (l *Loop) NewProxy(k Key, r Remote, s Server) *Proc {
	all := new(struct {
		Proc
		x      extras
		remote RemoteState
	})
	p := &all.Proc
	p.loop, p.serial, p.server = l, proxySerials|l.proxies.Add(1), s
	all.remote.proc, all.remote.key, all.x.remote = p, k, &all.remote
	all.remote.carrier.Store(&r)
	p.extras.Store(&all.x)
	p.flags.Store(sendsRemote)
	p.box.SealLocked()
	return p
}

// RemoteState returns nil unless p is a proxy or a forwarder.
func (p *Proc) RemoteState() *RemoteState {
	if p != nil {
		if x := p.extras.Load(); x != nil {
			return x.remote
		}
	}
	return nil
}

// IsProxy reports whether p, which may be nil, is a process of another node.
func (p *Proc) IsProxy() bool { return p != nil && p.serial >= proxySerials && p.RemoteState() != nil }

// Remote returns where the mail for p goes, or nil if that is its own mailbox.
func (p *Proc) Remote() Remote {
	if s := p.RemoteState(); s != nil {
		if r := s.carrier.Load(); r != nil {
			return *r
		}
	}
	return nil
}

// send is deliver for a proxy or a forwarder. Only Force takes mail that needs no room.
func (s *RemoteState) send(m *Mail, policy mailbox.Policy) error {
	p := s.proc
	if policy >= mailbox.Unmetered || p.is(ctxCanceled) {
		return errs.NoProc
	}
	return p.Remote().Send(remoteMail(m))
}

func (s *RemoteState) awaitRoom(ctx context.Context, m *Mail) error {
	p := s.proc
	if p.is(ctxCanceled) {
		return errs.NoProc
	}
	return p.Remote().SendWait(ctx, remoteMail(m))
}

func (s *RemoteState) accepting() bool { return !s.proc.is(ctxCanceled) && s.proc.Remote().Accepting() }

// watchRemote makes sure that p's exit will be known here, if p is a proxy.
func (p *Proc) watchRemote() error {
	if !p.IsProxy() {
		return nil
	}
	return p.Remote().Watch()
}

// passOn is Force for a proxy or a forwarder. It comes after the mail that the forwarder had.
func (s *RemoteState) passOn(m *Mail) error {
	p := s.proc
	if !s.accepting() {
		return errs.NoProc
	}
	if !p.IsProxy() {
		s.handover.Lock()
		s.handover.Unlock() //nolint:staticcheck,gocritic // only waits for Forward
	}
	s.force(m)
	return nil
}

func (s *RemoteState) force(m *Mail) {
	p := s.proc
	receipt, ok := p.open(m)
	if !ok {
		return
	}
	if o, local := receipt.(*offer); local {
		o.Done()
		receipt = nil
	}
	p.Remote().Force(remoteMail(m), receipt)
}

// Forward makes the process, which was started with Options.Remote, a forwarder. The mail that it has
// goes first. Only it calls this, and receives no more. It must not drain.
func (s *RemoteState) Forward() {
	p := s.proc
	r := s.Target.Load().Remote()
	x := p.lock()
	s.carrier.Store(&r)
	links := x.links.members()
	for _, q := range links {
		s.early.add(q)
	}
	p.unlock()

	s.handover.Lock()
	defer s.handover.Unlock()
	if !s.closeMailbox(true) {
		r.Hold(true) // new mail must not overtake the old
		defer r.Hold(false)
		s.closeMailbox(false)
	}
	for m := (Mail{}); p.box.Pop(&m); {
		s.force(&m)
	}
	for _, q := range links {
		r.Relink(q, p)
	}
}

func (s *RemoteState) closeMailbox(onlyIfEmpty bool) bool {
	p := s.proc
	p.box.Lock()
	defer p.box.Unlock()
	if onlyIfEmpty && !p.box.EmptyLocked() {
		return false
	}
	p.flags.Or(sendsRemote)
	p.box.CloseLocked()
	return true
}

// TakeEarlyLink reports, once, that q was linked to the forwarder at Forward and has not unlinked.
func (s *RemoteState) TakeEarlyLink(q *Proc) bool {
	p := s.proc
	p.box.Lock()
	defer p.box.Unlock()
	return s.early.remove(q)
}

// unlink forgets an early link to p. The RemoteState may be nil.
func (s *RemoteState) unlink(p *Proc) {
	if s != nil {
		s.early.remove(p)
	}
}

// Watch calls f with p's exit reason, after p's links have been told. It reports
// false instead if p has exited. f must not block.
func (p *Proc) Watch(f func(reason error)) (m *Monitor, ok bool) {
	m = &Monitor{owner: p, target: p, notify: f}
	x := p.lock()
	if ok = !p.is(noNewLinks) || p.IsProxy() && !p.is(exitNotified); ok {
		x.watchers.Push(&m.watching, m)
	}
	p.unlock()
	if ok && p.watchRemote() != nil {
		ok = !m.detach()
	}
	return m, ok
}

// Unwatch undoes Watch, unless it is too late.
func (m *Monitor) Unwatch() { m.detach() }

// Refuse marks a proxy whose process takes no more mail.
func (s *RemoteState) Refuse() {
	p := s.proc
	p.box.Lock()
	p.flags.Or(ctxCanceled)
	p.box.Unlock()
}

// Dead reports whether p takes no more links, monitors or resources.
func (p *Proc) Dead() bool { return p.is(noNewLinks) }

// AwaitsNotice reports whether p's link to the proxy q is gone, and p is yet to be told.
func (p *Proc) AwaitsNotice(q *Proc) bool {
	px, qx := lockBoth(p, q)
	defer unlockBoth(p, q)
	return px.links.has(q) && !qx.links.has(p)
}

// Dependents are the links, monitors and resources that a proxy had.
type Dependents struct {
	proxy     *Proc
	reason    error
	exited    bool
	resources []Resource
	links     []*Proc
	monitors  []*Monitor
}

// TakeDependents takes those of a proxy whose process has exited, or else whose link has
// broken. After that it can get new ones, which Notify leaves alone.
func (s *RemoteState) TakeDependents(reason error, exited bool) Dependents {
	p := s.proc
	x := p.lock()
	defer p.unlock()
	if exited {
		x.reason = reason
		p.flags.Or(ctxCanceled | bodyReturned | noNewLinks)
	}
	return Dependents{p, reason, exited, x.resources.take(), x.links.take(), slices.Collect(x.watchers.All)}
}

// Notify passes the news on, in the order of an exit.
func (t Dependents) Notify() {
	for _, r := range t.resources {
		r.Release(t.proxy)
	}
	t.proxy.notifyPeers(t.links, t.reason, nil)
	for _, m := range t.monitors {
		if (m.notify == nil || !t.exited) && m.detach() {
			m.fire(t.reason)
		}
	}
	if t.exited { // Wait returns only now
		t.proxy.box.Lock()
		t.proxy.flags.Or(exitNotified)
		t.proxy.box.Unlock()
		t.proxy.notifyMonitors(t.reason, nil)
	}
}

// awaitExit is WaitUntil for a proxy.
func (s *RemoteState) awaitExit(w *Waiter, deadline Deadline) error {
	p := s.proc
	var told atomic.Pointer[error]
	waker := w.Waker()
	m, ok := p.Watch(func(reason error) {
		told.Store(&reason)
		waker.Wake()
	})
	defer m.Unwatch()
	for ok && told.Load() == nil {
		if err := w.ParkUntil(deadline, "the exit"); err != nil {
			return err
		}
	}
	switch {
	case p.is(exitNotified):
		return nil
	case ok:
		return *told.Load()
	}
	return errs.NodeDown
}
