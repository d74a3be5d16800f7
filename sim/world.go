package sim

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/simdisk"
	"github.com/goxtc/goxtc/internal/simnet"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// grace is the virtual time that a shutdown gets, as in proc.Run.
const grace = 30 * time.Second

// A world is one run. It is its loop's core.Simulator.
type world struct {
	*config
	seed         uint64
	t            *testing.T
	failedBefore bool
	loop         *core.Loop
	recording    *core.Recording
	root         *core.Proc
	net          *simnet.Network
	disk         *simdisk.Disk
	steps        atomic.Int64
	calm         atomic.Bool // no more faults
	over         atomic.Bool // the shutdown has ended
	arrival      chan struct{}

	// Processes that have left the simulation's control run beside each other, so
	// even the generators need the lock. Nothing blocks while holding it.
	mu           sync.Mutex
	tasks        map[int64]*task // by goroutine
	forks        int
	ready        []*task // by id
	settling     []*task
	running      *task
	delayedUntil time.Time // the end of the latest delay
	streams      map[string]*rand.Rand
	failure      *Failure
}

// stream returns the generator for one kind of choice. The lock is held.
func (w *world) stream(name string) *rand.Rand {
	r := w.streams[name]
	if r == nil {
		h := fnv.New64a()
		h.Write([]byte(name))
		r = rand.New(rand.NewPCG(w.seed*0x9e3779b97f4a7c15, h.Sum64())) // neighbouring seeds start far apart
		w.streams[name] = r
	}
	return r
}

// run is the bubble's main goroutine, and the scheduler.
func (w *world) run(root proc.Func) {
	w.arrival = make(chan struct{}, 1)
	w.tasks, w.streams = map[int64]*task{}, map[string]*rand.Rand{}
	c := core.Config{Logger: slog.New(slog.NewTextHandler((*logWriter)(w), &slog.HandlerOptions{ReplaceAttr: terse}))}
	for _, opt := range w.config.loop {
		if opt != nil {
			opt(&c)
		}
	}
	c.Simulator, c.Workers = w, 1
	w.recording = core.NewRecording(keptEvents, 1)
	w.loop = core.NewLoop(c)
	w.net = simnet.New(w.loop, w.netFaults, w.draw, func(event string) { w.note(event, nil) })
	w.disk = simdisk.New(w.loop, w.diskFaults, w.draw, func(event string) { w.note(event, nil) })
	w.exempt()
	if w.leaks {
		defer w.checkLeaks(buf.Track(w.owns))
	}
	pid, err := root.Start(context.Background(), proc.WithLoop((*xtc.Loop)(w.loop)))
	if w.root = core.PID(pid).Proc(); err != nil {
		w.fail(err)
	}
	go w.SimGo(nil, w.conclude)()
	w.schedule()
}

// conclude waits for root and shuts the loop down.
func (w *world) conclude() {
	defer w.over.Store(true)
	w.mute()
	_ = w.root.Wait(context.Background()) // cannot fail under this context
	w.endFaults()
	ctx, cancel := context.WithTimeout(context.Background(), grace)
	defer cancel()
	if err := w.loop.Shutdown(ctx); err != nil {
		w.fail(fmt.Errorf("%w: %w", ErrLeak, err))
	}
}

// endFaults ends the random faults. The lock is not held.
func (w *world) endFaults() {
	w.calm.Store(true)
	w.net.Calm()
	w.disk.Calm()
}

// Exited is core.Simulator's.
func (w *world) Exited(p *core.Proc, reason error) {
	if p != w.root || reason == nil {
		return
	}
	w.checkTest()
	if e, ok := errors.AsType[*proc.PanicError](reason); ok {
		reason = fmt.Errorf("%w\n%s", reason, e.Stack)
	}
	w.fail(reason)
}

func (w *world) checkTest() {
	if !w.failedBefore && w.t.Failed() {
		w.fail(errors.New("the test failed"))
	}
}

// Recording is core.Simulator's.
func (w *world) Recording() *core.Recording { return w.recording }

// Rand is core.Simulator's.
func (w *world) Rand() uint64 { return w.draw("loop") }

func (w *world) draw(stream string) uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.stream(stream).Uint64()
}

func (w *world) checkLeaks(t *buf.Tracker) {
	left := t.Stop()
	var b strings.Builder
	for _, site := range slices.Sorted(maps.Keys(left)) {
		fmt.Fprintf(&b, "\n\t%d made at %s", left[site], site)
	}
	if len(left) > 0 {
		w.fail(fmt.Errorf("%w: Bufs were never released:%s", ErrLeak, b.String()))
	}
}

// A logWriter turns the loop's log into events.
type logWriter world

func (l *logWriter) Write(line []byte) (int, error) {
	(*world)(l).note("log "+strings.TrimSpace(string(line)), nil)
	return len(line), nil
}

// terse drops the time, which an event has, and stacks, which differ between runs.
func terse(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey || a.Key == "stack" {
		return slog.Attr{}
	}
	return a
}
