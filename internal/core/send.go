package core

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/sched"
)

// MaxResolves bounds how many exited processes one send or call tries in turn.
const MaxResolves = 1000

// A Parcel is mail that needs to know its own fate. Its methods run as part of
// the receiver, with no lock held. If ok is false the mail has been withdrawn.
type Parcel interface {
	Peek() (v any, ok bool) // what the receiver would get
	Take() (v any, ok bool) // it is being received
	Drop()                  // it will not be
}

// A Turn is mail that is run rather than received. An error ends the process.
type Turn interface {
	Run(p *Proc) error
	Drop(p *Proc)
}

// The bits of a cell's Kind.
const (
	hasBuf = 1 << iota
	isParcel
	isTurn
	isSignal // it is the runtime's, so its loss is not counted
	isCopy   // its bytes were copied by Send
)

// A letter is mail that has left its sender's hands but is not yet delivered.
type letter struct {
	cell *buf.Cell
	b    buf.Buf // the sender's handle, restored if delivery fails
}

// seal consumes b, panicking before anything has changed if that is stale.
func seal(from *Proc, b buf.Buf, v any, kind uint8) letter {
	c := b.Take()
	if c == nil {
		c = buf.Bare()
	} else {
		kind |= hasBuf
	}
	c.From, c.Value, c.Kind = from, v, kind
	return letter{c, b}
}

func (l letter) load() uint64 { return mailbox.Load(l.cell.Len()) }

// giveBack leaves the sender with exactly what it had.
func (l letter) giveBack() {
	l.cell.From, l.cell.Value = nil, nil
	if l.cell.Kind&hasBuf == 0 {
		l.cell.Free()
	}
	l.b.Restore()
}

// The sending methods are the receiver's, which may be nil, as may from.

// Send delivers a copy of data.
func (p *Proc) Send(from *Proc, data []byte) error {
	if p == nil {
		return errs.NoProc
	}
	if p.loop.driver != nil || len(data) > 16<<10 {
		p.enter("send")
		// Refusing should not cost a large copy.
		if err := p.box.Check(mailbox.Load(len(data))); err != nil && p.Remote() == nil {
			return p.refused(err)
		}
	}
	c := buf.Fill(data)
	c.From, c.Kind = from, hasBuf|isCopy
	if !p.box.Hand(c) {
		sleep, err := p.box.Queue(c, mailbox.Load(c.Len()))
		if err != nil {
			return p.sendRefused(c, err)
		}
		if sleep != mailbox.Awake {
			p.wake(from, sleep)
		}
		return nil
	}
	// This is wake, by hand for the commonest send.
	if l := p.loop; from != nil && from.loop == l && l.Observer() == nil {
		if r := from.runner.Load(); r != nil && r.worker != nil && r.id.Load() == gid.ID() {
			r.worker.Ready(&p.task, !p.ran)
			return nil
		}
	}
	p.wake(from, mailbox.Idle)
	return nil
}

// sendRefused is the rest of Send, for a cell that the mailbox has refused with err.
func (p *Proc) sendRefused(c *buf.Cell, err error) error {
	if err = p.divert(nil, letter{cell: c}, err); err != nil { //nolint:staticcheck // nil is for not waiting
		c.From = nil
		c.Free()
		return p.refused(err)
	}
	return nil
}

// SendMsg moves b and delivers it with v.
func (p *Proc) SendMsg(from *Proc, b buf.Buf, v any) error {
	if p != nil {
		p.enter("send")
	}
	l := seal(from, b, v, 0)
	return p.put(from, l, l.load())
}

// SendTurn queues t, which counts as a message of size bytes.
func (p *Proc) SendTurn(from *Proc, t Turn, size int) error {
	p.enter("request")
	return p.put(from, seal(from, buf.Buf{}, t, isTurn), mailbox.Load(size))
}

// Post moves b and delivers it with pc, without needing room.
func (p *Proc) Post(from *Proc, b buf.Buf, pc Parcel) error {
	return p.put(from, seal(from, b, pc, isParcel), 0)
}

// PostFrom is Post for a task that is running on w, a worker of p's loop.
func (p *Proc) PostFrom(w *sched.Worker, b buf.Buf, pc Parcel) error {
	l := seal(nil, b, pc, isParcel)
	sleep, err := p.box.Put(l.cell, 0)
	switch {
	case err != nil:
		l.giveBack()
	case sleep == mailbox.Idle:
		w.Ready(&p.task, false)
	default:
		p.wake(nil, sleep)
	}
	return err
}

