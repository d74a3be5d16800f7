package main

import (
	"sync"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// nap is spent in time.Sleep, of which the loop gets no warning.
const nap = 10 * time.Millisecond

func sleepers() []workload {
	const alone = goxtc + " 1 worker" // no idle worker can steal the waiting process
	return []workload{{
		name: "sleepers", about: "starting and finishing 10,000 Handlers that each sleep 10 ms", unit: milliseconds,
		size:    10_000,
		entries: []entry{{name: goxtc, run: onLoop(sleepingHandlers)}, {name: channels, run: sleepingGoroutines}},
		targets: []target{within(goxtc, 3, channels)},
	}, {
		name: "sleepers-queued", about: "p99 wait of a process queued behind a Handler that sleeps", unit: milliseconds,
		size: 200,
		entries: []entry{
			{name: goxtc, run: onLoop(queuedBehind)},
			{name: alone, run: onLoop(queuedBehind, xtc.WithWorkers(1))},
		},
		targets: []target{atMost(goxtc, 2), atMost(alone, 2)},
	}}
}

func sleepingHandlers(p *proc.Proc, r *round) error {
	var woken sync.WaitGroup
	woken.Add(r.n)
	sleeper := proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		m.Release()
		time.Sleep(nap)
		woken.Done()
		return proc.ErrDone
	})
	r.start()
	for range r.n {
		if err := startAndWake(p, sleeper); err != nil {
			return err
		}
	}
	woken.Wait()
	r.stop(1)
	return nil
}

func sleepingGoroutines(r *round) error {
	var woken sync.WaitGroup
	r.start()
	for range r.n {
		woken.Go(func() { time.Sleep(nap) })
	}
	woken.Wait()
	r.stop(1)
	return nil
}

// Each sample has a new sleeper, since the loop remembers one that has blocked.
func queuedBehind(p *proc.Proc, r *round) error {
	root := p.Self()
	waiter, err := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		defer m.Release()
		return p.SendValue(root, time.Since(m.Value.(time.Time)))
	}).Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	sleeper := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		m.Release()
		if err := p.SendValue(waiter, time.Now()); err != nil {
			return err
		}
		time.Sleep(nap)
		return proc.ErrDone
	})
	waits := make([]time.Duration, r.n)
	for i := range waits {
		if err := startAndWake(p, sleeper); err != nil {
			return err
		}
		if waits[i], err = proc.RecvAs[time.Duration](p, xtc.Forever); err != nil {
			return err
		}
	}
	r.value = p99(waits)
	return nil
}
