package core

import (
	"context"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/timerq"
)

// A Msg is received mail.
type Msg struct {
	From  *Proc
	Buf   buf.Buf
	Value any
}

// unseal clears a removed cell's envelope, and frees the cell if it has no Buf.
func unseal(c *buf.Cell) (from *Proc, b buf.Buf, v any) {
	from, _ = c.From.(*Proc)
	v = c.Value
	c.From, c.Value = nil, nil
	if c.Kind&hasBuf != 0 {
		return from, c.Handle(), v
	}
	c.Free()
	return from, buf.Buf{}, v
}

// open receives a removed cell. There is no message if it was a Turn, which has
// now run, or if it had been withdrawn.
func (p *Proc) open(c *buf.Cell) (m Msg, ok bool, err error) {
	kind := c.Kind
	m.From, m.Buf, m.Value = unseal(c)
	if kind&isParcel != 0 {
		if m.Value, ok = m.Value.(Parcel).Take(); !ok {
			m.Buf.Release()
			return Msg{}, false, nil
		}
	}
	if kind&isTurn != 0 {
		return Msg{}, false, m.Value.(Turn).Run(p)
	}
	return m, true, nil
}

// received tells an observer or a simulation which message p, run by r, has taken.
func (p *Proc) received(r *runner, c *buf.Cell) {
	if o := p.loop.Observer(); o != nil {
		r.took(o, p, c)
	}
	if d := p.loop.driver; d != nil {
		from, _ := c.From.(*Proc)
		d.Received(from, c.Len(), c.Value)
	}
}

// peek shows a queued cell, unless it has been withdrawn.
func peek(c *buf.Cell) (m Msg, ok bool) {
	m.From, _ = c.From.(*Proc)
	m.Value, ok = c.Value, true
	if c.Kind&hasBuf != 0 {
		m.Buf = c.Handle()
	}
	if c.Kind&isParcel != 0 {
		m.Value, ok = c.Value.(Parcel).Peek()
	}
	return m, ok
}

// discard disposes of a removed cell that will not be received.
func (p *Proc) discard(c *buf.Cell) {
	kind := c.Kind
	_, b, v := unseal(c)
	b.Release()
	switch {
	case kind&isParcel != 0:
		v.(Parcel).Drop()
	case kind&isTurn != 0:
		v.(Turn).Drop(p)
	}
}

// Next is the quick form of Recv, for plain mail and no timeout. If ok is false
// the case is not that simple, and the caller goes on to Recv.
func (p *Proc) Next() (from *Proc, b buf.Buf, v any, ok bool) {
	r := p.here()
	for r != nil && p.loop.driver == nil && !r.matching && p.flags.Load() == 0 {
		c := p.box.First()
		if c == nil && p.box.Ready() {
			c = p.box.After(nil)
		}
		if c != nil {
			if c.Kind&(isParcel|isTurn) != 0 {
				break
			}
			if p.box.Handed() == nil {
				p.box.Remove(nil, c)
			}
			if o := p.loop.Observer(); o != nil {
				r.took(o, p, c)
			}
			from, b, v = unseal(c)
			return from, b, v, true
		}
		if p.flags.Load() == 0 && p.box.Sleep(mailbox.Parked) {
			if r.worker != nil {
				r.worker.Handover()
			}
			if r.waker.CanSleep() {
				r.waker.Sleep()
				r.waker.Woken()
			} else {
				r.waker.Wait()
			}
			p.box.Unpark()
		}
	}
	return nil, buf.Buf{}, nil, false
}

