package core

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/sched"
)

// quickTurn is the time within which a handler that once blocked is trusted again.
const quickTurn = 50 * time.Microsecond

var errGoexit = errors.New("runtime.Goexit")

// onWorker is a Proc as the scheduler sees it.
type onWorker Proc

// Run gives a handler its turns.
func (t *onWorker) Run(w *sched.Worker) {
	p := (*Proc)(t)
	r, _ := w.Local.(*runner)
	if r == nil {
		r = p.loop.newRunner(nil, w)
		r.id.Store(gid.ID())
		w.Local = r
	}
	if p.runner.Load() != r {
		p.runner.Store(r)
	}
	r.current, p.ran = p, true
	returned := false
	defer func() {
		if !returned {
			p.crash(recover())
		}
		r.current = nil
	}()
	for {
		c := p.box.First()
		if c != nil && p.flags.Load() == 0 {
			p.box.Remove(nil, c)
		} else if c = p.next(mailbox.Idle); c == nil {
			break
		}
		if o := p.loop.Observer(); o != nil {
			r.took(o, p, c)
		}
		var err error
		switch {
		case p.blocks:
			err = p.handleApart(w, c)
		case c.Kind&^isCopy == hasBuf: // handle, by hand for the commonest mail
			from, _ := c.From.(*Proc)
			v := c.Value
			c.From, c.Value = nil, nil
			err = p.body.Handle(p, from, c.Handle(), v)
			p.blocks = w.Evicted()
		case c.Kind == isTurn: // and for calls
			t := c.Value.(Turn)
			c.From, c.Value = nil, nil
			c.Free()
			err = t.Run(p)
			p.blocks = w.Evicted()
		default:
			err = p.handle(c)
			p.blocks = w.Evicted()
		}
		if err != nil {
			p.exit(err)
			break
		}
		if !p.box.Ready() {
			if p.flags.Load() == 0 && p.box.Sleep(mailbox.Idle) {
				break
			}
		} else if !w.Continue() {
			w.Yield(&p.task)
			break
		}
	}
	returned = true
}

// next returns a handler's next mail. If it returns nil, p has exited or sleeps
// Idle, and the caller is no longer its receiver.
func (p *Proc) next(how mailbox.Sleep) *buf.Cell {
	for {
		flags := p.flags.Load()
		if flags&stopped == 0 {
			if c := p.box.Pop(); c != nil {
				return c
			}
		}
		if flags != 0 { // stopped, or drained
			p.exit(nil)
			return nil
		}
		// Pop may have swallowed the rousing that came with a new flag.
		if p.flags.Load() != 0 || !p.box.Sleep(how) {
			continue
		}
		if how == mailbox.Idle {
			return nil
		}
		w := WaiterOf(p.Context(), p, p.loop)
		w.park(forMail)
		p.box.Unpark()
	}
}

func (p *Proc) handle(c *buf.Cell) error {
	if c.Kind&(isParcel|isTurn) == 0 {
		from, b, v := unseal(c)
		return p.body.Handle(p, from, b, v)
	}
	m, ok, err := p.open(c)
	if !ok {
		return err
	}
	return p.body.Handle(p, m.From, m.Buf, m.Value)
}

// handleApart runs a turn that is expected to block, off the worker's queue.
func (p *Proc) handleApart(w *sched.Worker, c *buf.Cell) error {
	w.Handover()
	start := p.loop.timers.Now()
	err := p.handle(c)
	p.blocks = p.loop.timers.Now()-start > quickTurn
	return err
}

// main is a process's own goroutine. An Init leaves it if its Handler needs none.
func (p *Proc) main(r *runner, body Body, o runOptions) {
	r.id.Store(gid.ID())
	returned := false
	defer func() {
		if !returned {
			p.crash(recover())
		}
	}()
	if seen := p.loop.Observer(); seen != nil && seen.labels.Load() != 0 {
		r.label(seen.labels.Load(), p, nil)
	}
	if init, ok := body.(Init); ok {
		body = p.setUp(r, init, o)
	}
	switch body := body.(type) {
	case Func:
		if p.is(killed) {
			p.exit(nil)
		} else {
			p.exit(body.Main(p))
		}
	case Handler:
		if !o.goroutine {
			p.runner.Store(nil)
			p.activate(nil)
			break
		}
		p.serve(r)
	}
	returned = true
}

// serve gives a handler its turns on its own goroutine.
func (p *Proc) serve(r *runner) {
	for c := p.next(mailbox.Parked); c != nil; c = p.next(mailbox.Parked) {
		p.received(r, c)
		if err := p.handle(c); err != nil {
			p.exit(err)
			return
		}
		if d := p.loop.driver; d != nil {
			d.Yield()
		}
	}
}

// setUp runs init. If that fails, p has exited and the result is nil.
func (p *Proc) setUp(r *runner, init Init, o runOptions) Body {
	r.settingUp = true
	body, err := init.Init(p)
	r.settingUp = false
	if err == nil && body == nil {
		err = fmt.Errorf("%w: Init returned no Body", errs.Invalid)
	}
	if err == nil && p.ready(body, o) {
		return body
	}
	p.exit(err)
	return nil
}

// activate lets go of a handler that the caller holds outside the scheduler.
func (p *Proc) activate(from *Proc) {
	if p.box.Ready() || p.flags.Load() != 0 || !p.box.Sleep(mailbox.Idle) {
		p.wake(from, mailbox.Idle)
	}
}

// Claim makes the caller p's receiver, if p is an idle handler. It must then call
// EnterInline and LeaveInline.
func (p *Proc) Claim() bool {
	if !p.box.Claim() {
		return false
	}
	if p.flags.Load() != 0 { // a stop that has not yet roused it
		p.wake(nil, mailbox.Idle)
		return false
	}
	return true
}

// EnterInline makes the calling goroutine that of p, a claimed server.
func (p *Proc) EnterInline() {
	x := p.extras.Load()
	if x.inline == nil {
		x.inline = p.loop.newRunner(p, nil)
	}
	if p.runner.Load() != x.inline {
		p.runner.Store(x.inline)
	}
	x.inline.id.Store(gid.ID())
	if o := p.loop.Observer(); o != nil {
		o.Messages.Add(1)
	}
}

// LeaveInline lets go of p, which exits if exit is not nil. It does so elsewhere,
// because its cleanup may block.
func (p *Proc) LeaveInline(from *Proc, exit error) {
	p.extras.Load().inline.id.Store(0)
	if exit != nil {
		p.Fail(exit)
	}
	p.activate(from)
}

// crash ends p after a panic, whose value is v, or runtime.Goexit.
func (p *Proc) crash(v any) {
	if !p.is(exiting) {
		p.exit(p.Panicked(v))
	}
}

// Panicked returns the exit reason for a recovered v. It must be called while
// the panicking frames are still on the stack.
func (p *Proc) Panicked(v any) error {
	if v == nil {
		v = errGoexit
	}
	stack := debug.Stack()
	err := p.loop.vocab.Panic(v, stack)
	x := p.lock()
	defer p.unlock()
	if x.stack == nil {
		x.stack = stack
	}
	return err
}
