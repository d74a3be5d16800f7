package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"time"
)

const (
	callers   = 256
	stateSize = 200
	roundTime = 500 * time.Millisecond
	timeout   = time.Minute // of each request
)

// A load is some callers, each of which makes one request after another to a random key.
type load struct {
	callers, keys int
	time          time.Duration
}

func workloads(db database, scale float64) []workload {
	scaled := func(n int) int { return max(2, int(float64(n)*scale)) }
	d, keys, million := time.Duration(scale*float64(roundTime)), scaled(10_000), scaled(1_000_000)
	many, hot, lone := load{callers, keys, d}, load{callers, 1, d}, load{1, keys, d}
	byHand := func(l load) entry {
		return entry{"by hand", func(ctx context.Context) (contender, error) {
			t, err := db.newTable(ctx, l.keys)
			return &baseline{table: t, load: l}, err
		}}
	}
	with := func(name string, s servers) entry {
		return entry{name, func(ctx context.Context) (contender, error) { return s.prepare(ctx, db) }}
	}
	updates := func(l load) entry { return with("goxtc", servers{load: l}) }
	return []workload{
		{"updates", "200 B, 256 callers, 10,000 keys", db.target(), [2]entry{updates(many), byHand(many)}},
		{"one-key", "the same on one key", 20, [2]entry{updates(hot), byHand(hot)}},
		{"one-caller", "the same from one caller", 0.8, [2]entry{updates(lone), byHand(lone)}},
		{"request-ids", "updates, each under a new request ID", 0, [2]entry{with("goxtc", servers{load: many, ids: true}), byHand(many)}},
		{"messages", "256 in flight, of which each makes an update and sends the next", 0.5, [2]entry{
			with("messages", servers{load: many, chain: byMessage}), with("updates", servers{load: many}),
		}},
		{"million-keys", "an update of a key that is not in memory, of a million or of 10,000", 0, [2]entry{
			with("a million", servers{load: many, cold: million}), with("10,000", servers{load: many, cold: keys}),
		}},
		{"million-timers", "256 timers in flight, of which each sets the next, with a million more pending or none", 0, [2]entry{
			with("a million", servers{load: many, chain: byTimer, pending: million}), with("none", servers{load: many, chain: byTimer}),
		}},
	}
}

func key(n int) string { return strconv.Itoa(n) }

// A tally checks that each update's answer, which is its key's count, comes once and leaves no gap.
type tally struct{ counts map[int]int }

type answer struct{ key, count int }

func (t *tally) check(answers []answer) error {
	if t.counts == nil {
		t.counts = map[int]int{}
	}
	slices.SortFunc(answers, func(a, b answer) int { return a.count - b.count })
	for _, a := range answers {
		if t.counts[a.key]++; t.counts[a.key] != a.count {
			return fmt.Errorf("key %d answered %d in place of %d", a.key, a.count, t.counts[a.key])
		}
	}
	return nil
}

// random gives a key until l's time is up, and each caller one at least.
func (l load) random() func(n int) (int, bool) {
	end := time.Now().Add(l.time)
	return func(n int) (int, bool) { return rand.IntN(l.keys), n == 0 || time.Now().Before(end) }
}

// drive has each caller update the keys that next gives it, which gets the number that it has done.
func (l load) drive(ctx context.Context, t *tally, next func(int) (int, bool), update func(context.Context, int) (int, error)) (sample, error) {
	times, answers, errs := make([][]time.Duration, l.callers), make([][]answer, l.callers), make([]error, l.callers)
	began := time.Now()
	var wg sync.WaitGroup
	for i := range l.callers {
		wg.Go(func() {
			for k, ok := next(0); ok && errs[i] == nil; k, ok = next(len(times[i])) {
				sent, a := time.Now(), answer{key: k}
				ctx, cancel := context.WithTimeout(ctx, timeout)
				a.count, errs[i] = update(ctx, k)
				cancel()
				times[i], answers[i] = append(times[i], time.Since(sent)), append(answers[i], a)
			}
		})
	}
	wg.Wait()
	elapsed := time.Since(began)
	if err := errors.Join(errs...); err != nil {
		return sample{}, err
	}
	return newSample(slices.Concat(times...), elapsed), t.check(slices.Concat(answers...))
}

type baseline struct {
	table
	load  load
	tally tally
}

func (b *baseline) round(ctx context.Context) (sample, error) {
	return b.load.drive(ctx, &b.tally, b.load.random(), b.update)
}
