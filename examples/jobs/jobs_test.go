package main

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func Example() {
	if err := run(context.Background(), os.Stdout); err != nil {
		fmt.Println(err)
	}
	// Output:
	// works: done at attempt 1
	// panics once: done at attempt 2
	// fails twice: done at attempt 3
	// always fails: 3 attempts failed, the last with: unavailable
}

func TestBackoffDoubles(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		jobs := looptest.Start(t, p, config{work: work, workers: 1, attempts: 3, limit: 1, backoff: time.Second})
		start := time.Now()
		_, err := submit.Call(p, jobs, "fails twice")
		looptest.OK(t, err)
		looptest.Equal(t, time.Since(start), 3*time.Second)
	})
}

func TestLimitsAndAbandonedJobs(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		slow := func(ctx context.Context, input string, _ int) (string, error) {
			return input, proc.From(ctx).Sleep(time.Minute)
		}
		jobs := looptest.Start(t, p, config{work: slow, workers: 1, attempts: 1, limit: 3})
		impatient, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		start := time.Now()
		submit.Go(p, jobs, "first")
		submit.Go(impatient, jobs, "skipped")
		last := submit.Go(p, jobs, "last")
		_, err := submit.Call(p, jobs, "refused")
		looptest.Is(t, err, xtc.ErrFull)
		_, err = last.Wait(p)
		looptest.OK(t, err)
		looptest.Equal(t, time.Since(start), 2*time.Minute)
	})
}
