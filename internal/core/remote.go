package core

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
)

// A process of another node is known here by a proxy: a Proc that never runs. Its
// mailbox is closed, so the quick path of every send fails and only then finds the
// Remote. Links and monitors tie to it as to any other.

// A Remote carries what is done to a proxy to its node. No method but Send waits,
// and none calls Enter.
type Remote interface {
	// Send takes m, or leaves it untouched and gives an error. It waits for room
	// under ctx, unless that is nil.
	Send(ctx context.Context, m Mail) error

	// Force takes mail that has been accepted elsewhere, and so needs no room. It calls
	// admitted, unless that is nil, once there would have been some.
	Force(m Mail, admitted func())

	// Watch promises a call of the proxy's Sever, unless it gives an error.
	Watch() error

	// Link and Unlink change p's tie to q, the proxy or its front, on both nodes.
	Link(p, q *Proc) error
	Unlink(p, q *Proc)

	// Relink tells the other node of a link to q from before q was a front, even if p has
	// exited since. It does so if q.TakeEarlyLink(p), in one step as seen by Unlink.
	Relink(p, q *Proc)

	Stop(reason error)
	Kill()

	// Accepting is false once mail is known to be refused.
	Accepting() bool
	Backlog() int

	// Hold makes all mail that is not forced find no room, while on is set.
	Hold(on bool)

	// Represent says that the proxy is the front of p.
	Represent(p *Proc)
}

// Mail is a message or a request on its way to a Remote.
type Mail struct {
	Msg
	Turn Turn
}

// Far is what a proxy or a front has beyond an ordinary process.
type Far struct {
	key    Key // of a proxy
	remote atomic.Pointer[Remote]

	handover sync.Mutex // held while Forward empties the mailbox
	early    set[*Proc] // links that Forward has yet to pass on; guarded by the front's lock

	// Target is the proxy that a front stands for, once its node has said so.
	Target atomic.Pointer[Proc]
}

// proxySerials keeps the order of [Proc.before] total.
const proxySerials = 1 << 63

// NewProxy returns a proxy for the process with the key k.
func (l *Loop) NewProxy(k Key, r Remote, s Server) *Proc {
	all := new(struct {
		Proc
		x   extras
		far Far
	})
	p := &all.Proc
	p.loop, p.serial = l, proxySerials|l.proxies.Add(1)
	all.far.key, all.x.far, all.x.server = k, &all.far, s
	all.far.remote.Store(&r)
	p.extras.Store(&all.x)
	p.box.Seal()
	return p
}

// ID returns the Loop of the Keys of l's processes.
func (l *Loop) ID() uint64 { return l.id }

// Far returns nil unless p is a proxy or a front.
func (p *Proc) Far() *Far {
	if p != nil {
		if x := p.extras.Load(); x != nil {
			return x.far
		}
	}
	return nil
}

// IsProxy reports whether p, which may be nil, is a process of another node.
func (p *Proc) IsProxy() bool { return p != nil && p.serial >= proxySerials && p.Far() != nil }

// Remote returns where the mail for p goes, or nil if that is its own mailbox.
func (p *Proc) Remote() Remote {
	if far := p.Far(); far != nil {
		if r := far.remote.Load(); r != nil {
			return *r
		}
	}
	return nil
}

// divert is what is left to try for a letter that p's mailbox has refused with err.
func (p *Proc) divert(ctx context.Context, l letter, err error) error {
	r, c := p.Remote(), l.cell
	if r == nil || err != errs.NoProc || c.Kind&isParcel != 0 || p.is(stopped) { //nolint:errorlint // the mailbox's own
		return err
	}
	m := mailIn(c)
	if c.Kind&hasBuf != 0 {
		c.From, c.Value = nil, nil
		return r.Send(ctx, m)
	}
	if err = r.Send(ctx, m); err == nil {
		c.From, c.Value = nil, nil
		c.Free()
	}
	return err
}

func mailIn(c *buf.Cell) (m Mail) {
	m.From, _ = c.From.(*Proc)
	if c.Kind&isTurn != 0 {
		m.Turn = c.Value.(Turn)
	} else {
		m.Value = c.Value
	}
	if c.Kind&hasBuf != 0 {
		m.Buf = c.Handle()
	}
	return m
}

// PostTurn queues t without needing room.
func (p *Proc) PostTurn(from *Proc, t Turn) error {
	l := seal(from, buf.Buf{}, t, isTurn)
	sleep, err := p.box.Put(l.cell, 0)
	if err != nil {
		l.giveBack()
		return err
	}
	p.wake(from, sleep)
	return nil
}

// Watch calls f with p's exit reason, after p's links have been told. It reports
// false instead if p has exited. f must not block.
func (p *Proc) Watch(f func(reason error)) (m *Monitor, ok bool) {
	m = &Monitor{owner: p, target: p, notify: f}
	x := p.lock()
	if ok = !p.is(dead) || p.IsProxy() && !p.is(gone); ok {
		x.watchers.Push(&m.watching, m)
	}
	p.unlock()
	if ok && p.IsProxy() && p.Remote().Watch() != nil {
		ok = !m.detach()
	}
	return m, ok
}

// Unwatch undoes Watch, unless it is too late.
func (m *Monitor) Unwatch() { m.detach() }

// Refuse marks a proxy whose process takes no more mail.
func (p *Proc) Refuse() {
	p.box.Lock()
	p.flags.Or(stopped)
	p.box.Unlock()
}

// Dead reports whether p takes no more ties.
func (p *Proc) Dead() bool { return p.is(dead) }

// Severing reports whether p's link to the proxy q has been severed, and p is yet to be told.
func (p *Proc) Severing(q *Proc) bool {
	px, qx := lockBoth(p, q)
	defer unlockBoth(p, q)
	return px.links.has(q) && !qx.links.has(p)
}

func (s *set[T]) has(v T) bool {
	_, ok := s.more[v]
	return ok || s.first == v
}

// Ties are what was tied to a proxy when it was severed.
type Ties struct {
	proxy     *Proc
	reason    error
	exited    bool
	resources []Resource
	links     []*Proc
	monitors  []*Monitor
}

// Sever takes the ties of a proxy whose process has exited, or else whose link has
// broken. After that it can be tied to again, and Tell leaves those ties alone.
func (p *Proc) Sever(reason error, exited bool) Ties {
	x := p.lock()
	defer p.unlock()
	if exited {
		x.reason = reason
		p.flags.Or(stopped | exiting | dead)
	}
	return Ties{p, reason, exited, x.resources.take(), x.links.take(), slices.Collect(x.watchers.All)}
}

// Tell passes the news on, in the order of an exit.
func (t Ties) Tell() {
	for _, r := range t.resources {
		r.Release(t.proxy)
	}
	t.proxy.tell(t.links, t.reason, nil)
	for _, m := range t.monitors {
		if (m.notify == nil || !t.exited) && m.detach() {
			m.fire(t.reason)
		}
	}
	if t.exited { // Wait returns only now
		t.proxy.box.Lock()
		t.proxy.flags.Or(gone)
		t.proxy.box.Unlock()
		t.proxy.tellMonitors(t.reason, nil)
	}
}

// awaitFar is WaitUntil for a proxy.
func (p *Proc) awaitFar(w *Waiter, deadline Deadline) error {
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
	case p.is(gone):
		return nil
	case ok:
		return *told.Load()
	}
	return errs.NodeDown
}
