// Package looptest gives tests a loop that cleans up after itself.
package looptest

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Patience bounds each wait, so that a hang fails with a message. In a bubble
// it is virtual.
const Patience = time.Minute

// New returns a loop that is shut down when the test ends. Its log is kept for
// [Log], and printed if the test fails.
func New(tb testing.TB, opts ...xtc.Option) *xtc.Loop {
	rec := new(recorder)
	rec.Handler = slog.NewTextHandler(rec, nil)
	l := xtc.NewLoop(append([]xtc.Option{xtc.WithLogger(slog.New(rec))}, opts...)...)
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		if err := l.Shutdown(ctx); err != nil {
			tb.Error(err)
		}
		if lines := rec.read(); tb.Failed() {
			for _, line := range lines[:min(len(lines), 10)] {
				tb.Log(line)
			}
		}
	})
	return l
}

// Log returns the records, as text, of a loop from [New].
func Log(l *xtc.Loop) []string { return (*core.Loop)(l).Logger().Handler().(*recorder).read() }

type recorder struct {
	slog.Handler
	mu    sync.Mutex
	lines []string
}

func (r *recorder) Write(line []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.lines = append(r.lines, string(line))
	return len(line), nil
}

func (r *recorder) read() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.lines)
}

// Run calls f in a process of a new loop, and waits for it. f may call Fatal.
func Run(tb testing.TB, f func(p *proc.Proc), opts ...xtc.Option) {
	tb.Helper()
	pid, err := proc.Spawn(context.Background(), func(p *proc.Proc) error {
		p.AtExit(func(reason error) {
			if reason != nil && !tb.Failed() {
				tb.Errorf("the test's process exited: %v", reason)
			}
		})
		f(p)
		return nil
	}, proc.WithLoop(New(tb, opts...)))
	OK(tb, err)
	OK(tb, pid.Wait(context.Background()))
}

// Bubble is Run in a [synctest] bubble, where f may call [synctest.Wait].
func Bubble(t *testing.T, f func(t *testing.T, p *proc.Proc), opts ...xtc.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { Run(t, func(p *proc.Proc) { f(t, p) }, opts...) })
}

// Start starts s, or fails the test.
func Start(tb testing.TB, ctx context.Context, s proc.Spec, opts ...proc.Option) proc.PID {
	tb.Helper()
	pid, err := s.Start(ctx, opts...)
	OK(tb, err)
	return pid
}

// Recv returns the oldest value of type T in p's mailbox, or fails the test.
func Recv[T any](tb testing.TB, p *proc.Proc) T {
	tb.Helper()
	v, err := proc.RecvAs[T](p, Patience)
	OK(tb, err)
	return v
}

// OK fails the test now if err is not nil.
func OK(tb testing.TB, err error) {
	if err != nil {
		tb.Helper()
		tb.Fatal(err)
	}
}

// Is fails the test now unless err matches every target.
func Is(tb testing.TB, err error, targets ...error) {
	tb.Helper()
	for _, target := range targets {
		if !errors.Is(err, target) {
			tb.Fatalf("got error %v, want %v", err, target)
		}
	}
}

// Equal fails the test now unless got is want.
func Equal[T comparable](tb testing.TB, got, want T) {
	if got != want {
		tb.Helper()
		tb.Fatalf("got %v, want %v", got, want)
	}
}

// Panics fails the test now unless f panics.
func Panics(tb testing.TB, f func()) {
	tb.Helper()
	if !panics(f) {
		tb.Fatal("no panic")
	}
}

func panics(f func()) (did bool) {
	defer func() { did = recover() != nil }()
	f()
	return false
}

// Heap returns the bytes in use once the collector has emptied the pools.
func Heap() int64 {
	for range 3 {
		runtime.GC()
	}
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}
