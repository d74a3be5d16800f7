package batch

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestCallResults(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		lt.Equal(t, Call(p, func() error { return errDevice }), errDevice)
		lt.OK(t, Call(context.Background(), func() error { return nil }))
		for _, f := range []func() error{nil, func() error { runtime.Goexit(); return nil }} {
			err := Call(p, f)
			_, panicked := errors.AsType[*proc.PanicError](err)
			lt.Equal(t, panicked, true)
			lt.Is(t, err, ErrInUse)
		}
		ctx, cancel := context.WithCancel(p)
		cancel()
		lt.Equal(t, Call(ctx, nil), context.Canceled)
	})
}

func TestAbandonedCallsAreBounded(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		hung := make(chan error)
		call := func() error {
			ctx, cancel := context.WithTimeout(p, time.Second)
			defer cancel()
			return Call(ctx, func() error { return <-hung })
		}
		for range maxBlocked {
			lt.Is(t, call(), ErrInUse, context.DeadlineExceeded)
		}
		err := call()
		close(hung)
		lt.Is(t, err, xtc.ErrLimit)
		lt.Equal(t, errors.Is(err, ErrInUse), false)
		synctest.Wait()
		lt.OK(t, call())
	})
}

// stallsNobody has a handler wait, on a loop's only worker, for what another does.
// It then has one killed in a wait that nothing else ends.
func stallsNobody(t *testing.T, wait func(context.Context) error, signal func()) {
	t.Helper()
	lt.Run(t, func(p *proc.Proc) {
		other := lt.Start(t, p, proc.Handler(func(*proc.Proc, proc.Msg) error { signal(); return nil }))
		results, waiting := make(chan error, 1), make(chan bool, 1)
		waiter := lt.Start(t, p, proc.Handler(func(q *proc.Proc, m proc.Msg) error {
			if m.Value == true {
				_ = q.SendValue(other, 0)
			} else {
				waiting <- true
			}
			results <- wait(context.WithoutCancel(q))
			return nil
		}))
		lt.OK(t, p.SendValue(waiter, true))
		lt.OK(t, <-results)
		lt.OK(t, p.SendValue(waiter, false))
		<-waiting
		waiter.Kill()
		lt.Is(t, <-results, xtc.ErrKilled)
	}, xtc.WithWorkers(1))
}

func TestCallStallsNobody(t *testing.T) {
	done := make(chan error)
	defer close(done)
	stallsNobody(t, func(ctx context.Context) error { return Call(ctx, func() error { return <-done }) }, func() { done <- nil })
}