// Recv returns the oldest message that match accepts, or any if match is nil. It
// waits for d at most, under ctx or else under p.
func (p *Proc) Recv(ctx context.Context, d time.Duration, match func(Msg) bool) (Msg, error) {
	r := p.here()
	if r == nil {
		return Msg{}, errs.WrongGoroutine
	}
	if r.matching {
		return Msg{}, fmt.Errorf("%w: receive inside a match function", errs.Invalid)
	}
	if d := p.loop.driver; d != nil {
		d.Yield()
	}
	// Only a context made from p can choose to outlive p's stop.
	ends, own := uint32(stopped), ctx == nil
	if !own && From(ctx) == p {
		ends = 0
	}
	var prev *buf.Cell // the last message skipped
	deadline, timed := Deadline{When: timerq.Never}, d == timerq.Never
	for {
		flags := p.flags.Load()
		if flags&ends != 0 {
			return Msg{}, p.stopErr()
		}
		if !own {
			if err := ErrOf(ctx, p); err != nil {
				return Msg{}, err
			}
		}
		var c *buf.Cell
		if c, prev = p.find(r, prev, match); c != nil {
			if c.Kind&isTurn != 0 {
				prev = nil // it may receive too
			}
			p.received(r, c)
			m, ok, err := p.open(c)
			if ok {
				return m, nil
			}
			if err != nil {
				p.Fail(err)
			}
			continue
		}
		if flags&(draining|stopped) == draining && !p.waitsInDrain(match != nil, prev != nil, d) {
			p.endDrain()
			continue
		}
		if d <= 0 {
			return Msg{}, errs.Timeout
		}
		if !timed {
			deadline, timed = p.loop.Deadline(d), true
		}
		if p.flags.Load() != flags || !p.box.SleepSelective() {
			continue
		}
		w := Waiter{ctx: ctx, self: p, own: r, loop: p.loop, k: &r.parker}
		if own {
			w.ctx = p.Context()
		}
		if deadline.When == timerq.Never {
			w.park(forMail)
		} else if w.ParkUntil(deadline, forMail) != nil {
			d = 0 // one last look
		}
		p.box.Unpark()
	}
}

// waitsInDrain reports whether a receive that has found nothing goes on waiting,
// rather than end the drain. A handler's does if it can end by itself, so that
// the handler gets to the rest of its mail.
func (p *Proc) waitsInDrain(selective, skipped bool, d time.Duration) bool {
	if p.body == nil || !selective {
		return false
	}
	x := p.lock()
	defer p.unlock()
	return skipped && d != timerq.Never || x.monitors.Front() != nil || x.trap
}

// find removes the first cell after prev that Recv should open. If there is none
// it returns the last one skipped, from which to go on.
func (p *Proc) find(r *runner, prev *buf.Cell, match func(Msg) bool) (c, last *buf.Cell) {
	if match != nil {
		r.matching = true
		defer func() { r.matching = false }()
	}
	for ; ; prev = c {
		if c = p.box.After(prev); c == nil {
			return nil, prev
		}
		var wanted bool
		switch {
		case c.Kind&isTurn != 0:
			wanted = p.body == nil && !p.is(stopped) && !r.settingUp // a handler's turns do not nest
		case match == nil:
			wanted = true
		default:
			m, ok := peek(c)
			m.Buf = m.Buf.Lend()
			wanted = !ok || match(m)
		}
		if wanted {
			p.box.Remove(prev, c)
			return c, prev
		}
	}
}

// Withdraw notes that a queued Parcel has been withdrawn. Such mail is skipped
// when it is reached; a process that never gets that far sweeps it out here, at
// a constant cost for each.
func (p *Proc) Withdraw() {
	r := p.here()
	if r == nil || r.matching {
		return
	}
	x := p.lock()
	p.unlock() // the two counts are the receiver's
	if x.withdrawn++; x.withdrawn < max(x.sweepAt, 32) {
		return
	}
	x.withdrawn, x.sweepAt = 0, 0
	var prev *buf.Cell
	for c := p.box.After(nil); c != nil; c = p.box.After(prev) {
		if _, ok := peek(c); ok {
			prev = c
			x.sweepAt++
			continue
		}
		p.box.Remove(prev, c)
		p.discard(c)
	}
}

// Hold counts a message of size bytes that p keeps for later against its mailbox.
func (p *Proc) Hold(size int) { p.box.Hold(mailbox.Load(size)) }

// Unhold undoes Hold.
func (p *Proc) Unhold(size int) { p.box.Unhold(mailbox.Load(size)) }

// CloseIfEmpty closes p's mailbox if it has no mail, so that p can exit and lose
// none. Only p calls it.
func (p *Proc) CloseIfEmpty() bool { return p.box.CloseIfEmpty() }

// Backlog returns roughly how many messages p has yet to finish.
func (p *Proc) Backlog() int {
	if r := p.Remote(); r != nil {
		return r.Backlog()
	}
	return p.box.Backlog()
}

// Limits returns the bounds of p's mailbox.
func (p *Proc) Limits() (count, bytes int) { return p.box.Limits() }
