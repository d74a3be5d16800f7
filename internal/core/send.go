package core

import (
	"context"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/sched"
	"github.com/goxtc/goxtc/internal/waits"
)

// In this file's methods p is the destination. From may be nil, and so may p unless noted.

// Mail is a message, or a Turn, as a mailbox holds it.
type Mail = mailbox.Mail[Proc]

// The bits of a Mail's Kind.
const (
	isTracked  = 1 << iota // the Value is one
	isTurn                 // the Value is one, or the TrackedMsg's value is
	isOffer                // the Value is an *offer, which has the real mail
	hasReceipt             // the Value is a Receipter too
	isSignal               // it is the runtime's, so its loss is not reported
	isCopy                 // its bytes were copied by Send
	isShared               // the Value is a *[]byte, which the receiver is to get a copy of

	needsOpen = isTracked | isOffer | hasReceipt | isShared
)

// A TrackedMsg is mail that is told what becomes of it. Its methods run as part of
// the receiver, with no lock held. If ok is false the mail has been withdrawn.
type TrackedMsg interface {
	Peek() (v any, ok bool) // what the receiver would get
	Take() (v any, ok bool) // it is being received
	Drop()                  // it will not be
}

// A Turn is mail that is run rather than received. An error ends the process.
type Turn interface {
	Run(p *Proc) error
	Drop(p *Proc) // p has exited, or the Turn has been withdrawn
}

// LoadTurn makes m the mail for t, which counts as size bytes.
func LoadTurn(m *Mail, from *Proc, t Turn, size int) {
	m.From, m.Value, m.Size, m.Kind = from, t, mailbox.SizeOf(size), isTurn
}

// deliver is the one way to give a process mail. On an error the mail is still the sender's.
func (p *Proc) deliver(m *Mail, policy mailbox.Policy) error {
	sleep, err := p.enqueue(m, policy)
	if sleep != mailbox.Awake {
		p.wake(m.From, sleep)
	}
	return err
}

// enqueue is the first half of deliver. The caller must end the sleep that it returns.
func (p *Proc) enqueue(m *Mail, policy mailbox.Policy) (mailbox.Sleep, error) {
	if p == nil {
		return mailbox.Awake, errs.NoProc
	}
	if !p.is(sendsRemote) || policy == mailbox.Signal {
		sleep, err := p.box.Put(m, policy)
		if err == nil || !p.is(sendsRemote) { // else it has just become a forwarder
			return sleep, err
		}
	}
	return mailbox.Awake, p.RemoteState().send(m, policy)
}

// wake ends the sleep that the caller was told of.
func (p *Proc) wake(from *Proc, sleep mailbox.Sleep) {
	switch sleep {
	case mailbox.Awake:
	case mailbox.Idle:
		var at sched.Place
		r := from.latestRunner()
		if r != nil && r.id.Load() != gid.ID() {
			r = nil
		} else if r != nil && from.loop == p.loop {
			at = r.worker.Place()
		}
		if p.loop.Observer() != nil && !r.skipsTiming() {
			p.timeWake(r)
		}
		p.loop.sched.Ready(at, &p.task, !p.hasRun && r != nil && r.firstTurn)
	case mailbox.Parked:
		if r := p.runner.Load(); r != nil {
			r.waker.Wake()
		}
	default:
		p.wake(from, sleep&^mailbox.High)
		p.highWater()
	}
}

// highWater runs p's callback, whose faults are not the sender's.
func (p *Proc) highWater() {
	defer func() {
		if v := recover(); v != nil {
			p.logError("high-water callback panicked", "panic", v)
		}
	}()
	p.extras.Load().highWater(p)
}

// Unpark ends the Park, if any, of the goroutine that runs p, which is not nil.
func (p *Proc) Unpark() {
	if r := p.runner.Load(); r != nil {
		r.waker.Wake()
	}
}

// Send delivers a copy of data.
func (p *Proc) Send(from *Proc, data []byte) error {
	var m Mail
	m.From, m.Size, m.Kind = from, mailbox.SizeOf(len(data)), isCopy
	p.OnSend(&m)
	switch {
	case p == nil:
	case m.Size <= mailbox.MaxCopy && !p.box.Asleep() && !buf.Tracking():
		if sleep, ok := p.box.PutCopy(&m, data); ok {
			p.wake(from, sleep)
			return nil
		}
	case m.Size > 16<<10: // refusing should not cost a large copy
		if err := p.box.Check(m.Size); err != nil && !p.is(sendsRemote) {
			return p.Refused(from, err)
		}
	}
	if m.Cell = buf.Fill(data); p != nil && p.box.Claim() { // enqueue, with no calls
		p.box.Hand(&m)
		p.wake(from, mailbox.Idle)
		return nil
	}
	sleep, err := p.enqueue(&m, mailbox.Bounded)
	if err != nil {
		m.Cell.Free()
		return p.Refused(from, err)
	}
	p.wake(from, sleep)
	return nil
}

// SendShared is Send for bytes that go to many processes, and never change. The receiver makes
// its own copy when it takes the mail, on the core that is about to read it.
func (p *Proc) SendShared(from *Proc, data *[]byte) error {
	if p == nil || p.RemoteState() != nil {
		return p.Send(from, *data)
	}
	var m Mail
	m.From, m.Size, m.Kind = from, mailbox.SizeOf(len(*data)), isCopy|isShared
	p.OnSend(&m)
	m.Value = data // which the recorder must not take for the message's
	sleep, err := p.box.Put(&m, mailbox.Bounded)
	if err != nil {
		return p.Refused(from, err)
	}
	p.wake(from, sleep)
	return nil
}

