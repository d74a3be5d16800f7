package core

import (
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/mailbox"
	"github.com/goxtc/goxtc/internal/sched"
)

// Request delivers a call whose caller has nothing to do until it is answered, and so may
// lend p its core. If p's handlers never block, they may borrow the caller's
// goroutine too. A call needs no room here, because each caller has only one.
func (p *Proc) Request(m *Mail, answered sched.Condition) error {
	sleep, err := p.enqueue(m, mailbox.Forced)
	if err != nil {
		return err
	}
	if sleep == mailbox.Idle && p.inline {
		p.runInline(m.From)
		return nil
	}
	worker := m.From.workerOn(p.loop)
	if sleep == mailbox.Awake && p.task.TakeEarly(worker.Place()) {
		sleep = mailbox.Idle
	}
	if sleep != mailbox.Idle || !p.loop.sched.RunDirect(&p.task, worker, answered) {
		p.wake(m.From, sleep)
	}
	return nil
}

// runInline gives p, whose sleep the caller has ended, one turn on the caller's goroutine.
func (p *Proc) runInline(from *Proc) {
	turn := p.BeginInline(from)
	var err error
	returned := false
	defer func() {
		if !returned {
			err = p.Panicked(recover())
		}
		turn.End(err)
	}()
	var m Mail
	if p.flags.Load() == 0 && p.box.Pop(&m) {
		err = turn.runner.dispatch(&m)
	}
	returned = true
}

// An InlineTurn is a turn of a process on its caller's goroutine.
type InlineTurn struct {
	p, from  *Proc
	runner   *runner
	borrowed bool // the runner is a spare one
}

// IsInline reports whether p, which may be nil, was started with Options.Inline.
func (p *Proc) IsInline() bool { return p != nil && p.inline }

// Claim is the start of Request for a caller that has the handler at hand, and so needs no
// mail. It reports false unless p is idle and nothing watches its mail. BeginInline follows.
func (p *Proc) Claim() bool { return !p.loop.hooked() && p.box.Claim() }

// BeginInline makes the caller, which has ended p's sleep, its receiver.
func (p *Proc) BeginInline(from *Proc) InlineTurn {
	r := from.latestRunner()
	borrowed := r == nil || r.id.Load() != gid.ID() || r.current != from || from.loop != p.loop
	if borrowed {
		if r, _ = p.loop.spareRunners.Get().(*runner); r == nil {
			r = p.loop.newRunner(nil, nil)
		}
		r.id.Store(gid.ID())
	}
	r.callers = append(r.callers, r.current)
	if r.current = p; p.runner.Load() != r {
		p.runner.Store(r)
	}
	return InlineTurn{p, from, r, borrowed}
}

// End lets go of the process. An error ends it, on a worker, because its cleanup may block.
func (t InlineTurn) End(err error) {
	p, r := t.p, t.runner
	last := len(r.callers) - 1
	r.current, r.callers[last] = r.callers[last], nil
	r.callers = r.callers[:last]
	if o := p.loop.Observer(); o != nil && r.worker == nil {
		r.tally.Publish(o)
	}
	if t.borrowed {
		r.id.Store(0)
		p.loop.spareRunners.Put(r)
	}
	if err != nil {
		p.Fail(err)
	}
	p.release(t.from)
}
