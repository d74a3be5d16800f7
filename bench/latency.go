package main

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// These repeat pingpong, call and echo with a reading of the clock after each trip,
// which is part of every contender's figure and would distort those workloads' own.
func latency() []workload {
	var ws []workload
	for _, percent := range []int{50, 99} {
		name, about := fmt.Sprint("-p", percent), fmt.Sprintf("p%d latency of ", percent)
		ws = append(ws, workload{
			name: "pingpong" + name, about: about + "a round trip between two Handlers", unit: nanoseconds,
			size: 200_000,
			entries: []entry{
				{name: goxtc, run: lapsOnLoop(percent, pingpongLaps)},
				{name: otp, erl: fmt.Sprint("latency 0 ", percent)},
				{name: channels, run: lapsOf(percent, pingpongChannelLaps)},
			},
		}, workload{
			name: "call" + name, about: about + "Method.Call from a Func", unit: nanoseconds,
			size: 200_000,
			entries: []entry{
				{name: goxtc, run: lapsOnLoop(percent, callLaps(false))},
				{name: goxtc + " Inline", run: lapsOnLoop(percent, callLaps(true))},
				{name: otp, erl: fmt.Sprint("latency 1 ", percent)},
				{name: channels, run: lapsOf(percent, callChannelLaps)},
			},
		}, workload{
			name: "echo" + name, about: about + "an echo: 64 connections, one frame in flight on each", unit: microseconds,
			size: 250 * echoConns, client: echoLaps(percent), entries: echoServers(0),
		})
	}
	return ws
}

// laps times trips that follow each other. The first tenth is a warm-up.
// latency:laps/3 does the same for Erlang.
type laps struct {
	began time.Time
	ended time.Duration // the last trip, since began
	times []time.Duration
}

func newLaps(n int) *laps {
	l := &laps{times: make([]time.Duration, n)}
	clear(l.times) // or a trip now and then pays for a page fault
	l.times, l.began = l.times[:0], time.Now()
	return l
}

// lap ends a trip, and reports whether another is wanted.
func (l *laps) lap() bool {
	now := time.Since(l.began)
	l.times, l.ended = append(l.times, now-l.ended), now
	return len(l.times) < cap(l.times)
}

// repeat does all the trips.
func (l *laps) repeat(trip func() error) error {
	for {
		if err := trip(); err != nil || !l.lap() {
			return err
		}
	}
}

func (l *laps) warm() []time.Duration { return l.times[len(l.times)/10:] }

func lapsOf(percent int, f func(*laps) error) func(*round) error {
	return func(r *round) error {
		l := newLaps(r.n)
		if err := f(l); err != nil {
			return err
		}
		r.value = float64(percentile(l.warm(), percent))
		return nil
	}
}

func lapsOnLoop(percent int, f func(*proc.Proc, *laps) error) func(*round) error {
	return onLoop(func(p *proc.Proc, r *round) error {
		return lapsOf(percent, func(l *laps) error { return f(p, l) })(r)
	})
}

func pingpongLaps(p *proc.Proc, l *laps) error {
	peer, err := proc.Handler(pong).Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	done := make(chan error, 1)
	pinger, err := proc.Handler(func(p *proc.Proc, m proc.Msg) error {
		defer m.Release()
		if m.From == peer && !l.lap() {
			return finish(done, checkPayload(m.Bytes(), len(l.times)))
		}
		return p.Send(peer, m.Bytes())
	}).Start(p, proc.WithLink())
	if err != nil {
		return err
	}
	ball := newPayload(0)
	if err := p.Send(pinger, ball[:]); err != nil {
		return err
	}
	select {
	case err := <-done:
		return err
	case <-p.Done():
		return p.Err()
	}
}

func pingpongChannelLaps(l *laps) error {
	there, back := make(chan payload), make(chan payload)
	defer close(there)
	go pongChannel(there, back)
	b := newPayload(0)
	for more := true; more; more = l.lap() {
		there <- b
		b = <-back
	}
	return checkPayload(b[:], len(l.times))
}

func callLaps(inline bool) func(*proc.Proc, *laps) error {
	return func(p *proc.Proc, l *laps) error {
		add := svr.NewMethod[payload, int]("counter.add")
		pid, err := counterDef(add, inline).Start(p)
		if err != nil {
			return err
		}
		req, total := newPayload(1), 0
		err = l.repeat(func() (err error) {
			total, err = add.Call(p, pid, req)
			return err
		})
		return errors.Join(err, check("total", total, len(l.times)))
	}
}

func callChannelLaps(l *laps) error {
	requests := make(chan addRequest)
	defer close(requests)
	go countChannel(requests)
	req, total := addRequest{newPayload(1), make(chan int, 1)}, 0
	for more := true; more; more = l.lap() {
		requests <- req
		total = <-req.reply
	}
	return check("total", total, len(l.times))
}

// The client shares the cores with the server, so its own queueing is in the figure.
func echoLaps(percent int) func(*round, *server) error {
	return func(r *round, s *server) error {
		xs, err := newExchanges(s, 1)
		if err != nil {
			return err
		}
		var wg sync.WaitGroup
		times, errs := make([][]time.Duration, len(xs)), make([]error, len(xs))
		for i, x := range xs {
			wg.Go(func() {
				l := newLaps(max(1, r.n/len(xs)))
				errs[i] = l.repeat(x.do)
				times[i] = l.warm()
			})
		}
		wg.Wait()
		if err := errors.Join(errs...); err != nil {
			return err
		}
		r.value = float64(percentile(slices.Concat(times...), percent)) / float64(time.Microsecond)
		return nil
	}
}
