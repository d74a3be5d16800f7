package node

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/xtc"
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
	window            load
	used              load  // sent and not yet credited
	unconfirmed       int64 // at least the messages and casts among those
	open              int   // calls
	watched           bool
	onHold            bool
	blocked           bool // it is in the link's list of those that wait for the writer
	stalled           bool // see offer.go
	waiters, offerers core.WaitList
	admitted          []func()       // for forced mail that overfilled the window
	followed          []call.Address // see follow.go
	leftovers         leftovers
}

// localProc returns the process by which r is known here.
func (r *remote) localProc() *core.Proc {
	if p := r.alias.Load(); p != nil {
		return p
	}
	return r.proxy
}

// forwarder returns the process whose mail goes to r, if that is not the proxy.
func (r *remote) forwarder() *core.Proc {
	if p := r.alias.Load(); p.RemoteState() != nil {
		return p
	}
	return nil
}

// An outMail is mail on its way to a link.
type outMail struct {
	core.RemoteMail
	forced   bool
	admitted func()       // of forced mail; see core.Remote
	waiter   *core.Waiter // nil unless it may wait for room
	deadline time.Time    // of a call, if it has one
	offer    *offer       // set if it has gone as one
}

// Send is core.Remote's.
func (r *remote) Send(m core.RemoteMail) error { return r.send(&outMail{RemoteMail: m}) }

// SendWait is core.Remote's.
func (r *remote) SendWait(ctx context.Context, mail core.RemoteMail) error {
	w := core.WaiterOf(ctx, mail.From, r.route.node.loop)
	w.Depend(roomWait{to: r}, waits.First)
	m := outMail{RemoteMail: mail, waiter: &w}
	err := r.send(&m)
	if w.Close(); m.offer == nil {
		return err
	}
	if err = r.awaitVerdict(ctx, mail.From, m.offer); err == nil {
		m.Buf.Release()
	}
	return err
}

// Force is core.Remote's.
func (r *remote) Force(mail core.RemoteMail, receipt core.Receipt) {
	m := outMail{RemoteMail: mail, forced: true}
	if receipt != nil {
		m.admitted = receipt.Done
	}
	err := r.send(&m)
	req, _ := m.Turn.(call.Request)
	switch to := r.localProc(); {
	case err == nil:
		return
	case m.Turn != nil && (req == nil || errors.Is(err, errs.NoProc)):
		turn := m.Turn
		r.untilExit(&r.leftovers.unsent, func() { turn.Drop(to) })
		return
	case req != nil:
		call.Reject(req, err)
	default:
		m.Buf.Release()
		report := to.Loop().Lost().Open(to.Log)
		report.Add(loss.Message, loss.SourceOf(receipt), err)
		report.Close()
	}
	if receipt != nil {
		receipt.Done()
	}
}

func (r *remote) send(m *outMail) error {
	if m.Turn != nil {
		return r.request(m)
	}
	rec := record{kind: kindSend, body: m.Buf.Bytes()}
	if m.Value != nil {
		if err := r.route.node.encodeValue(&rec, m.Value); err != nil {
			return err
		}
	}
	return r.post(m, &rec, nil)
}

