package batch

import (
	"cmp"
	"context"
	"math"
	"runtime"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
)

// A Def describes a driver of requests of type R. It is a [proc.Spec].
// Requests do not pass through the driver's mailbox, and it receives no mail.
type Def[R any] struct {
	// Init sets up the device, anew for each start. It is required.
	Init func(p *proc.Proc) (Driver[R], error)

	// Capacity bounds the requests that are accepted and not complete. It is required.
	Capacity int

	// MaxActive bounds the admitted requests, blocked ones included, and so the size
	// of a step. It is required.
	MaxActive int

	// MaxCost bounds the total cost of the admitted requests, in any unit, such as
	// bytes of device memory. Zero is [math.MaxInt64].
	MaxCost int64

	_ struct{}
}

// A Driver is the code that a [Def] runs. Its functions are called one at a time on
// the process's own goroutine, and may block. A panic in either ends the process.
type Driver[R any] struct {
	// Step advances the jobs, which are never none and come oldest first. The slice
	// is only lent, so a [Call] that may outlive the step needs its own. A job that
	// Step neither finishes nor blocks is in the next step.
	//
	// By returning nil, Step promises that the device is using none of the jobs'
	// memory. An error fails the jobs that it has not finished, together with
	// [ErrInUse], and the driver goes on with the others. Step is required.
	Step func(ctx context.Context, jobs []*Job[R]) error

	// Release, if not nil, frees what the steps set up for a request. It is called
	// once for each that has been in a step, with its completion and just before
	// it. At an exit that is before the AtExit functions that Init added.
	Release func(req R, err error)

	_ struct{}
}

// Start starts the driver and returns once Init has. A Def that makes no sense gives
// [xtc.ErrInvalid], with the field's name.
func (d Def[R]) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	var problem string
	switch {
	case d.Init == nil:
		problem = "Init is nil"
	case d.Capacity <= 0:
		problem = "Capacity is not positive"
	case d.MaxActive <= 0:
		problem = "MaxActive is not positive"
	case d.MaxCost < 0:
		problem = "MaxCost is negative"
	}
	if problem != "" {
		return proc.PID{}, errs.Invalidf("batch.Def.%s", problem)
	}
	r := &runner[R]{setUp: d.Init}
	r.capacity, r.maxActive, r.maxCost = d.Capacity, d.MaxActive, cmp.Or(d.MaxCost, math.MaxInt64)
	opts = append([]proc.Option{proc.WithDrain(true)}, opts...)
	pid, err := proc.Init(r.init).Start(ctx, append(opts, func(o *core.Options) { o.Server = r })...)
	if err != nil { // it may have accepted requests through its name meanwhile
		r.failQueue(&proc.ExitError{Reason: err})
	}
	return pid, err
}

// A runner is the process of one start of a Def.
type runner[R any] struct {
	group
	setUp  func(*proc.Proc) (Driver[R], error)
	driver Driver[R]
}

func (r *runner[R]) init(p *proc.Proc) (_ proc.Body, err error) {
	r.self.Store((*core.Proc)(p))
	if r.driver, err = r.setUp(p); err != nil {
		return nil, err
	}
	if r.driver.Step == nil {
		return nil, errs.Invalidf("batch.Driver.Step is nil")
	}
	p.AtExit(r.exit)
	return proc.Func(r.run), nil
}

func (r *runner[R]) run(p *proc.Proc) error {
	self := (*core.Proc)(p)
	core.Block(p)
	var ready, over []*Ticket
	var jobs []*Job[R]
	for {
		if d := self.Loop().Simulator(); d != nil {
			d.NextMail()
		}
		if over = r.collectFinished(over[:0]); len(over) > 0 {
			for _, t := range over {
				r.finishRequest(t)
			}
			clear(over)
			runtime.Gosched() // steps that never wait must not keep the news from the submitters
		}
		if err := core.Err(p); err != nil {
			return err
		}
		var idle, ended bool
		if ready, idle, ended = r.gather(ready[:0], !self.Accepting()); ended {
			return nil
		}
		if idle {
			w := core.NewWaiter(p, self.Loop())
			_ = w.Park("a request") // the next round sees a stop
			w.Close()
		}
		if len(ready) == 0 {
			continue
		}
		jobs = jobs[:0]
		for _, t := range ready {
			jobs = append(jobs, t.job.(*Job[R]))
		}
		clear(ready)
		err := r.driver.Step(p, jobs)
		clear(jobs)
		if self.SimYield(); err != nil && self.Stopped() {
			return err
		}
		r.endStep(err)
	}
}

// finishRequest completes an admitted request that has its result, whatever Release does.
func (r *runner[R]) finishRequest(t *Ticket) {
	defer r.freeSlot(t)
	if t.started && r.driver.Release != nil {
		r.driver.Release(t.job.(*Job[R]).Req, t.err)
	}
}

// exit completes what is left. It retires one request in each cleanup, so that a
// panic in Release does not strand the others.
func (r *runner[R]) exit(error) {
	self := r.self.Load()
	err := self.Exited()
	r.failQueue(err)
	if t := r.abandon(err); t != nil {
		self.AtExit(r.exit)
		r.finishRequest(t)
	}
}
