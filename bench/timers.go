package main

import (
	"errors"
	"time"

	"github.com/goxtc/goxtc/proc"
)

// A round keeps n/5 timers pending, and checks that cancelling works.
func timers() []workload {
	return []workload{{
		name: "timers", about: "setting and cancelling a timer among 100,000 pending", unit: nanoseconds,
		size: 500_000,
		entries: []entry{
			{name: goxtc, run: onLoop(timersProc)},
			{name: otp, erl: "timers"},
			{name: channels, run: timersAfterFunc},
		},
		targets: []target{faster(final, goxtc, 2, otp)},
	}}
}

var errTimerFired = errors.New("a cancelled or distant timer fired")

// timerDelay scatters deadlines over the second ten minutes from now.
func timerDelay(i int) time.Duration {
	return time.Duration(600_000+i*7919%600_000) * time.Millisecond
}

func timersProc(p *proc.Proc, r *round) error {
	for i := range r.n / 5 {
		p.After(timerDelay(i), false)
	}
	r.start()
	for i := range r.n {
		p.After(timerDelay(i), false).Stop()
	}
	r.stop(r.n)
	p.After(time.Millisecond, false).Stop()
	p.After(2*time.Millisecond, true)
	last, err := proc.RecvAs[bool](p, time.Minute)
	if err == nil && !last {
		return errTimerFired
	}
	return err
}

func timersAfterFunc(r *round) error {
	fire := func() {}
	for i := range r.n / 5 {
		time.AfterFunc(timerDelay(i), fire)
	}
	r.start()
	for i := range r.n {
		if !time.AfterFunc(timerDelay(i), fire).Stop() {
			return errTimerFired
		}
	}
	r.stop(r.n)
	return nil
}
