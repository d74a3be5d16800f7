package core

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"

	"github.com/goxtc/goxtc/internal/errs"
)

// A Resource is something that a process holds until it exits. Release runs after
// the process's cleanup and before anyone is told of the exit. It must not block.
type Resource interface{ Release(p *Proc) }

// Attach gives r to p, and reports false if it is too late for that.
func (p *Proc) Attach(r Resource) bool {
	if p == nil || p.is(dead) {
		return false
	}
	x := p.lock()
	ok := !p.is(dead) && !x.released
	if ok {
		x.resources.add(r)
	}
	p.unlock()
	if ok && p.IsProxy() && p.Remote().Watch() != nil {
		p.Detach(r)
		return false
	}
	return ok
}

// Detach takes r back.
func (p *Proc) Detach(r Resource) {
	p.lock().resources.remove(r)
	p.unlock()
}

// AtExit adds f to p's cleanup. If that is over, f runs now.
func (p *Proc) AtExit(f func(reason error)) {
	x := p.lock()
	late, reason := x.released || p.is(dead), x.reason
	if !late {
		x.cleanups = append(x.cleanups, f)
	}
	p.unlock()
	if late {
		f(reason)
	}
}

// Fate returns why p, which may be nil, has exited or is draining.
func (p *Proc) Fate() error {
	if p == nil || p.extras.Load() == nil {
		return nil
	}
	x := p.lock()
	defer p.unlock()
	if p.is(exiting) {
		return x.reason
	}
	return x.cause
}

// Exited returns the error which says that p has exited.
func (p *Proc) Exited() error { return p.loop.vocab.Exited(p, p.Fate()) }

// exit ends p, whose code returned err. It runs once, as p's receiver.
func (p *Proc) exit(err error) {
	if (err == nil || err == errs.Done) && p.slipAway() { //nolint:errorlint // any other goes the long way
		return
	}
	p.enter("")
	reason := p.settle(err)
	if d := p.loop.driver; d != nil {
		d.Exited(p, reason)
	}
	if o := p.loop.Observer(); o != nil {
		o.exited(p, reason)
	}
	p.box.Seal()
	p.dropMail()
	defer p.depart(reason) // also after a runtime.Goexit in the cleanup
	p.cleanUp(reason)
}

// slipAway is the whole of a normal exit, for a process with no mail and no ties.
func (p *Proc) slipAway() bool {
	if p.extras.Load() != nil || p.loop.driver != nil {
		return false
	}
	p.box.Lock()
	alone := p.extras.Load() == nil && p.box.SealIfEmptyLocked()
	if alone {
		p.flags.Or(exiting | stopped | dead)
	}
	p.box.Unlock()
	if !alone {
		return false
	}
	if o := p.loop.Observer(); o != nil {
		o.exited(p, nil)
	}
	p.vanish(p.loop.dismiss(p))
	return true
}

// settle decides the exit reason and ends p's context.
func (p *Proc) settle(err error) (reason error) {
	done := err != nil && errors.Is(err, errs.Done)
	canceled := err != nil && !done && errors.Is(err, context.Canceled)
	echoed := err != nil && !done && errors.Is(err, p.Fate()) // it returned why it was stopped
	x := p.lock()
	defer p.unlock()
	if x.failure != nil && (err == nil || canceled || done) {
		err, canceled, done = x.failure, false, x.failure == errs.Done //nolint:errorlint // Fail made it exact
	}
	switch abandoned := x.startup != nil && x.startup.abandoned; {
	case x.stack != nil:
		reason, x.reported = err, false
	case abandoned || p.is(killed): // a starter that gave up may not have got to its Kill yet
		reason, x.reported = errs.Killed, abandoned
	case err == nil || done || canceled && x.cause != nil:
		reason = x.cause
	default:
		reason, x.reported = err, x.reported && (x.cause == nil || echoed)
	}
	if s := x.startup; s != nil {
		if s.result = reason; reason == nil {
			s.result = errs.Done
		}
	}
	x.reason = reason
	p.flags.Or(exiting)
	if !p.is(stopped) {
		p.cancel(x)
	}
	return reason
}

