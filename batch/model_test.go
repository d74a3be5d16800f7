package batch

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

type entry struct {
	cost                    int64
	ticket                  *Ticket
	blocked, woken, dropped bool
	over                    bool
	want                    error
}

// A model is the rules, over slices.
type model struct {
	queue, active, step []*entry
}

const modelCapacity, modelActive, modelCost = 7, 3, 10

// advance does what happens between steps.
func (m *model) advance() {
	if len(m.step) > 0 {
		return
	}
	var used int64
	m.active = slices.DeleteFunc(m.active, func(e *entry) bool {
		if e.dropped && !e.over {
			e.over, e.want = true, ErrCanceled
		}
		if !e.over {
			used += e.cost
		}
		return e.over
	})
	for len(m.queue) > 0 && len(m.active) < modelActive && used+m.queue[0].cost <= modelCost {
		used += m.queue[0].cost
		m.active, m.queue = append(m.active, m.queue[0]), m.queue[1:]
	}
	for _, e := range m.active {
		if !e.blocked || e.woken {
			e.blocked, e.woken = false, false
			m.step = append(m.step, e)
		}
	}
}

func TestAgainstModel(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) { followModel(t, p, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func followModel(t *testing.T, p *proc.Proc, r *rand.Rand) {
	began, results := make(chan []*Job[*entry], 1), make(chan error)
	pid := lt.Start(t, p, define(modelCapacity, modelActive, modelCost, Driver[*entry]{
		Step: func(ctx context.Context, jobs []*Job[*entry]) error {
			began <- slices.Clone(jobs)
			select {
			case err := <-results:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		}}))
	defer pid.Kill()
	ended, cancel := context.WithCancel(p)
	cancel()
	var (
		m    model
		all  []*entry
		jobs []*Job[*entry]
	)
	for range 150 {
		live := slices.Concat(m.active, m.queue)
		switch op := r.IntN(10); {
		case op < 3 || len(live) == 0:
			e := &entry{cost: r.Int64N(modelCost/2+1) << r.IntN(2)}
			if len(live) == modelCapacity {
				refused(t, p, pid, e, e.cost, xtc.ErrFull)
				break
			}
			e.ticket = submit(t, p, pid, e, e.cost)
			m.queue, all = append(m.queue, e), append(all, e)
		case op == 3:
			e := live[r.IntN(len(live))]
			e.ticket.Cancel()
			e.dropped = true
			if i := slices.Index(m.queue, e); i >= 0 {
				m.queue, e.over, e.want = slices.Delete(m.queue, i, i+1), true, ErrCanceled
			}
		case op < 6:
			e := live[r.IntN(len(live))]
			e.ticket.Resume()
			e.woken = true
		case len(m.step) > 0:
			var fault error
			if r.IntN(10) == 0 {
				fault = errDevice
			}
			for i, e := range m.step {
				lt.Equal(t, jobs[i].Canceled(), e.dropped)
				switch mark := r.IntN(4); {
				case mark == 0:
					jobs[i].Finish(nil)
					jobs[i].Finish(errDevice)
					e.over = true
				case fault != nil:
					e.over, e.want = true, fault
				case mark == 1:
					jobs[i].Block()
					e.blocked = true
				}
			}
			m.step, jobs = nil, nil
			results <- fault
		}
		synctest.Wait()
		m.advance()
		if len(began) > 0 {
			jobs = <-began
		}
		lt.Equal(t, slices.EqualFunc(jobs, m.step, func(j *Job[*entry], e *entry) bool { return j.Req == e }), true)
		for _, e := range all {
			if e.over {
				ends(t, p, e.ticket, e.want, e.want == errDevice)
			} else {
				lt.Is(t, e.ticket.Wait(ended), ErrPending)
			}
		}
	}
}

// A probe records what happens to a request in a simulation.
type probe struct {
	cost                       int64
	steps                      int
	started, onDevice          bool
	releases, completions      int
	releasedWith, completedErr error
}

func simStep(t *testing.T) func(context.Context, []*Job[*probe]) error {
	return func(ctx context.Context, jobs []*Job[*probe]) error {
		var cost int64
		for _, j := range jobs {
			cost += j.Req.cost
			j.Req.started, j.Req.onDevice = true, true
			if j.Req.completions+j.Req.releases > 0 {
				t.Error("a step has a completed request")
			}
		}
		if cost > modelCost || len(jobs) > modelActive {
			t.Errorf("a step has %d jobs of cost %d", len(jobs), cost)
		}
		if err := Call(ctx, func() error { time.Sleep(time.Millisecond); return nil }); err != nil {
			return err
		}
		for _, j := range jobs {
			j.Req.onDevice = false
			if j.Req.steps--; j.Req.steps == 0 {
				j.Finish(nil)
			} else if j.Req.steps == 2 {
				j.Block()
			}
		}
		return nil
	}
}

func TestUnderKillsAndDelays(t *testing.T) {
	seen := map[string]int{}
	var up atomic.Bool // a kill during the tree's own start would rightly fail that
	sim.Test(t, func(p *proc.Proc) error {
		up.Store(false)
		tree := lt.Start(t, p, supervised(define(modelCapacity, modelActive, modelCost, Driver[*probe]{
			Step:    simStep(t),
			Release: func(k *probe, err error) { k.releases++; k.releasedWith = err },
		})))
		up.Store(true)
		r, gpu := sim.Rand(p), proc.Named(p.Loop(), "gpu")
		var probes []*probe
		var tickets []*Ticket
		for range 30 {
			k := &probe{cost: r.Int64N(6), steps: 1 + r.IntN(4)}
			ticket, err := Submit(p, gpu, k, k.cost)
			if err == nil {
				probes, tickets = append(probes, k), append(tickets, ticket)
				ticket.Then(p, func(err error) error { k.completions++; k.completedErr = err; return nil })
			} else if !errors.Is(err, xtc.ErrFull) {
				return err
			}
			recent := tickets[max(0, len(tickets)-5):]
			[]func(*Ticket){(*Ticket).Cancel, (*Ticket).Resume, (*Ticket).Resume}[r.IntN(3)](recent[r.IntN(len(recent))])
			_, _ = p.RecvTimeout(time.Duration(r.IntN(2000)) * time.Microsecond)
		}
		tree.Stop(nil) // a blocked request makes the tree lose patience and kill
		if err := tree.Wait(p); err != nil {
			return err
		}
		_, _ = p.RecvTimeout(time.Second)
		for i, k := range probes {
			err := k.completedErr
			if k.completions != 1 || tickets[i].Wait(p) != err || k.releases > 1 || k.started != (k.releases == 1) ||
				k.started && k.releasedWith != err || (err == nil) != (k.steps == 0) || k.onDevice != errors.Is(err, ErrInUse) {
				return fmt.Errorf("request %d: %+v", i, *k)
			}
			seen[fmt.Sprint(errors.Is(err, ErrCanceled), errors.Is(err, xtc.ErrNoProc), k.onDevice)]++
		}
		return nil
	}, sim.WithDelays(0.1, time.Millisecond), sim.WithKills(0.01, func(_ proc.PID, name string) bool { return up.Load() && name == "gpu" }))
	t.Log("completions by canceled, driver gone, in use:", seen)
}
