package placement

import (
	"context"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/timerq"
)

// This file lends packages cluster and clustertest what they need of the runtime: above all,
// waits and goroutines that a simulation can order.

// The types that packages xtc and proc declare theirs over.
type (
	Loop    = core.Loop
	Proc    = core.Proc
	PID     = core.PID
	Buf     = buf.Buf
	Options = core.Options
	Role    = core.Role
)

// Forever is a wait with no limit.
const Forever = timerq.Never

// A Cond is a condition variable. The lock that is given to Wait guards it.
type Cond struct{ waiters core.WaitList }

// Broadcast makes all that wait look again.
func (c *Cond) Broadcast() { c.waiters.WakeAll() }

// Wait returns once ready reports true, or with ErrTimeout after limit, or when ctx ends. Mu is
// held on entry, on return and for each call of ready.
func (c *Cond) Wait(ctx context.Context, l *Loop, mu sync.Locker, limit time.Duration, what string, ready func() bool) error {
	if ready() {
		return nil
	}
	w := core.NewWaiter(ctx, l)
	defer w.Close()
	return w.AwaitUntil(mu, &c.waiters, l.Deadline(limit), what, ready)
}

// Sleep waits for d, or until ctx ends.
func Sleep(ctx context.Context, l *Loop, d time.Duration) {
	w := core.NewWaiter(ctx, l)
	defer w.Close()
	for end := l.Deadline(d); w.ParkUntil(end, "time to pass") == nil; { //nolint:revive // the wait is the loop
	}
}

// Tasks is a sync.WaitGroup for the goroutines of a loop.
type Tasks struct {
	mu      sync.Mutex
	running int
	idle    Cond
}

// Go runs f.
func (t *Tasks) Go(l *Loop, f func()) {
	t.mu.Lock()
	t.running++
	t.mu.Unlock()
	l.Go(func() {
		defer func() {
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.running--; t.running == 0 {
				t.idle.Broadcast()
			}
		}()
		f()
	})
}

// Wait returns once all have returned.
func (t *Tasks) Wait(l *Loop) {
	t.mu.Lock()
	defer t.mu.Unlock()
	_ = t.idle.Wait(context.Background(), l, &t.mu, Forever, "goroutines to end", func() bool { return t.running == 0 })
}

// Forward is proc.SendWait for a message that keeps its sender, from. On an error b is still
// the caller's.
func Forward(ctx context.Context, from, to *Proc, b Buf, v any) error {
	var s call.Sending
	s.Mail.Load(from, b, v)
	err := call.Target{Proc: to}.Send(ctx, nil, &s)
	if err != nil {
		b.Restore()
	}
	return err
}