func (p *Proc) dropMail() {
	for c := p.box.Pop(); c != nil; c = p.box.Pop() {
		if _, live := peek(c); c.Kind&isSignal == 0 && live {
			p.loop.dropped.Add(1)
		}
		p.discard(c)
	}
}

// CountDropped counts mail that p had taken and put aside, and now never handles.
func (p *Proc) CountDropped(n int) { p.loop.CountDropped(n) }

// CountDropped counts mail that was accepted and reaches no process.
func (l *Loop) CountDropped(n int) { l.dropped.Add(uint64(n)) }

func (p *Proc) cleanUp(reason error) {
	for {
		x := p.lock()
		n := len(x.cleanups) - 1
		if n < 0 {
			x.cleanups, x.released = nil, true
			p.unlock()
			return
		}
		f := x.cleanups[n]
		x.cleanups = x.cleanups[:n]
		p.unlock()
		p.guard(f, reason)
	}
}

// guard runs one cleanup function. The others run whatever it does.
func (p *Proc) guard(f func(error), reason error) {
	returned := false
	defer func() {
		if returned {
			return
		}
		v := recover()
		goexit := v == nil
		if goexit {
			v = errGoexit
		}
		p.logError("process cleanup panicked", "panic", v, "stack", string(debug.Stack()))
		if goexit {
			p.cleanUp(reason)
		}
	}()
	f(reason)
	returned = true
}

// depart frees what p holds and then tells the others.
func (p *Proc) depart(reason error) {
	p.report(reason)
	p.enter("") // the cleanup may have blocked
	x := p.lock()
	names, resources := x.names, x.resources.take()
	for t := x.timers.Pop(); t != nil; t = x.timers.Pop() {
		t.cancel()
	}
	p.unlock()
	p.loop.names.free(p, names)
	for _, r := range resources {
		r.Release(p)
	}
	awaited := p.loop.dismiss(p)

	p.lock()
	p.flags.Or(dead)
	s := x.startup
	x.stack, x.startup = nil, nil
	p.unlock()
	p.dropMonitors()
	p.tellLinks(reason, s)
	p.tellMonitors(reason, s)
	p.vanish(awaited)
	if s != nil {
		s.waker.Wake()
	}
}

func (p *Proc) vanish(awaited bool) {
	p.runner.Store(nil)
	p.box.Lock()
	p.body = nil // a PID that is kept must not keep the process's state
	p.flags.Or(gone)
	if x := p.extras.Load(); x != nil {
		wakeAll(&x.waiters)
	}
	p.box.Unlock()
	if awaited {
		p.loop.countDown()
	}
}

// report logs an abnormal exit where it arose.
func (p *Proc) report(reason error) {
	if reason == nil {
		return
	}
	x := p.lock()
	stack, quiet := x.stack, x.reported
	p.unlock()
	switch {
	case stack != nil:
		p.logError("process panicked", "reason", reason, "stack", string(stack))
	case !quiet && !errors.Is(reason, errs.Shutdown):
		p.logError("process failed", "reason", reason)
	default:
		return
	}
	if o := p.loop.Observer(); o != nil {
		o.crashed(p, reason, stack)
	}
}

// logError must not let a faulty log handler cut an exit short.
func (p *Proc) logError(msg string, args ...any) {
	defer func() { _ = recover() }()
	p.Log().Error(msg, args...)
}

// Log returns the loop's logger with p's PID and name.
func (p *Proc) Log() *slog.Logger {
	log := p.loop.Logger().With("pid", p.PID().String())
	if name := p.Name(); name != "" {
		log = log.With("name", name)
	}
	if r := p.role(); r != nil {
		log = log.With("child", r.ID, "restarts", r.Restarts, "supervisor", r.Supervisor.Label())
	}
	return log
}
