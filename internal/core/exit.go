package core

import (
	"context"
	"errors"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/loss"
)

// A Resource is something that a process holds until it exits. Release runs after
// the process's cleanup and before anyone is told of the exit. It must not block.
type Resource interface{ Release(p *Proc) }

// Attach gives r to p, and reports false if it is too late for that.
func (p *Proc) Attach(r Resource) bool {
	if p == nil || p.is(noNewLinks) {
		return false
	}
	x := p.lock()
	ok := !p.is(noNewLinks) && !x.cleanedUp
	if ok {
		x.resources.add(r)
	}
	p.unlock()
	if ok && p.watchRemote() != nil {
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
	late, reason := x.cleanedUp || p.is(noNewLinks), x.reason
	if !late {
		x.cleanups = append(x.cleanups, f)
	}
	p.unlock()
	if late {
		f(reason)
	}
}

// ExitReason returns why p, which may be nil, has exited or is draining.
func (p *Proc) ExitReason() error {
	if p == nil || p.extras.Load() == nil {
		return nil
	}
	x := p.lock()
	defer p.unlock()
	if p.is(bodyReturned) {
		return x.reason
	}
	return x.cause
}

// Exited returns the error which says that p, which may be nil, has exited.
func (p *Proc) Exited() error { return Public.Exited(p, p.ExitReason()) }

// Gone reports whether Wait would return at once.
func (p *Proc) Gone() bool { return p == nil || p.is(exitNotified) }

// exit ends p, whose code returned err. It runs once, as p's receiver.
func (p *Proc) exit(err error) {
	if (err == nil || err == errs.Done) && p.exitFast() { //nolint:errorlint // any other goes the long way
		return
	}
	p.simEnter("")
	e := beginExit(p, err)
	p.onExit(e.reason, e.class)
	defer e.notify() // also after a runtime.Goexit in the cleanup
	e.dropMail()
	e.cleanUp()
}

// An exit is the steps that follow the end of a process's code.
type exit struct {
	proc   *Proc
	reason error
	class  exits.Class
}

// exitFast is the whole of a normal exit, for a process with no mail and no extras.
func (p *Proc) exitFast() bool {
	if p.extras.Load() != nil || p.server != nil || p.is(starting) || p.loop.simulator != nil {
		return false
	}
	p.box.Lock()
	alone := p.extras.Load() == nil && p.box.EmptyLocked()
	if alone {
		p.box.SealLocked()
		p.flags.Or(bodyReturned | ctxCanceled | noNewLinks)
	}
	p.box.Unlock()
	if alone {
		p.onExit(nil, exits.Normal)
		p.markGone(p.loop.remove(p))
	}
	return alone
}

// beginExit is the one place that classes an exit. It also ends p's context.
func beginExit(p *Proc, err error) exit {
	x := p.lock()
	cause, failure, panicked := x.cause, x.failure, x.stack != nil
	p.unlock()

	// An error's methods are user code, so they run without the lock.
	reason := exits.Reason(err)
	if failure != nil && (reason == nil || errors.Is(reason, context.Canceled)) {
		reason = exits.Reason(failure)
	}
	ownReason := reason != nil && !exits.Echoes(reason, cause)
	repeatsCause := cause == nil || errors.Is(reason, cause)

	p.lock()
	if p.is(starting) && x.failedStart == nil {
		x.failedStart = p.runner.Load().startup
	}
	s := x.failedStart
	switch abandoned := s != nil && s.abandoned; {
	case panicked:
		x.reported = false
	case abandoned || p.is(killed): // a starter that gave up may not have got to its Kill yet
		reason, x.reported = errs.Killed, abandoned
	case ownReason:
		x.reported = x.reported && repeatsCause
	default:
		reason = x.cause
	}
	if s != nil {
		if s.result = reason; reason == nil {
			s.result = errs.Done
		}
	}
	x.reason = reason
	p.flags.Or(bodyReturned)
	if !p.is(ctxCanceled) {
		p.cancel(x)
	}
	p.box.SealLocked()
	p.unlock()
	x.checkWatches()
	if panicked {
		return exit{p, reason, exits.Panic}
	}
	return exit{p, reason, exits.ClassOf(reason)}
}

// dropMail empties the sealed mailbox. A Turn sees to itself: it may follow its address.
func (e exit) dropMail() {
	p := e.proc
	if s, ok := p.server.(Postponer); ok {
		if t, receipt := s.TakeUnseen(); t != nil { // it is older than all in the mailbox
			if o, ok := receipt.(*offer); ok {
				o.Done()
			}
			t.Drop(p)
		}
	}
	for m := (Mail{}); p.box.Pop(&m); {
		if o, ok := m.Value.(*offer); ok {
			if !o.Borrow() {
				continue
			}
			m = o.Mail
			o.Done()
		}
		if _, live := peek(&m); live && m.Kind&(isSignal|isTurn) == 0 {
			p.Lost().Add(loss.Message, loss.SourceOf(m.Value), nil)
		}
		p.discard(&m)
	}
}

// Lost returns the report of the mail that p exits with. Only its receiver calls it, during
// the exit.
func (p *Proc) Lost() *loss.Report {
	x := p.extras.Load()
	if x.lost == nil {
		log := p.Log() // now, while it has its name
		x.lost = p.loop.Lost().Open(func() *slog.Logger { return log })
	}
	return x.lost
}

// Exiting reports whether the calling goroutine is carrying out p's exit.
func (p *Proc) Exiting() bool { return p.is(bodyReturned) && !p.is(noNewLinks) && p.Running() }

func (e exit) cleanUp() {
	p := e.proc
	for {
		x := p.lock()
		n := len(x.cleanups) - 1
		if n < 0 {
			x.cleanups, x.cleanedUp = nil, true
			p.unlock()
			return
		}
		f := x.cleanups[n]
		x.cleanups = x.cleanups[:n]
		p.unlock()
		e.runCleanup(f)
	}
}

// runCleanup runs one cleanup function. The others run whatever it does.
func (e exit) runCleanup(f func(error)) {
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
		e.proc.logError("process cleanup panicked", "panic", v, "stack", string(debug.Stack()))
		if goexit {
			e.cleanUp()
		}
	}()
	f(e.reason)
	returned = true
}

