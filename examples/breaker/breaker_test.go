package main

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func succeed() error { return nil }
func fail() error    { return errDown }

func TestDemo(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var out strings.Builder
		looptest.OK(t, demo(p, &out))
		looptest.Equal(t, out.String(), `request 1: service is down
request 2: service is down
request 3: refused
request 4: service is down
request 5: refused
request 6: ok
request 7: ok
`)
	})
}

func TestOnlyFailuresInARowCount(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		_, err := Breaker{}.Start(p)
		looptest.Is(t, err, xtc.ErrInvalid)
		b := looptest.Start(t, p, Breaker{2, time.Second})
		for range 3 {
			looptest.Is(t, Do(p, b, fail), errDown)
			looptest.OK(t, Do(p, b, succeed))
		}
		// A success that was allowed before the breaker opened does not close it.
		looptest.OK(t, Do(p, b, func() error {
			looptest.Is(t, Do(p, b, fail), errDown)
			looptest.Is(t, Do(p, b, fail), errDown)
			return nil
		}))
		looptest.Is(t, Do(p, b, succeed), ErrOpen)
	})
}

func TestOthersWaitForTheTrial(t *testing.T) {
	for name, c := range map[string]struct {
		takes, waits time.Duration
		trial, other error
	}{
		"succeeds": {time.Millisecond, time.Millisecond, nil, nil},
		"fails":    {time.Millisecond, time.Millisecond, errDown, ErrOpen},
		"hangs":    {time.Hour, time.Second, nil, ErrOpen},
	} {
		t.Run(name, func(t *testing.T) {
			looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
				b := looptest.Start(t, p, Breaker{1, time.Second})
				looptest.Is(t, Do(p, b, fail), errDown)
				time.Sleep(2 * time.Second)
				trial := make(chan error)
				go func() { trial <- Do(t.Context(), b, func() error { time.Sleep(c.takes); return c.trial }) }()
				synctest.Wait()
				began := time.Now()
				looptest.Is(t, Do(p, b, succeed), c.other)
				looptest.Equal(t, time.Since(began), c.waits)
				looptest.Is(t, <-trial, c.trial)
			})
		})
	}
}

func TestACrowdDoesNotKeepTheReportOut(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		b := looptest.Start(t, p, Breaker{1, time.Second}, proc.WithMailboxCap(maxWaiting+1))
		looptest.Is(t, Do(p, b, fail), errDown)
		time.Sleep(2 * time.Second)
		looptest.OK(t, Do(p, b, func() error {
			for range maxWaiting {
				allow.Go(p, b, struct{}{})
			}
			looptest.Is(t, Do(p, b, succeed), ErrOpen)
			return nil
		}))
		looptest.OK(t, Do(p, b, succeed))
	})
}
