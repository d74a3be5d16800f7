package batch

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/exits"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/proc"
)

// A Job is a request as its driver sees it. Any goroutine may call its methods.
type Job[R any] struct {
	Req R // as it was submitted

	t Ticket
}

// Finish gives the job its result, with which it completes when the step is over,
// even if it was canceled or the step then fails. It promises that the device has
// finished with the job's memory, unless err matches [ErrInUse]. The first result
// stands. A job that is in no step, as when it is blocked, completes before the next.
func (j *Job[R]) Finish(err error) {
	j.t.g.mu.Lock()
	unseen := !j.t.stepping && !j.t.hasResult // the driver may be asleep
	j.t.setResult(err)
	j.t.g.wake(&j.t)
	j.t.g.mu.Unlock()
	if unseen {
		j.t.g.wakeDriver()
	}
}

// Block leaves the job out of later steps until [Ticket.Resume]. It keeps its place
// and its cost, and can be canceled. Outside a step that the job is in, Block does
// nothing.
func (j *Job[R]) Block() {
	j.t.g.mu.Lock()
	defer j.t.g.mu.Unlock()
	j.t.blocked = j.t.blocked || j.t.stepping
}

// Canceled reports whether a cancel awaits the end of the step, which can then skip
// the job's work.
func (j *Job[R]) Canceled() bool {
	j.t.g.mu.Lock()
	defer j.t.g.mu.Unlock()
	return j.t.canceled || j.t.g.canceled
}

// Ticket returns what [Submit] returned, for whoever is to resume the job.
func (j *Job[R]) Ticket() *Ticket { return &j.t }

// A Ticket stands for an accepted request. It comes from [Submit], and any goroutine
// may use it.
type Ticket struct {
	g    *group
	job  any // the *Job that t is part of
	cost int64

	// The rest is guarded by g.mu.
	node                list.Node[Ticket]
	admitted            uint64 // its place in the order of admission, or zero
	awake, started      bool
	stepping            bool
	blocked, resumed    bool
	canceled            bool
	hasResult, complete bool
	err                 error // fixed once hasResult is set
	waiters             core.WaitList
	thens               list.List[then]
}

// A then is a call of Then, as a core.Turn.
type then struct {
	node list.Node[then]
	t    *Ticket
	p    *core.Proc
	fn   func(error) error
}

func (w *then) Run(*core.Proc) error { return w.fn(exits.Foreign(w.t.err)) }
func (w *then) Drop(*core.Proc)      {}

func (t *Ticket) setResult(err error) {
	if !t.hasResult {
		t.hasResult, t.err = true, err
	}
}

func (t *Ticket) completeAndUnlock() {
	t.g.live--
	t.complete = true
	t.waiters.WakeAll()
	var thens []*then
	for w := t.thens.Pop(); w != nil; w = t.thens.Pop() {
		thens = append(thens, w)
	}
	t.g.mu.Unlock()
	for _, w := range thens {
		w.p.SignalTurn(nil, w)
		w.p.EndWork()
	}
}

// Wait returns the request's completion, as often as it is called. If ctx ends first
// the request goes on, and the error matches both [ErrPending] and the context's.
// The driver itself cannot wait, and gets ErrPending with svr.ErrDeadlock.
func (t *Ticket) Wait(ctx context.Context) error {
	t.g.simEnter("wait for a request to")
	w := core.NewWaiter(ctx, nil)
	defer w.Close()
	driver := t.g.self.Load()
	if driver != nil {
		w.Depend(driver, waits.First)
	}
	t.g.mu.Lock()
	err := errs.Deadlock
	if driver == nil || !driver.Running() {
		err = w.Await(&t.g.mu, &t.waiters, "the completion", func() bool { return t.complete })
	}
	complete := t.complete
	t.g.mu.Unlock()
	if !complete {
		return fmt.Errorf("%w (%w)", err, ErrPending)
	}
	return exits.Foreign(t.err)
}

// Then runs fn with the completion as one of p's turns: between a handler's
// messages, or inside a Func's receive. An error from fn ends p. It needs no mailbox
// room. A server is not idle meanwhile. If p exits first, fn is not called.
func (t *Ticket) Then(p *proc.Proc, fn func(error) error) {
	w := &then{t: t, p: (*core.Proc)(p), fn: fn}
	w.p.SimYield()
	t.g.mu.Lock()
	complete := t.complete
	if !complete {
		t.thens.Push(&w.node, w)
		w.p.BeginWork()
	}
	t.g.mu.Unlock()
	if complete {
		w.p.SignalTurn(w.p, w)
	}
}

// Cancel ends the request with [ErrCanceled]: at once if it is not yet admitted, and
// otherwise between steps. A result that the current step gives it wins. Cancel does
// not wait, and does nothing after the completion.
func (t *Ticket) Cancel() {
	t.g.simEnter("cancel a request to")
	t.g.mu.Lock()
	if t.admitted != 0 || t.complete {
		t.canceled = true
		t.g.wake(t)
		t.g.mu.Unlock()
	} else {
		t.g.queue.Remove(&t.node)
		t.setResult(ErrCanceled)
		t.completeAndUnlock()
	}
	t.g.wakeDriver()
}

// Resume undoes [Job.Block]. It is not lost if it comes during the step that blocks
// the job, even before the Block. Otherwise it does nothing to a job that is not
// blocked.
func (t *Ticket) Resume() {
	t.g.simEnter("resume a request to")
	t.g.mu.Lock()
	t.resumed = true
	t.g.wake(t)
	t.g.mu.Unlock()
	t.g.wakeDriver()
}