// unshare gives mail from SendShared its own bytes.
func unshare(m *Mail) {
	if m.Kind&isShared != 0 {
		m.Cell, m.Value, m.Kind = buf.Fill(*m.Value.(*[]byte)), nil, m.Kind&^isShared
	}
}

// SendMsg moves b and delivers it with v.
func (p *Proc) SendMsg(from *Proc, b buf.Buf, v any) error {
	var m Mail
	m.Load(from, b, v)
	p.OnSend(&m)
	if err := p.deliver(&m, mailbox.Bounded); err != nil {
		b.Restore()
		return p.Refused(from, err)
	}
	return nil
}

// TrySend delivers m if there is room.
func (p *Proc) TrySend(m *Mail) error { return p.deliver(m, mailbox.Bounded) }

// Force delivers m, which has been accepted elsewhere, whether or not there is room.
func (p *Proc) Force(m *Mail) error {
	policy := mailbox.Forced
	if m.Kind&hasReceipt != 0 {
		policy = mailbox.Unmetered
	}
	if p == nil {
		return errs.NoProc
	}
	sleep, err := p.box.Put(m, policy)
	if p.wake(m.From, sleep); err != nil && p.is(sendsRemote) {
		return p.RemoteState().passOn(m)
	}
	return err
}

// Post moves b and delivers it with msg, whose sender bounds such mail itself.
func (p *Proc) Post(from *Proc, b buf.Buf, msg TrackedMsg) error {
	var m Mail
	m.Load(from, b, msg)
	m.Kind = isTracked
	err := p.deliver(&m, mailbox.Unmetered)
	if err != nil {
		b.Restore()
	}
	return err
}

// PostFrom is Post for a task that is running on w, a worker of p's loop.
func (p *Proc) PostFrom(w *sched.Worker, b buf.Buf, msg TrackedMsg) error {
	var m Mail
	m.Load(nil, b, msg)
	m.Kind = isTracked
	sleep, err := p.enqueue(&m, mailbox.Unmetered)
	switch {
	case err != nil:
		b.Restore()
	case sleep == mailbox.Idle:
		p.loop.sched.Ready(w.Place(), &p.task, false)
	default:
		p.wake(nil, sleep)
	}
	return err
}

// Signal delivers v without needing room, even during a drain. It reports false
// if p has exited.
func (p *Proc) Signal(from *Proc, v any) bool { return p.signal(from, v, 0) }

// SignalTracked is Signal for a TrackedMsg.
func (p *Proc) SignalTracked(msg TrackedMsg) bool { return p.signal(nil, msg, isTracked) }

// SignalTurn is Signal for a Turn.
func (p *Proc) SignalTurn(from *Proc, t Turn) bool { return p.signal(from, t, isTurn) }

func (p *Proc) signal(from *Proc, v any, kind uint8) bool {
	return p.deliver(&Mail{From: from, Value: v, Kind: kind | isSignal}, mailbox.Signal) == nil
}

// An offer is a message whose sender waits for room in to's mailbox.
type offer struct {
	mailbox.Offer[Proc]
	to *Proc
}

// Next and Party make an offer its sender's dependency.
func (o *offer) Next(*waits.Graph) waits.Dependency {
	o.Insist() // the wait has become long
	if done, _ := o.Result(); done {
		return nil
	}
	return o.to
}

func (o *offer) Party() *Proc { return o.to }

// Resume and Postpone make an offer a Receipt.
func (o *offer) Resume() bool { return o.Borrow() }
func (o *offer) Postpone()    { o.Return(true) }

// AwaitRoom delivers m, which has just found no room in p, once there is some. If it gives
// up, a state machine that has postponed the mail meanwhile forgets it.
func (p *Proc) AwaitRoom(ctx context.Context, self *Proc, m *Mail) error {
	if p.is(sendsRemote) {
		return p.RemoteState().awaitRoom(ctx, m)
	}
	w := WaiterOf(ctx, self, p.loop)
	defer w.Close()
	o := &offer{to: p}
	o.Mail, o.Waker, o.Patient = *m, w.Waker(), p.loop.quick // virtual time must not pass for it
	p.wake(m.From, p.box.Offer(&o.Offer, &Mail{Value: o, Kind: isOffer}))
	w.Depend(o, waits.First)
	for {
		done, err := o.Result()
		switch {
		case done && err != nil && p.is(sendsRemote):
			w.Close()
			return p.AwaitRoom(ctx, self, m)
		case done:
			return err
		}
		if ended := w.Park("room in the mailbox"); ended != nil {
			o.Insist()
			if ok, seen := o.Withdraw(); ok {
				p.Withdrawn(seen)
				p.onRefusal(m.From, errs.Full)
				return ended
			}
		}
	}
}

// Accepting reports whether p takes mail.
func (p *Proc) Accepting() bool {
	if p == nil || !p.box.Closed() {
		return p != nil
	}
	return p.is(sendsRemote) && p.RemoteState().accepting()
}

// Serving reports whether p is past its Init and accepts mail.
func (p *Proc) Serving() bool { return p.Accepting() && !p.is(starting|ctxCanceled) }
