package core

import (
	"context"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/timerq"
)

// A Match chooses a message. It only borrows b.
type Match func(from *Proc, b buf.Buf, v any) bool

// open prepares mail that has left the mailbox for its receiver, and reports false if it has
// been withdrawn. The Receipt, if there is one, is the caller's to finish.
func (p *Proc) open(m *Mail) (receipt Receipt, ok bool) {
	unshare(m)
	if m.Kind&isOffer != 0 {
		o := m.Value.(*offer)
		if !o.Borrow() {
			return nil, false
		}
		*m, receipt = o.Mail, o
	}
	if m.Kind&hasReceipt != 0 {
		if receipt = m.Value.(Receipter).Receipt(); !receipt.Resume() {
			p.discard(m)
			return nil, false
		}
	}
	if m.Kind&isTracked != 0 {
		if m.Value, ok = m.Value.(TrackedMsg).Take(); !ok {
			m.Cell.Handle().Release()
			return nil, false
		}
	}
	return receipt, true
}

// discard disposes of mail that has left the mailbox and will not be received.
func (p *Proc) discard(m *Mail) {
	m.Cell.Handle().Release()
	switch {
	case m.Kind&isTracked != 0:
		m.Value.(TrackedMsg).Drop()
	case m.Kind&isTurn != 0:
		m.Value.(Turn).Drop(p)
	}
}

// Recv moves the oldest message that match accepts, or any if match is nil, to m. It waits
// for d at most, under ctx.
func (p *Proc) Recv(ctx context.Context, d time.Duration, match Match, m *Mail) error {
	r := p.here()
	switch {
	case r == nil:
		return errs.WrongGoroutine
	case r.matching:
		return fmt.Errorf("%w: receive inside a match function", errs.Invalid)
	}
	p.loop.simNextMail()
	// Only a context made from p can choose to outlive p's stop.
	ends, bare := uint32(ctxCanceled), p.IsContext(ctx)
	if !bare && From(ctx) == p {
		ends = 0
	}
	deadline, scan := Deadline{When: timerq.Never}, -1
	for {
		flags := p.flags.Load()
		if flags&ends != 0 {
			return p.stopErr()
		}
		if !bare {
			if err := ErrOf(ctx, p); err != nil {
				return err
			}
		}
		// A handler's turns do not nest, so it skips them as a match would.
		selective := match != nil || p.body != nil || flags&(starting|ctxCanceled) != 0
		if selective && r.find(&scan, match, m) || !selective && p.box.Pop(m) {
			if r.received(m) {
				return nil
			}
			continue
		}
		if flags&(draining|ctxCanceled) == draining && !p.waitsInDrain(match != nil, d) {
			p.endDrain()
			continue
		}
		if d <= 0 {
			return errs.Timeout
		}
		if d != timerq.Never && deadline.When == timerq.Never {
			deadline = p.loop.Deadline(d)
		}
		how := mailbox.Parked
		if selective {
			how = mailbox.Selective
		}
		// Looking for mail clears the pending bit that Stop and Kill set. Check the flags
		// again before sleeping, or the stop is missed.
		if p.flags.Load() != flags || !p.box.Sleep(how) {
			continue
		}
		if w := WaiterOf(ctx, p, p.loop); w.ParkUntil(deadline, forMail) != nil && w.Err() == nil {
			d = 0 // one last look
		}
		p.box.Unpark()
	}
}

// RecvOrSleep is the commonest Recv, a Func's with no deadline or match, up to its wait. If it
// returns a Waker, the caller must Sleep on that and call again: each frame above a goroutine
// switch costs a mispredicted return. If it has neither mail nor Waker, the caller uses Recv.
func (p *Proc) RecvOrSleep(m *Mail) (got bool, sleepOn Waker) {
	r := p.latestRunner()
	if r == nil || r.id.Load() != gid.ID() || r.current != p || r.matching || r.worker != nil || p.body != nil {
		return false, nil
	}
	if r.waker.Clear(); p.box.NeedsUnpark() {
		p.box.Unpark()
	}
	switch {
	case p.flags.Load() != 0 || p.loop.hooked() || !p.loop.quick:
	case p.box.Handed():
		p.box.PopHanded(m)
		return m.Kind&^isCopy == 0 || r.received(m), nil
	case p.box.Ready() && p.box.Pop(m):
		return m.Kind&^isCopy == 0 || r.received(m), nil
	case p.flags.Load() == 0 && (p.box.SleepAtOnce(mailbox.Parked) || p.box.Sleep(mailbox.Parked)): // see Recv for the second look
		return false, &r.waker
	}
	return false, nil
}

