package sim

import (
	"errors"
	"reflect"
	"testing"
	"time"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Expect returns the Value of p's next message, and releases its Buf. It fails the
// test unless that message comes within d and the Value is a T. Like the other probes
// it is for p's own goroutine, in a simulation or not.
func Expect[T any](tb testing.TB, p *proc.Proc, d time.Duration) T {
	tb.Helper()
	m := ExpectMsg(tb, p, d)
	defer m.Release()
	v, ok := m.Value.(T)
	if !ok {
		tb.Fatalf("expected a %v, got %T %[2]v from %v", reflect.TypeFor[T](), m.Value, m.From)
	}
	return v
}

// ExpectMsg returns p's next message, and fails the test unless it comes within d.
func ExpectMsg(tb testing.TB, p *proc.Proc, d time.Duration) proc.Msg {
	tb.Helper()
	m, err := p.RecvTimeout(d)
	if err != nil {
		tb.Fatalf("expected a message within %v: %v", d, err)
	}
	return m
}

// ExpectSilence waits for d, and fails the test if p has or gets a message.
func ExpectSilence(tb testing.TB, p *proc.Proc, d time.Duration) {
	tb.Helper()
	m, err := p.RecvTimeout(d)
	defer m.Release()
	if err == nil {
		tb.Fatalf("expected silence for %v, got %d bytes and %T %[3]v from %v", d, m.Len(), m.Value, m.From)
	} else if !errors.Is(err, xtc.ErrTimeout) {
		tb.Fatalf("expected silence for %v: %v", d, err)
	}
}
