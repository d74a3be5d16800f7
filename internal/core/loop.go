package core

import (
	"context"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/park"
	"github.com/goxtc/goxtc/internal/sched"
	"github.com/goxtc/goxtc/internal/text"
	"github.com/goxtc/goxtc/internal/timerq"
	"github.com/goxtc/goxtc/internal/waits"
)

// maxWorkers bounds Config.Workers.
const maxWorkers = 4096

// Config is what a loop is made from. Zero fields get their defaults.
type Config struct {
	Workers   int
	MaxProcs  int
	Logger    *slog.Logger
	Simulator Simulator

	StallAfter time.Duration // for package stall
}

// A Loop holds processes and everything that they share.
type Loop struct {
	id        uint64 // random, so that PIDs differ across loops and programs
	simulator Simulator
	sched     *sched.Scheduler
	timers    *timerq.Queue
	logger    *slog.Logger
	shards    []shard
	maxProcs  int64
	quick     bool          // see park.Parker
	hooks     atomic.Uint32 // see hooks.go
	observer  atomic.Pointer[meter.Loop]
	locals    locals

	recordings recordings
	onActivity func()

	// These are of this loop only: a channel must not leave its synctest bubble.
	parkers, spareRunners sync.Pool

	_ [64]byte

	names       registry
	waits       waits.Monitor
	counted     atomic.Int64 // processes, if there is a limit
	proxies     atomic.Uint64
	observeOnce sync.Once
	switching   sync.Mutex // the flight recorder

	lost     loss.Log
	restarts atomic.Uint64

	closing   atomic.Bool
	remaining atomic.Int64 // processes that a closed loop waits for
}

// A shard lists some of a loop's processes, oldest first. A worker spawns into
// its own, so that workers do not contend.
type shard struct {
	mu      sync.Mutex
	procs   list.List[Proc]
	spawned uint64
	live    int
	closed  bool
	cursors []*cursor
	_       [64]byte
}

// NewLoop returns a loop with no processes, which runs no goroutine yet.
func NewLoop(c Config) *Loop {
	if c.Workers <= 0 {
		c.Workers = runtime.GOMAXPROCS(0)
	}
	c.Workers = min(c.Workers, maxWorkers)
	id := rand.Uint64() | 1
	if c.Simulator != nil {
		id = id>>16 | 1<<47 // PIDs then print alike in every run, and their text is as long
	}
	l := &Loop{
		id:        id,
		simulator: c.Simulator,
		sched:     sched.New(c.Workers),
		timers:    timerq.New(),
		logger:    c.Logger,
		shards:    make([]shard, c.Workers),
		quick:     !park.InBubble(),
		maxProcs:  int64(c.MaxProcs),
	}
	if c.Simulator != nil {
		l.hooks.Store(simulated)
		l.Record(c.Simulator.Recording())
	}
	l.waits.SimGo, l.waits.Rand = l.SimGo, l.Rand
	return l
}

// Logger returns the loop's logger.
func (l *Loop) Logger() *slog.Logger {
	if l.logger == nil {
		return slog.Default()
	}
	return l.logger
}

// Lost returns the record of mail that was accepted and reached no process.
func (l *Loop) Lost() *loss.Log { return &l.lost }

// ID returns the Loop of the Keys of l's processes.
func (l *Loop) ID() uint64 { return l.id }

// Submit runs t on the loop: next on this worker, if ctx's process is running on
// it, and otherwise on any.
func (l *Loop) Submit(ctx context.Context, t *sched.Task) {
	l.sched.Ready(From(ctx).workerOn(l).Place(), t, false)
}

// Go runs f on a goroutine that Shutdown waits for. The loop may be nil.
func (l *Loop) Go(f func()) {
	if l == nil {
		go f()
	} else {
		l.sched.Go(l.SimGo(f))
	}
}

