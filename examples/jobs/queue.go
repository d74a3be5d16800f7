package main

import (
	"context"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// submit answers when the job has succeeded or has run out of attempts.
var submit = svr.NewMethod[string, string]("jobs.submit")

// A config describes a queue. It is a proc.Spec.
type config struct {
	work     func(ctx context.Context, input string, attempt int) (string, error)
	workers  int
	attempts int
	limit    int           // on jobs that are not finished
	backoff  time.Duration // before the second attempt; doubles
}

type job struct {
	input   string
	attempt int
	reply   svr.Reply[string]
}

// A queue runs each attempt in a process of its own, so a panic costs one attempt.
type queue struct {
	config
	unfinished int
	waiting    []*job
	running    map[proc.PID]*job
}

func (c config) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	return svr.Def[*queue]{
		Init: func(p *proc.Proc) (*queue, error) {
			p.TrapExits(true)
			return &queue{config: c, running: map[proc.PID]*job{}}, nil
		},
		Routes: []svr.Route[*queue]{svr.HandleDeferred(submit, (*queue).submit)},
		Info:   (*queue).info,
	}.Start(ctx, opts...)
}

func (q *queue) submit(ctx context.Context, input string, reply svr.Reply[string]) error {
	if q.unfinished == q.limit {
		return fmt.Errorf("%w: %d jobs", xtc.ErrFull, q.limit)
	}
	q.unfinished++
	q.waiting = append(q.waiting, &job{input: input, reply: reply})
	q.dispatch(proc.From(ctx))
	return nil
}

func (q *queue) info(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	switch v := m.Value.(type) {
	case *job: // its back-off is over
		q.waiting = append(q.waiting, v)
	case proc.Exit:
		if j := q.running[v.PID]; j != nil {
			delete(q.running, v.PID)
			q.settle(p, j, v.Reason)
		}
	}
	q.dispatch(p)
	return nil
}

func (q *queue) dispatch(p *proc.Proc) {
	for len(q.waiting) > 0 && len(q.running) < q.workers {
		j := q.waiting[0]
		q.waiting = q.waiting[1:]
		if j.reply.Context().Err() != nil { // the caller has left
			q.unfinished--
			continue
		}
		j.attempt++
		if pid, err := proc.Spawn(p, q.attempt(*j), proc.WithLink()); err != nil {
			q.settle(p, j, err)
		} else {
			q.running[pid] = j
		}
	}
}

func (q *queue) attempt(j job) proc.Func {
	return func(p *proc.Proc) error {
		output, err := q.work(p, j.input, j.attempt)
		if err == nil {
			_ = j.reply.Send(output, nil) // fails only if the caller has left
		}
		return err
	}
}

// settle decides what follows an attempt that ended with err.
func (q *queue) settle(p *proc.Proc, j *job, err error) {
	if err != nil && j.attempt < q.attempts {
		p.After(q.backoff<<(j.attempt-1), j)
		return
	}
	q.unfinished--
	if err != nil {
		_ = j.reply.Send("", fmt.Errorf("%d attempts failed, the last with: %w", j.attempt, err))
	}
}
