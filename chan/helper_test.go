package xchan

import (
	"testing"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newQueue[T any](tb testing.TB, capacity int, values ...T) *Queue[T] {
	q, err := NewQueue[T](capacity)
	lt.OK(tb, err)
	for _, v := range values {
		lt.OK(tb, q.TrySend(v))
	}
	return q
}

func newDemand(tb testing.TB, capacity int) *Demand[int] {
	d, err := NewDemand[int](capacity)
	lt.OK(tb, err)
	return d
}

func errOf[T any](_ T, err error) error { return err }

// must returns v, and panics on an error, which fails the test.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// noMail fails the test if p has any.
func noMail(tb testing.TB, p *proc.Proc) {
	if m, err := p.RecvTimeout(0); err == nil {
		tb.Helper()
		tb.Fatalf("unexpected mail %+v", m.Value)
	}
}

// idle is a process that never receives.
func idle(p *proc.Proc) error {
	<-p.Done()
	return nil
}