// add gives p its serial number and lists it.
func (l *Loop) add(p, parent *Proc) error {
	if l.maxProcs > 0 && l.counted.Add(1) > l.maxProcs {
		l.counted.Add(-1)
		return fmt.Errorf("%w: %d processes", errs.Limit, l.maxProcs)
	}
	i := parent.workerOn(l).Place().Index()
	s := &l.shards[i]
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		l.uncount()
		return errs.Closed
	}
	p.serial = s.spawned*uint64(len(l.shards)) + uint64(i) + 1
	s.spawned++
	s.live++
	s.procs.Push(&p.node, p)
	s.mu.Unlock()
	return nil
}

// remove unlists p, and reports whether Shutdown waits for it.
func (l *Loop) remove(p *Proc) bool {
	s := &l.shards[l.shardOf(p.serial)]
	s.mu.Lock()
	for _, c := range s.cursors {
		if c.next == p {
			c.next = p.node.Next()
		}
	}
	s.procs.Remove(&p.node)
	s.live--
	closed := s.closed
	s.mu.Unlock()
	l.uncount()
	return closed
}

func (l *Loop) uncount() {
	if l.maxProcs > 0 {
		l.counted.Add(-1)
	}
}

// Procs returns the processes that have not exited.
func (l *Loop) Procs() (all []*Proc) {
	for i := range l.shards {
		s := &l.shards[i]
		s.mu.Lock()
		all = slices.AppendSeq(all, s.procs.All)
		s.mu.Unlock()
	}
	return all
}

// Stats are a loop's counters.
type Stats struct {
	Procs, Timers               int
	Spawned, Dropped, Handovers uint64
	Restarts                    uint64
}

// Stats reads the counters.
func (l *Loop) Stats() Stats {
	st := Stats{Timers: l.timers.Len(), Dropped: l.Lost().Total(), Handovers: l.sched.Handovers(), Restarts: l.restarts.Load()}
	for i := range l.shards {
		s := &l.shards[i]
		s.mu.Lock()
		st.Procs += s.live
		st.Spawned += s.spawned
		s.mu.Unlock()
	}
	return st
}

// Shutdown stops the loop's processes and waits for them and for its goroutines.
func (l *Loop) Shutdown(ctx context.Context) error {
	l.SimEnter("shutdown", nil)
	if !l.closing.Swap(true) {
		l.close()
	}
	if slices.ContainsFunc(l.Procs(), (*Proc).Running) {
		return fmt.Errorf("%w: the shutdown has begun, and a process cannot wait for its own loop", errs.Deadlock)
	}
	Block(ctx)
	select {
	case <-l.sched.Done():
		l.lost.Flush(l.Logger) // what was still following its address
		return nil
	case <-ctx.Done():
	}
	left := l.Procs()
	if len(left) == 0 {
		return nil
	}
	names := describe(left)
	for _, p := range left {
		p.Kill()
	}
	return fmt.Errorf("xtc: shutdown killed %s, still running: %w", names, Err(ctx))
}

// Closed reports whether Shutdown has begun.
func (l *Loop) Closed() bool {
	s := &l.shards[0]
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.closed
}

func (l *Loop) close() {
	l.remaining.Add(1)
	for i := range l.shards {
		s := &l.shards[i]
		s.mu.Lock()
		s.closed = true
		l.remaining.Add(int64(s.live))
		s.mu.Unlock()
	}
	for _, p := range l.Procs() {
		if !p.supervised {
			p.Stop(errs.Shutdown)
		}
	}
	l.countDown()
}

// countDown ends the loop with its last process, even if Shutdown has given up.
func (l *Loop) countDown() {
	if l.remaining.Add(-1) == 0 {
		l.locals.close()
		l.Lost().Flush(l.Logger)
		l.waits.Close()
		l.timers.Trim()
		l.sched.Close()
	}
}

// describe lists processes for an error message, named ones first.
func describe(procs []*Proc) string {
	var named, others []*Proc
	for _, p := range procs {
		if p.Name() != "" {
			named = append(named, p)
		} else {
			others = append(others, p)
		}
	}
	return text.List(append(named, others...), ", ", (*Proc).Label)
}
