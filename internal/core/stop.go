package core

import (
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
)

// Stop asks p, which may be nil, to exit with reason.
func (p *Proc) Stop(reason error) {
	if p == nil {
		return
	}
	p.simEnter("stop")
	if p.IsProxy() {
		p.Remote().Stop(reason)
	} else if !p.is(ctxCanceled) {
		class := exits.ClassOf(reason)
		p.stopAndUnlock(p.lock(), reason, class, nil)
	}
}

// stopAndUnlock is Stop for a reason that may come from a linked peer.
func (p *Proc) stopAndUnlock(x *extras, reason error, class exits.Class, peer *Proc) {
	orderly := class == exits.Shutdown
	if p.is(ctxCanceled) || orderly && x.cause != nil {
		p.unlock()
		return
	}
	x.cause, x.reported = reason, peer != nil
	if orderly && p.drain {
		p.box.CloseLocked()
		p.flags.Or(draining) // after the close: it promises that no more mail can come
	} else {
		p.cancel(x)
	}
	p.unlock()
	p.alert(x, peer)
}

// Kill stops p, which may be nil, with ErrKilled and ends all its waits.
func (p *Proc) Kill() {
	if p == nil {
		return
	}
	p.simEnter("kill")
	switch {
	case p.is(killed | noNewLinks):
		return
	case p.IsProxy():
		p.Remote().Kill()
		return
	}
	x := p.lock()
	p.flags.Or(killed)
	if !p.is(ctxCanceled) {
		x.cause = errs.Killed
		p.cancel(x)
	}
	x.kill.Load().end(errs.Killed)
	p.unlock()
	p.alert(x, nil)
}

// Fail makes p exit as if its code had returned err, from a place that cannot
// return it. Only p's receiver calls it.
func (p *Proc) Fail(err error) {
	reason := exits.Reason(err)
	x := p.lock()
	if x.failure == nil {
		x.failure = err
	}
	if !p.is(ctxCanceled) {
		if x.cause == nil {
			x.cause = reason
		}
		p.cancel(x)
	}
	p.unlock()
	x.checkWatches()
}

// endDrain carries out the stop that a drain put off.
func (p *Proc) endDrain() {
	x := p.lock()
	p.cancel(x)
	p.unlock()
	x.checkWatches()
}

// alert makes p look at its flags, wherever it waits.
func (p *Proc) alert(x *extras, from *Proc) {
	if p.is(ctxCanceled) {
		x.checkWatches()
	}
	sleep := p.box.Interrupt()
	p.Unpark()
	p.wake(from, sleep)
}
