package core

import (
	"errors"

	"github.com/goxtc/goxtc/internal/errs"
)

// Stop asks p, which may be nil, to exit with reason.
func (p *Proc) Stop(reason error) {
	if p == nil {
		return
	}
	if p.enter("stop"); p.IsProxy() {
		p.Remote().Stop(reason)
	} else if !p.is(stopped) {
		orderly := errors.Is(reason, errs.Shutdown)
		p.stopAndUnlock(p.lock(), reason, orderly, nil)
	}
}

// stopAndUnlock is Stop for a reason that may come from a linked peer.
func (p *Proc) stopAndUnlock(x *extras, reason error, orderly bool, peer *Proc) {
	if p.is(stopped) || orderly && x.cause != nil {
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
	p.alert(peer)
}

// Kill stops p, which may be nil, with ErrKilled and ends all its waits.
func (p *Proc) Kill() {
	if p == nil {
		return
	}
	if p.enter("kill"); p.is(killed | dead) {
		return
	}
	if p.IsProxy() {
		p.Remote().Kill()
		return
	}
	x := p.lock()
	p.flags.Or(killed)
	if !p.is(stopped) {
		x.cause = errs.Killed
		p.cancel(x)
	}
	x.kill.fire(errs.Killed)
	p.unlock()
	p.alert(nil)
}

// Fail makes p exit as if its code had returned err, from a place that cannot
// return it. Only p's own goroutine calls it.
func (p *Proc) Fail(err error) {
	if errors.Is(err, errs.Done) {
		err = errs.Done
	}
	x := p.lock()
	defer p.unlock()
	if x.failure == nil {
		x.failure = err
	}
	if !p.is(stopped) {
		if x.cause == nil && err != errs.Done { //nolint:errorlint // made exact above
			x.cause = err
		}
		p.cancel(x)
	}
}

// endDrain carries out the stop that a drain put off.
func (p *Proc) endDrain() {
	p.cancel(p.lock())
	p.unlock()
}

// cancel ends p's context. The lock is held.
func (p *Proc) cancel(x *extras) {
	p.flags.Or(stopped)
	x.stop.fire(x.stopCause())
}

// alert makes p look at its flags, wherever it waits.
func (p *Proc) alert(from *Proc) {
	sleep := p.box.Rouse()
	p.Poke()
	p.wake(from, sleep)
}
