package core

import (
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/sched"
)

// quickTurn is the time within which a handler that once blocked is trusted again.
const quickTurn = 50 * time.Microsecond

var errGoexit = errors.New("runtime.Goexit")

// asTask is a Proc as the scheduler sees it.
type asTask Proc

// Run gives a handler its turns, and then those that it has woken theirs.
func (t *asTask) Run(w *sched.Worker) {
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
		r.takeTurns(p, w)
		next := w.Successor()
		if next == nil {
			break
		}
		t, ok := next.Runner.(*asTask)
		if !ok {
			w.Decline(next)
			break
		}
		p = (*Proc)(t)
	}
	returned = true
}

// takeTurns returns when p is idle, has exited, or has gone back in the queue.
func (r *runner) takeTurns(p *Proc, w *sched.Worker) {
	if r.current = p; p.runner.Load() != r {
		p.runner.Store(r)
	}
	if r.firstTurn = !p.hasRun; r.firstTurn {
		p.hasRun = true
		w.Distrust()
	}
	var m Mail
	for {
		if running := p.flags.Load() == 0; running && p.box.Handed() {
			p.box.PopHanded(&m)
		} else if (!running || !p.box.Pop(&m)) && !p.next(&m, mailbox.Idle) {
			return
		}
		var err error
		if p.blocks && !w.Direct() {
			w.Handover()
			start := p.loop.timers.Now()
			err = r.dispatch(&m)
			p.blocks = p.loop.timers.Now()-start > quickTurn
		} else {
			err = r.dispatch(&m)
			if w.Evicted() != p.blocks { // a write for each turn would slow the senders
				p.blocks = !p.blocks
			}
		}
		if err != nil {
			p.exit(err)
			return
		}
		if !p.box.Ready() {
			if p.flags.Load() == 0 && (p.box.SleepAtOnce(mailbox.Idle) || p.box.Sleep(mailbox.Idle)) {
				return
			}
		} else if !w.Continue() {
			w.Yield(&p.task)
			return
		}
		r.firstTurn = false
	}
}

// next moves a handler's next mail to m. If it reports false, p has exited or sleeps
// Idle, and the caller is no longer its receiver.
func (p *Proc) next(m *Mail, how mailbox.Sleep) bool {
	for {
		flags := p.flags.Load()
		if flags&ctxCanceled == 0 && p.box.Pop(m) {
			return true
		}
		if flags != 0 { // stopped, or drained
			p.exit(nil)
			return false
		}
		// Pop clears the pending bit that Stop and Kill set. Check the flags again before
		// sleeping, or the stop is missed.
		if p.flags.Load() != 0 || !p.box.Sleep(how) {
			continue
		}
		if how == mailbox.Idle {
			return false
		}
		w := WaiterOf(p.Context(), p, p.loop)
		w.park(forMail)
		p.box.Unpark()
	}
}

// dispatch is one turn of the current handler.
func (r *runner) dispatch(m *Mail) error {
	p := r.current
	if m.Kind&needsOpen != 0 {
		receipt, ok := p.open(m)
		switch x := p.extras.Load(); {
		case !ok:
			return nil
		case receipt == nil:
		case x != nil && x.postpones:
			x.receipt = receipt // for the Postponer to take
		default:
			receipt.Done()
		}
	}
	if p.loop.hooked() {
		r.onReceive(m)
	}
	if m.Kind&isTurn != 0 {
		return m.Value.(Turn).Run(p)
	}
	return p.body.Handle(p, m.From, m.Cell.Handle(), m.Value)
}

// main is a process's own goroutine. An Init leaves it if its Handler needs none.
func (r *runner) main() {
	p, body, o := r.current, r.body, r.options
	r.body = nil
	r.id.Store(gid.ID())
	returned := false
	defer func() {
		if !returned {
			p.crash(recover())
		}
	}()
	r.onStart()
	if init, ok := body.(Init); ok {
		body = r.setUp(init, o)
	}
	switch body := body.(type) {
	case Func:
		if p.is(killed) {
			p.exit(nil)
		} else {
			p.exit(body.Main(p))
		}
	case Handler:
		if o.goroutine {
			r.serve()
		} else {
			p.runner.Store(nil)
			p.release(nil)
		}
	}
	returned = true
}

// serve gives a handler its turns on its own goroutine.
func (r *runner) serve() {
	p := r.current
	for m := (Mail{}); p.next(&m, mailbox.Parked); m = (Mail{}) {
		if err := r.dispatch(&m); err != nil {
			p.exit(err)
			return
		}
		p.loop.simNextMail()
	}
}

// setUp runs init. If that fails, the process has exited and the result is nil.
func (r *runner) setUp(init Init, o runOptions) Body {
	p := r.current
	body, err := init.Init(p)
	if err == nil && body == nil {
		err = fmt.Errorf("%w: Init returned no Body", errs.Invalid)
	}
	if err == nil && r.ready(body, o) {
		return body
	}
	p.exit(err)
	return nil
}

// release lets go of a handler whose receiver is the caller, outside takeTurns.
func (p *Proc) release(from *Proc) {
	if p.box.Ready() || p.flags.Load() != 0 || !p.box.Sleep(mailbox.Idle) {
		p.wake(from, mailbox.Idle)
	}
}

// crash ends p after a panic, whose value is v, or runtime.Goexit.
func (p *Proc) crash(v any) {
	if !p.is(bodyReturned) {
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
	err := Public.Panic(v, stack)
	x := p.lock()
	defer p.unlock()
	if x.stack == nil {
		x.stack = stack
	}
	return err
}
