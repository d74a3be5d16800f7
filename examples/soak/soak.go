package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	tnt "github.com/goxtc/goxtc/examples/internal/tnt/server"
)

const (
	overload = 10               // times the usual load
	patience = 45 * time.Second // a longer wait for a server is a hang
)

// A plan is a run in rounds. The first quarter warms up. The last has no kills, which
// would hide what piles up in a process, and excuse a dropped client.
type plan struct {
	length time.Duration
	rounds int // a multiple of 4
	seed   uint64

	// Tests plant faults with these.
	afterRound  func()
	beforeAudit func(*service)
}

// limit is how long the servers bear with a stalled or silent client.
func (p plan) limit() time.Duration { return min(p.length/time.Duration(2*p.rounds), 2*time.Second) }

// A round is a stretch of load, which ends with every connection closed.
type round struct {
	plan
	ctx   context.Context // ends with the round
	calm  bool
	fail  func(error)
	seeds *rand.Rand
	tasks sync.WaitGroup
}

func (p plan) run(ctx context.Context, out io.Writer) (err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	dir, err := os.MkdirTemp("", "soak")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	services := []*service{newRexis(p), newKaka(p, dir), newTnt(p, false)}
	if why := tnt.ProbeRing(ctx); why == nil {
		services = append(services, newTnt(p, true))
	} else {
		fmt.Fprintln(out, "tnt on io_uring is left out:", why)
	}
	for _, s := range services {
		if err := s.start(ctx, fail); err != nil {
			return fmt.Errorf("%s: %w", s.name, err)
		}
		defer func() { err = errors.Join(err, s.stop()) }()
	}

	var samples []sample
	var loaded time.Duration
	start, seeds := time.Now(), rand.New(rand.NewPCG(p.seed, 0))
	for i := range p.rounds {
		// Rounds shrink to make up for the pauses between them, but only so far.
		length := max((p.length-time.Since(start))/time.Duration(p.rounds-i), p.limit())
		r := &round{plan: p, calm: i >= p.rounds*3/4, fail: fail, seeds: seeds}
		r.play(ctx, length, services)
		loaded += length
		if ctx.Err() != nil {
			return fmt.Errorf("round %d: %w", i+1, context.Cause(ctx))
		}
		for _, s := range services {
			if err := s.settle(); err != nil {
				return fmt.Errorf("round %d: %s: %w", i+1, s.name, err)
			}
		}
		if p.afterRound != nil {
			p.afterRound()
		}
		samples = append(samples, measure())
	}
	for _, s := range services {
		if p.beforeAudit != nil {
			p.beforeAudit(s)
		}
		err = errors.Join(err, s.audit(ctx))
	}
	return errors.Join(err, context.Cause(ctx), reportCounts(out, services, loaded), reportGrowth(out, samples))
}

func (r *round) play(ctx context.Context, length time.Duration, services []*service) {
	var cancel func()
	r.ctx, cancel = context.WithTimeout(ctx, length)
	defer cancel()
	for _, s := range services {
		for i, c := range s.clients {
			r.spawn(s, func(rng *rand.Rand) error { return r.work(s, c, i%2 == 0, rng) })
		}
		r.repeat(s, r.limit(), func(*rand.Rand) error { return r.stall(s) })
		r.repeat(s, r.limit(), func(rng *rand.Rand) error { return r.trail(s, rng) })
		r.repeat(s, 100*time.Millisecond, func(rng *rand.Rand) error { return r.babble(s, rng) })
		if !r.calm {
			for _, v := range s.victims {
				r.repeat(s, min(v.gap, length/2), func(rng *rand.Rand) error { return r.kill(s, v, rng) })
			}
		}
	}
	r.tasks.Wait()
}

func (r *round) spawn(s *service, f func(*rand.Rand) error) {
	rng := rand.New(rand.NewPCG(r.seeds.Uint64(), 0))
	r.tasks.Go(func() {
		if err := f(rng); err != nil {
			r.fail(fmt.Errorf("%s: %w", s.name, err))
		}
	})
}

// repeat runs f at least once, after random pauses with a mean of gap.
func (r *round) repeat(s *service, gap time.Duration, f func(*rand.Rand) error) {
	r.spawn(s, func(rng *rand.Rand) error {
		for r.sleep(upTo(rng, gap)); ; {
			if err := f(rng); err != nil || !r.sleep(upTo(rng, 2*gap)) {
				return err
			}
		}
	})
}

// sleep reports whether the round is still on.
func (r *round) sleep(d time.Duration) bool {
	select {
	case <-r.ctx.Done():
	case <-time.After(d):
	}
	return r.ctx.Err() == nil
}

func upTo(rng *rand.Rand, d time.Duration) time.Duration { return time.Duration(rng.Int64N(int64(d))) }

// eventually waits for cond, which what describes.
func eventually(what string, cond func() bool) error {
	for end := time.Now().Add(patience); !cond(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			return fmt.Errorf("waited %v for %s", patience, what)
		}
	}
	return nil
}
