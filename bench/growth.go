package main

import (
	"errors"
	"iter"
	"sync"

	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
)

func growth() []workload {
	return []workload{
		tenfold("processes", "starting, messaging and ending one of 200,000 or 2 million live Handlers", 200_000, growProcesses),
		tenfold("timers", "setting, and later cancelling, one of 100,000 or a million pending timers", 100_000, growTimers),
		tenfold("mailbox", "sending, and later receiving, one of 100,000 or a million queued messages", 100_000, growMailbox),
		tenfold("group", "joining, and later leaving, a group of 10,000 or 100,000", 10_000, growGroup),
		tenfold("fanout", "a delivery to one of 10,000 or 100,000 members", 10_000, growFanout),
	}
}

// A grower sets up, and returns a cycle that builds something of size n and takes it down.
type grower func(p *proc.Proc, n int) (cycle func() error, err error)

// tenfold times one cycle of each size. Both are from cold: repeating the smaller would
// let it alone reuse its memory.
func tenfold(name, about string, usual int, g grower) workload {
	const small, large = goxtc + " usual", goxtc + " tenfold"
	times := func(factor int) func(*round) error {
		return onLoop(func(p *proc.Proc, r *round) error {
			cycle, err := g(p, factor*r.n)
			if err != nil {
				return err
			}
			r.start()
			defer r.stop(factor * r.n)
			return cycle()
		})
	}
	return workload{
		name: "growth-" + name, about: about, unit: nanoseconds, size: usual,
		entries: []entry{{name: small, run: times(1)}, {name: large, run: times(10)}},
		targets: []target{within(large, 2, small)},
	}
}

// interleaved visits all of s, but in no order that suits a queue or a stack.
func interleaved[T any](s []T) iter.Seq[T] {
	const stride = 7
	return func(yield func(T) bool) {
		for first := range stride {
			for i := first; i < len(s); i += stride {
				if !yield(s[i]) {
					return
				}
			}
		}
	}
}

func growProcesses(p *proc.Proc, n int) (func() error, error) {
	var answered sync.WaitGroup
	once := proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		m.Release()
		answered.Done()
		return proc.ErrDone
	})
	pids := make([]proc.PID, n)
	return func() error {
		answered.Add(n)
		if err := startAll(p, pids, once); err != nil {
			return err
		}
		for pid := range interleaved(pids) {
			if err := p.Send(pid, nil); err != nil {
				return err
			}
		}
		answered.Wait()
		return nil
	}, nil
}

func growTimers(p *proc.Proc, n int) (func() error, error) {
	pending := make([]proc.Timer, n)
	return func() error {
		for i := range pending {
			pending[i] = p.After(timerDelay(i), nil)
		}
		set := p.Loop().Stats().Timers
		for t := range interleaved(pending) {
			t.Stop()
		}
		return errors.Join(check("number set", set, n), check("number left over", p.Loop().Stats().Timers, 0))
	}, nil
}

func growMailbox(p *proc.Proc, n int) (func() error, error) {
	fillAndEmpty := func(p *proc.Proc) error {
		b := newPayload(0)
		for i := range n {
			setCount(b[:], i)
			if err := p.Send(p.Self(), b[:]); err != nil {
				return err
			}
		}
		for i := range n {
			m, err := p.Recv()
			if err != nil {
				return err
			}
			err = check("message", getCount(m.Bytes()), i)
			if m.Release(); err != nil {
				return err
			}
		}
		return nil
	}
	return func() error {
		pid, err := proc.Spawn(p, fillAndEmpty, proc.WithMailboxCap(n), proc.WithMailboxBytes(1<<30))
		if err != nil {
			return err
		}
		return pid.Wait(p)
	}, nil
}

func joinAll(g pg.Group, pids []proc.PID) error {
	for _, pid := range pids {
		if err := g.Join(pid); err != nil {
			return err
		}
	}
	return nil
}

func growGroup(p *proc.Proc, n int) (func() error, error) {
	g, pids := pg.Named(p.Loop(), "members"), make([]proc.PID, n)
	return func() error {
		if err := joinAll(g, pids); err != nil {
			return err
		}
		joined := len(g.Members())
		for pid := range interleaved(pids) {
			g.Leave(pid)
		}
		return errors.Join(check("number joined", joined, n), check("number left over", len(g.Members()), 0))
	}, startAll(p, pids, answering(nil))
}

func growFanout(p *proc.Proc, n int) (func() error, error) {
	var answered sync.WaitGroup
	g, pids, b := pg.Named(p.Loop(), "members"), make([]proc.PID, n), newPayload(0)
	if err := startAll(p, pids, answering(&answered)); err != nil {
		return nil, err
	}
	return func() error {
		answered.Add(n)
		if err := check("number sent", g.Send(p, b[:]).Sent, n); err != nil {
			return err
		}
		answered.Wait()
		return nil
	}, joinAll(g, pids)
}
