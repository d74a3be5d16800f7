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

// Run gives a handler its turns, and then those that it has woken theirs.
func (t *onWorker) Run(w *sched.Worker) {
	p := (*Proc)(t)
	r, _ := w.Local.(*runner)
	if r == nil {
		r = p.loop.newRunner(nil, w)
		r.id.Store(gid.ID())
		w.Local = r
	}
	returned := false
	defer func() {
		if !returned {
			r.current.crash(recover())
		}
		r.current = nil
	}()
	for {
		if p.runner.Load() != r {
			p.runner.Store(r)
		}
		r.current, p.ran = p, true
		for {
			var c *buf.Cell
			if p.flags.Load() == 0 {
				if c = p.box.Handed(); c == nil {
					if c = p.box.First(); c != nil {
						p.box.Remove(nil, c)
					}
				}
			}
			if c == nil {
				if c = p.next(mailbox.Idle); c == nil {
					break
				}
			}
			if o := p.loop.Observer(); o != nil {
				r.took(o, p, c)
			}
			var err error
			if c.Kind&^isCopy == hasBuf && !p.blocks { // handle, by hand for the commonest mail
				from, _ := c.From.(*Proc)
				v := c.Value
				c.From, c.Value = nil, nil
				err = p.body.Handle(p, from, c.Handle(), v)
				p.blocks = w.Evicted()
			} else {
				err = p.handleOn(w, c)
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
		next := w.Successor()
		if next == nil {
			break
		}
		t, ok := next.Runner.(*onWorker)
		if !ok {
			w.Decline(next)
			break
		}
		p = (*Proc)(t)
	}
	returned = true
}

func (p *Proc) handleOn(w *sched.Worker, c *buf.Cell) (err error) {
	switch {
	case p.blocks:
		return p.handleApart(w, c)
	case c.Kind == isTurn:
		t := c.Value.(Turn)
		c.From, c.Value = nil, nil
		c.Free()
		err = t.Run(p)
	default:
		err = p.handle(c)
	}
	p.blocks = w.Evicted()
	return err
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
	r.calls.lock = gid.NewLock()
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