// received is dispatch for Recv. It reports false if m was a Turn, which has now run, or had
// been withdrawn.
func (r *runner) received(m *Mail) bool {
	p := r.current
	if m.Kind&needsOpen != 0 {
		receipt, ok := p.open(m)
		if !ok {
			return false
		}
		if receipt != nil {
			receipt.Done()
		}
	}
	if p.loop.hooked() {
		r.onReceive(m)
	}
	if m.Kind&isTurn == 0 {
		return true
	}
	if err := m.Value.(Turn).Run(p); err != nil {
		p.Fail(err)
	}
	return false
}

// waitsInDrain reports whether a receive that has found nothing goes on waiting,
// rather than end the drain. A handler's does if it can end by itself, so that
// the handler gets to the rest of its mail.
func (p *Proc) waitsInDrain(selective bool, d time.Duration) bool {
	if p.body == nil || !selective {
		return false
	}
	x := p.lock()
	defer p.unlock()
	return p.box.Skipped() && d != timerq.Never || x.monitors.Front() != nil || x.trap
}

// find moves the next mail that Recv should open to m. It goes on from where it stopped in
// the same scan, unless another receive has used the mailbox's cursor since.
func (r *runner) find(scan *int, match Match, m *Mail) bool {
	p := r.current
	if *scan != r.scans {
		r.scans++
		*scan = r.scans
		p.box.Rewind()
	}
	p.sweep()
	r.matching = true
	defer func() { r.matching = false }()
	for next := p.box.Peek(); next != nil; next = p.box.Peek() {
		if p.wants(next, match) {
			p.box.Take(m)
			return true
		}
		p.box.Skip()
	}
	return false
}

// wants reports whether a selective receive takes m. It takes withdrawn mail, to be rid of it.
func (p *Proc) wants(m *Mail, match Match) bool {
	if m.Kind&isOffer != 0 {
		o := m.Value.(*offer)
		if !o.Borrow() {
			return true
		}
		defer o.Return(false)
		m = &o.Mail
	}
	switch {
	case m.Kind&isTurn != 0:
		return p.body == nil && !p.is(starting|ctxCanceled)
	case match == nil:
		return true
	}
	unshare(m)
	v, live := peek(m)
	return !live || match(m.From, m.Cell.Handle().Lend(), v)
}

// peek returns the Value that the receiver would get, unless m has been withdrawn.
func peek(m *Mail) (v any, live bool) {
	if m.Kind&isTracked != 0 {
		return m.Value.(TrackedMsg).Peek()
	}
	return m.Value, !withdrawnBySender(m)
}

// withdrawnBySender is the part of peek that takes no lock.
func withdrawnBySender(m *Mail) bool {
	if m.Kind&(isOffer|isTurn|hasReceipt) == 0 {
		return false
	}
	w, ok := m.Value.(interface{ Withdrawn() bool })
	return ok && w.Withdrawn()
}

// Withdraw notes that some of p's queued mail has been withdrawn: a TrackedMsg, or a Turn with a
// Withdrawn method. It is skipped when it is reached, and swept out at a constant cost for
// each if p never gets that far. The caller holds no lock.
func (p *Proc) Withdraw() {
	for _, m := range p.box.Withdraw(withdrawnBySender) {
		p.discard(&m)
	}
	if r := p.here(); r != nil && !r.matching {
		p.sweep()
	}
}

func (p *Proc) sweep() {
	unwanted := func(m *Mail) bool {
		_, live := peek(m)
		return !live
	}
	for _, m := range p.box.Sweep(unwanted) {
		p.discard(&m)
	}
}

// CloseIfEmpty closes p's mailbox if it has no mail, so that p can exit and lose
// none. Only p calls it.
func (p *Proc) CloseIfEmpty() bool {
	p.box.Lock()
	defer p.box.Unlock()
	empty := p.box.EmptyLocked()
	if empty {
		p.box.CloseLocked()
	}
	return empty
}

// Backlog returns roughly how many messages p has yet to finish.
func (p *Proc) Backlog() int {
	if p.is(sendsRemote) {
		return p.Remote().Backlog()
	}
	return p.box.Backlog()
}

// Asleep reports whether p, which may be nil, has looked at all its mail and waits for more.
func (p *Proc) Asleep() bool { return p != nil && p.box.Asleep() }

// Limits returns the bounds of p's mailbox.
func (p *Proc) Limits() (count, bytes int) { return p.box.Limits() }
