package node

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
)

// maxWindow is the window of a receiver that has not yet said what its mailbox holds,
// and of one whose mailbox holds more.
var maxWindow = load{core.DefaultMailboxCap, core.DefaultMailboxBytes}

// A remote is the sending side of one process on another node. It is its proxy's
// core.Remote.
type remote struct {
	route *route
	ref   Ref
	proxy *core.Proc
	alias atomic.Pointer[core.Proc] // the local process that has taken over its PID

	// Guarded by the route's lock.
	window   load
	used     load // sent and not yet credited
	open     int  // calls
	watched  bool
	onHold   bool
	crowded  bool // it is in the link's list of those that wait for the writer
	waiters  list.List[waiter]
	admitted []func() // for forced mail that overfilled the window
}

type waiter struct {
	listed list.Node[waiter]
	waker  core.Waker
}

// face returns the process by which r is known here.
func (r *remote) face() *core.Proc {
	if p := r.alias.Load(); p != nil {
		return p
	}
	return r.proxy
}

// front returns the process whose mail goes to r, if that is not the proxy.
func (r *remote) front() *core.Proc {
	if p := r.alias.Load(); p.Far() != nil {
		return p
	}
	return nil
}

// Send is core.Remote's.
func (r *remote) Send(ctx context.Context, m core.Mail) error {
	return r.send(ctx, &m, false, nil)
}

// Force is core.Remote's.
func (r *remote) Force(m core.Mail, admitted func()) {
	req, _ := m.Turn.(call.Request)
	if f, ok := req.(*call.Foreign); ok {
		admitted = f.Origin.Taken
	}
	err := r.send(nil, &m, true, admitted) //nolint:staticcheck // nil is for not waiting
	switch to := r.face(); {
	case err == nil:
		return
	case m.Turn != nil && (req == nil || errors.Is(err, errs.NoProc)):
		m.Turn.Drop(to)
		return
	case req != nil:
		call.Reject(req, err)
	default:
		m.Buf.Release()
		if to.CountDropped(1); !errors.Is(err, errs.NoProc) && !errors.Is(err, errs.NodeDown) {
			to.Log().Error("message dropped", "reason", err)
		}
	}
	if admitted != nil {
		admitted()
	}
}

func (r *remote) send(ctx context.Context, m *core.Mail, forced bool, admitted func()) error {
	if m.Turn != nil {
		return r.request(ctx, m, forced, admitted)
	}
	rec := record{kind: kindSend, body: m.Buf.Bytes()}
	if m.Value != nil {
		if err := r.route.node.encodeValue(&rec, m.Value); err != nil {
			return err
		}
	}
	return r.post(ctx, m.From, &rec, forced, admitted, func(l *link) error { return l.pushMail(&rec, m.Buf) })
}

// post addresses rec, and calls push under the lock once there is room.
func (r *remote) post(ctx context.Context, from *core.Proc, rec *record, forced bool, admitted func(), push func(*link) error) error {
	r.route.mu.Lock()
	l, err := r.link()
	if err == nil && !forced && (r.waiters.Front() != nil || !r.hasRoom(l)) {
		if err = errs.Full; ctx != nil {
			l, err = r.await(ctx, from)
		}
	}
	if err == nil {
		rec.to, rec.from = r.ref, l.export(from)
		err = push(l)
	}
	if err == nil {
		r.hold(l)
		r.used.count++
		r.used.bytes += int64(len(rec.value) + len(rec.body))
		if admitted != nil && !r.fits() {
			r.admitted, admitted = append(r.admitted, admitted), nil
		}
	}
	r.route.mu.Unlock()
	if err == nil && admitted != nil {
		admitted()
	}
	return err
}

// The methods from here to Hold are called with the lock held.

// link returns the link for r's mail.
func (r *remote) link() (*link, error) {
	if r.proxy.Stopped() {
		return nil, errs.NoProc
	}
	l, err := r.route.open()
	if err != nil && r.front() != nil {
		err = errs.NoProc // it is about to exit, and its name may be given to another
	}
	return l, err
}

// fits ignores the size of the next message, so that any one can be sent.
func (r *remote) fits() bool { return r.used.count < r.window.count && r.used.bytes < r.window.bytes }

func (r *remote) hasRoom(l *link) bool { return r.fits() && !r.onHold && l.queued < maxQueued }

// await waits, in line, for room.
func (r *remote) await(ctx context.Context, from *core.Proc) (l *link, err error) {
	w := core.WaiterOf(ctx, from, r.route.node.loop)
	defer w.Close()
	me := &waiter{waker: w.Waker()}
	r.waiters.Push(&me.listed, me)
	defer func() {
		r.waiters.Remove(&me.listed)
		r.wake()
	}()
	for {
		if l, err = r.link(); err != nil || r.waiters.Front() == me && r.hasRoom(l) {
			return l, err
		}
		if l.queued >= maxQueued && !r.crowded {
			l.crowded, r.crowded = append(l.crowded, r), true
		}
		r.route.mu.Unlock()
		err = w.Park("room in the window")
		r.route.mu.Lock()
		if err != nil {
			return nil, err
		}
	}
}

func (r *remote) wake() {
	if w := r.waiters.Front(); w != nil {
		w.waker.Wake()
	}
}

func (l *link) uncrowd() {
	for _, r := range l.crowded {
		r.crowded = false
		r.wake()
	}
	l.crowded = nil
}

// hold keeps r in l's table, before it gets mail outstanding or a watch.
func (r *remote) hold(l *link) {
	if r.used.count == 0 && !r.watched {
		l.held[r.ref] = r
	}
}

// credit frees room, and returns the functions to call once the lock is released.
func (r *remote) credit(l *link, freed, window load) (admitted []func()) {
	r.used = load{max(r.used.count-freed.count, 0), max(r.used.bytes-freed.bytes, 0)}
	r.setWindow(window)
	if r.used.count == 0 {
		if r.used.bytes = 0; !r.watched {
			delete(l.held, r.ref)
		}
	}
	if r.fits() {
		admitted, r.admitted = r.admitted, nil
		r.wake()
	}
	return admitted
}

func (r *remote) setWindow(w load) {
	r.window = load{min(max(w.count, 1), maxWindow.count), min(max(w.bytes, 1), maxWindow.bytes)}
}

// forget clears what r had on a link, and returns what credit would.
func (r *remote) forget() (admitted []func()) {
	admitted = r.admitted
	r.used, r.watched, r.admitted = load{}, false, nil
	r.wake()
	return admitted
}

func (l *link) export(p *core.Proc) Ref {
	if p != l.lastFrom {
		l.lastFrom, l.lastRef = p, l.node.export(p)
	}
	return l.lastRef
}

// Hold is core.Remote's.
func (r *remote) Hold(on bool) {
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	r.onHold = on
	r.wake()
}

// Accepting is core.Remote's.
func (r *remote) Accepting() bool { return !r.proxy.Stopped() && r.route.reachable() }

// Backlog is core.Remote's. Credit comes too late to say how many messages wait.
func (r *remote) Backlog() int {
	r.route.mu.Lock()
	defer r.route.mu.Unlock()
	return r.open
}