// post addresses rec and queues it, once there is room. Oc is nil unless it is a call.
func (r *remote) post(m *outMail, rec *record, oc *outCall) error {
	if oc != nil {
		m.deadline, _ = oc.req.Header().Deadline()
	}
	r.route.mu.Lock()
	l, err := r.link()
	if err == nil && !m.forced && (!r.waiters.Empty() || !r.hasRoom(l)) {
		if err = errs.Full; m.waiter != nil {
			l, err = r.await(m.waiter)
		}
	}
	if err == nil {
		rec.to, rec.from = r.ref, l.queue.export(m.From)
		err = r.push(l, m, rec, oc)
	}
	admitted := m.admitted
	if err == nil {
		r.track(l)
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
	if err != nil && r.forwarder() != nil {
		err = errs.NoProc // it is about to exit, and its name may be given to another
	}
	return l, err
}

func (r *remote) push(l *link, m *outMail, rec *record, oc *outCall) error {
	if oc != nil {
		if !m.deadline.IsZero() { // only now, after any wait for room
			rec.timeout = uint64(max(time.Until(m.deadline), 1))
		}
		return l.calls.pushCall(oc, rec, m.Buf)
	}
	if m.forced || r.fits() {
		err := l.queue.pushMail(rec, m.Buf)
		if err == nil {
			l.queue.next.mail = l.queue.next.mail.Add(cmp.Or(rec.label, loss.Message), 1)
			r.unconfirmed++
		}
		return err
	}
	l.lastID++
	rec.id = l.lastID
	shared := m.Buf.Share() // the sender may get its own back
	if err := l.queue.pushMail(rec, shared); err != nil {
		shared.Release()
		return err
	}
	m.offer = &offer{link: l, id: rec.id}
	l.windows.offers[rec.id] = pendingOffer{m.offer, r}
	return nil
}

// fits ignores the size of the next message, so that any one can be sent.
func (r *remote) fits() bool { return r.used.count < r.window.count && r.used.bytes < r.window.bytes }

func (r *remote) hasRoom(l *link) bool { return r.fits() && !r.onHold && l.queue.bytes < maxQueued }

// await waits, in line, for room or for leave to make an offer.
func (r *remote) await(w *core.Waiter) (l *link, err error) {
	defer r.wake()
	loop, pause := r.route.node.loop, firstQuery
	query := loop.Deadline(pause)
	w.Join(&r.waiters)
	defer w.Leave(&r.waiters)
	for {
		first := r.waiters.IsFirst(w)
		if l, err = r.link(); err != nil || first && (r.hasRoom(l) || r.mayOffer(l)) {
			return l, err
		}
		if l.queue.bytes >= maxQueued && !r.blocked {
			l.queue.blocked, r.blocked = append(l.queue.blocked, r), true
		}
		until := core.Deadline{When: xtc.Forever}
		if first {
			if loop.Deadline(0).When >= query.When {
				l.push(&record{kind: kindQuery, to: r.ref})
				pause = backoff.Next(pause, firstQuery, lastQuery)
				query = loop.Deadline(pause)
			}
			until = query
		}
		r.route.mu.Unlock()
		if err = w.Err(); err == nil {
			_ = w.ParkUntil(until, "room in the window") // the next round sees why it has ended
		}
		r.route.mu.Lock()
		if err != nil {
			return nil, err
		}
	}
}

func (r *remote) wake() { r.waiters.WakeFirst() }

// refuse notes that the process takes no more mail.
func (r *remote) refuse() {
	r.proxy.RemoteState().Refuse()
	r.wake()
}

// track keeps r in l's table, before it gets mail outstanding or a watch.
func (r *remote) track(l *link) {
	if r.used.count == 0 && !r.watched {
		l.windows.remotes[r.ref] = r
	}
}

// credit frees room, and returns the functions to call once the lock is released.
func (r *remote) credit(l *link, rec *record) (admitted []func()) {
	freed := rec.credit
	r.used = load{max(r.used.count-freed.count, 0), max(r.used.bytes-freed.bytes, 0)}
	r.unconfirmed = min(r.unconfirmed, r.used.count)
	r.setWindow(rec.window)
	if rec.flags&flagRefusing != 0 {
		r.refuse()
	}
	if r.used.count == 0 {
		if r.used.bytes = 0; !r.watched {
			delete(l.windows.remotes, r.ref)
		}
	}
	if r.stalled = rec.flags&flagStalled != 0; r.fits() {
		admitted, r.admitted, r.stalled = r.admitted, nil, false
		r.offerers.WakeAll()
	}
	r.wake()
	return admitted
}

func (r *remote) setWindow(w load) {
	r.window = load{min(max(w.count, 1), maxWindow.count), min(max(w.bytes, 1), maxWindow.bytes)}
}

// forget clears what r had on a link, and returns what credit would.
func (r *remote) forget() (admitted []func()) {
	admitted = r.admitted
	r.used, r.unconfirmed, r.watched, r.stalled, r.admitted = load{}, 0, false, false, nil
	r.offerers.WakeAll()
	r.wake()
	return admitted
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
