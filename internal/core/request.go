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
	r := from.here()
	borrowed := r == nil || from.loop != p.loop
	if borrowed {
		if r, _ = p.loop.spareRunners.Get().(*runner); r == nil {
			r = p.loop.newRunner(nil, nil)
		}
		r.id.Store(gid.ID())
	}
	r.callers = append(r.callers, r.current)
	p.runOn(r)

	var err error
	returned := false
	defer func() {
		if !returned {
			err = p.Panicked(recover())
		}
		last := len(r.callers) - 1
		r.current, r.callers[last] = r.callers[last], nil
		r.callers = r.callers[:last]
		if o := p.loop.Observer(); o != nil && r.worker == nil {
			r.tally.Publish(o)
		}
		if borrowed {
			r.id.Store(0)
			p.loop.spareRunners.Put(r)
		}
		if err != nil {
			p.Fail(err) // the exit happens on a worker, because its cleanup may block
		}
		p.release(from)
	}()
	var m Mail
	if p.flags.Load() == 0 && p.box.Pop(&m) {
		err = p.dispatch(r, &m)
	}
	returned = true
}