// Signal delivers v without needing room, even during a drain. It reports false
// if p has exited.
func (p *Proc) Signal(from *Proc, v any) bool { return p.signal(from, v, 0) }

// SignalParcel is Signal for a Parcel.
func (p *Proc) SignalParcel(pc Parcel) bool { return p.signal(nil, pc, isParcel) }

// SignalTurn is Signal for a Turn.
func (p *Proc) SignalTurn(from *Proc, t Turn) bool { return p.signal(from, t, isTurn) }

func (p *Proc) signal(from *Proc, v any, kind uint8) bool {
	p.box.Lock()
	return p.signalAndUnlock(from, v, kind)
}

func (p *Proc) signalAndUnlock(from *Proc, v any, kind uint8) bool {
	l := seal(from, buf.Buf{}, v, kind|isSignal)
	sleep, err := p.box.SignalLocked(l.cell)
	p.box.Unlock()
	if err != nil {
		l.giveBack()
		return false
	}
	p.wake(from, sleep)
	return true
}

func (p *Proc) put(from *Proc, l letter, load uint64) error {
	if p == nil {
		l.giveBack()
		return errs.NoProc
	}
	sleep, err := p.box.Put(l.cell, load)
	if err != nil {
		if err = p.divert(nil, l, err); err != nil { //nolint:staticcheck // nil is for not waiting
			waits := l.cell.Kind&isTurn != 0 && errors.Is(err, errs.Full) // a request goes on to SendTurnWait
			if l.giveBack(); !waits {
				return p.refused(err)
			}
		}
		return err
	}
	if sleep != mailbox.Awake {
		p.wake(from, sleep)
	}
	return nil
}

// SendWait is SendMsg that waits for room. The sender is From(ctx).
func (p *Proc) SendWait(ctx context.Context, from *Proc, b buf.Buf, v any) error {
	p.enter("send")
	l := seal(from, b, v, 0)
	return p.putWait(ctx, from, l, l.load())
}

// SendTurnWait is SendTurn that waits for room. The sender is From(ctx).
func (p *Proc) SendTurnWait(ctx context.Context, from *Proc, t Turn, size int) error {
	p.enter("request")
	return p.putWait(ctx, from, seal(from, buf.Buf{}, t, isTurn), mailbox.Load(size))
}

func (p *Proc) putWait(ctx context.Context, from *Proc, l letter, load uint64) error {
	sleep, err := p.box.Put(l.cell, load)
	if err == nil {
		p.wake(from, sleep)
		return nil
	}
	if errors.Is(err, errs.Full) {
		err = p.awaitRoom(ctx, from, l.cell, load)
	}
	if err != nil {
		if err = p.divert(ctx, l, err); err != nil {
			l.giveBack()
			return p.refused(err)
		}
	}
	return err
}

func (p *Proc) awaitRoom(ctx context.Context, from *Proc, c *buf.Cell, load uint64) error {
	w := WaiterOf(ctx, from, p.loop)
	defer w.Close()
	if w.own != nil && from == p {
		return errs.Full // only the sender could make room
	}
	w.on = p
	s := &w.k.sender
	p.wake(w.self, p.box.Enqueue(s, c, load, w.Waker()))
	for {
		if done, err := s.Result(); done {
			return err
		}
		if ended := w.Park("room in the mailbox"); ended != nil {
			p.wake(w.self, p.box.Withdraw(s))
			if done, err := s.Result(); done {
				return err
			}
			return ended
		}
	}
}

// wake ends the sleep that the caller was told of.
func (p *Proc) wake(from *Proc, sleep mailbox.Sleep) {
	switch sleep {
	case mailbox.Idle:
		observed := p.loop.Observer() != nil
		if w := from.workerOn(p.loop); w != nil {
			if observed {
				r := w.Local.(*runner)
				if r.tally.wakes--; r.tally.wakes < 0 {
					p.timeWake(r)
				}
			}
			w.Ready(&p.task, !p.ran)
		} else {
			if observed {
				p.timeWake(nil)
			}
			p.loop.sched.Submit(&p.task)
		}
	case mailbox.Parked:
		p.Poke()
	case mailbox.Awake:
	default:
		p.wake(from, sleep&^mailbox.High)
		p.highWater()
	}
}

// Poke ends the Park, if any, of the goroutine that runs p.
func (p *Proc) Poke() {
	if r := p.runner.Load(); r != nil {
		r.waker.Wake()
	}
}

// Accepting reports whether p, which may be nil, takes mail.
func (p *Proc) Accepting() bool {
	if p == nil || !p.box.Closed() {
		return p != nil
	}
	r := p.Remote()
	return r != nil && !p.is(stopped) && r.Accepting()
}