// notify frees what the process holds and then tells the others.
func (e exit) notify() {
	p, reason := e.proc, e.reason
	e.report()
	p.simEnter("") // the cleanup may have blocked

	x := p.lock()
	resources, lost := x.resources.take(), x.lost
	for t := x.timers.Pop(); t != nil; t = x.timers.Pop() {
		t.cancel()
	}
	p.unlock()
	if x.lost = nil; lost != nil {
		lost.Close()
	}
	p.loop.names.free(p)
	if r, ok := p.server.(Resource); ok {
		r.Release(p)
	}
	for _, r := range resources {
		r.Release(p)
	}
	awaited := p.loop.remove(p)

	p.lock()
	p.flags.Or(noNewLinks)
	s := x.failedStart
	x.stack, x.failedStart = nil, nil
	p.unlock()
	p.dropMonitors()
	peers := p.lock().links.take()
	p.unlock()
	p.notifyPeers(peers, reason, s)
	p.notifyMonitors(reason, s)
	p.markGone(awaited)
	if s != nil {
		s.waker.Wake()
	}
}

func (p *Proc) markGone(awaited bool) {
	p.box.Close()
	p.runner.Store(nil)
	p.box.Lock()
	p.body = nil // a PID that is kept must not keep the process's state
	p.flags.Or(exitNotified)
	if x := p.extras.Load(); x != nil {
		x.waiters.WakeAll()
	}
	p.box.Unlock()
	if awaited {
		p.loop.countDown()
	}
}

// report logs an abnormal exit where it arose.
func (e exit) report() {
	p, reason, class := e.proc, e.reason, e.class
	x := p.lock()
	stack, reported := x.stack, x.reported || x.failedStart != nil && x.failedStart.abandoned
	p.unlock()
	if class != exits.Panic && (reported || class.Orderly()) {
		return
	}
	msg, args := "process failed", []any{"reason", reason}
	if class == exits.Panic {
		msg, args = "process panicked", append(args, "stack", string(stack))
	}
	events := p.lastEvents()
	if events != nil {
		args = append(args, "events", strings.Join(events, "\n"))
	}
	p.logError(msg, args...)
	p.onCrash(reason, stack, events)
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
	if r := p.Role(); r != nil {
		log = log.With("child", r.ID, "restarts", r.Restarts, "supervisor", r.Supervisor.Label())
	}
	return log
}
