// Package xtc holds what every other package of goxtc shares: the [Loop] that
// runs processes, the owned buffer [Buf], and the errors.
//
// Most programs start with proc.Run or sup.Run, which make a loop and shut it
// down. Call [NewLoop] to run processes inside a larger program.
//
// The design is that of libxtc, an actor runtime for C.
package xtc

import (
	"context"
	"log/slog"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/stall"
)

// A Loop schedules processes. It runs from [NewLoop] until [Loop.Shutdown], and
// uses no CPU while its processes are idle.
type Loop core.Loop

// An Option configures a Loop.
type Option func(*core.Config)

// WithWorkers sets how many handlers run at once when none blocks, up to 4096.
// The default, also for n < 1, is GOMAXPROCS. It is not a limit on concurrency:
// a worker that blocks is replaced.
func WithWorkers(n int) Option { return func(c *core.Config) { c.Workers = n } }

// WithLogger sets where crashes are reported. The default is [slog.Default].
func WithLogger(l *slog.Logger) Option { return func(c *core.Config) { c.Logger = l } }

// WithMaxProcs makes a start fail with [ErrLimit] while n processes exist. The
// default, also for n < 1, is no limit.
func WithMaxProcs(n int) Option { return func(c *core.Config) { c.MaxProcs = n } }

// WithStallThreshold sets how long a handler's turn, an Init, a process's wait on a call or for
// room, or a Shutdown may last before the loop logs who holds it up. Nothing is interrupted. The
// default, also for d <= 0, is 10 s, and the least is 10 ms. [Forever] turns the reports off.
func WithStallThreshold(d time.Duration) Option { return func(c *core.Config) { c.StallAfter = d } }

// NewLoop returns a running loop.
func NewLoop(opts ...Option) *Loop {
	var c core.Config
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	l := core.NewLoop(c)
	stall.Watch(l, c.StallAfter)
	return (*Loop)(l)
}

// Shutdown stops every process with [ErrShutdown], leaving supervised ones to
// their supervisor, and waits. From then on a start fails with [ErrClosed].
//
// If ctx ends first, Shutdown kills the processes that are still running and
// returns an error that names them. It may be called again to wait for those.
// One of l's own processes would wait for itself: it only begins the shutdown, and gets
// an error that matches svr.ErrDeadlock.
func (l *Loop) Shutdown(ctx context.Context) error {
	defer stall.WatchShutdown((*core.Loop)(l))()
	return (*core.Loop)(l).Shutdown(ctx)
}

// Observe makes the loop keep, from now on, the records that cost a little for each
// message: those of proc.Info and of package observe, which calls it.
func (l *Loop) Observe() { (*core.Loop)(l).Observe() }

// Stats are the counters of a Loop.
type Stats struct {
	_         struct{}
	Procs     int    // processes now
	Timers    int    // timers and timeouts now pending
	Spawned   uint64 // processes ever started
	Dropped   uint64 // mail that was accepted and will never be handled, here or by the node that it was sent to
	Handovers uint64 // times that a blocked worker's queue passed to another
}

// Stats reads the loop's counters, without stopping it.
func (l *Loop) Stats() Stats {
	s := (*core.Loop)(l).Stats()
	return Stats{Procs: s.Procs, Timers: s.Timers, Spawned: s.Spawned, Dropped: s.Dropped, Handovers: s.Handovers}
}
