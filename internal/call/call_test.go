package call

import (
	"context"
	"errors"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

func TestMain(m *testing.M) {
	// Package proc would set this, but it imports the package under test.
	core.Public.Context = func(p *core.Proc) context.Context { return p.StopContext() }
	goleak.VerifyTestMain(m)
}

// newCall returns a call as it is once it has been sent.
func newCall(ctx context.Context, to *core.Proc) *Typed[int, int] {
	c := New[int, int](ctx, nil, new(Method), nil, false)
	c.to.Store(to)
	return c
}

type idle struct{}

func (idle) Handle(_, _ *core.Proc, _ buf.Buf, _ any) error { return nil }

func testServer(t *testing.T) *core.Proc {
	l := core.NewLoop(core.Config{})
	t.Cleanup(func() { _ = l.Shutdown(context.Background()) })
	p, err := core.Spawn(context.Background(), idle{}, &core.Options{Loop: l})
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestOneOfAnswerFailureAndLeavingWins(t *testing.T) {
	to, failure := testServer(t), errors.New("failure")
	for range 5000 {
		c := newCall(context.Background(), to)
		var answered, left bool
		var wg sync.WaitGroup
		wg.Go(func() { answered = c.Start() && c.Reply().Send(new(7), nil) == nil })
		wg.Go(func() { c.Fail(failure) })
		wg.Go(func() { left = c.Leave() })
		wg.Wait()
		failed := errors.Is(c.Result(), failure)
		if answered && (failed || left) || left == c.Answered() || !answered && failed == left || answered != (c.Resp == 7) {
			t.Fatalf("answered %v with %d, failed %v, left %v", answered, c.Resp, failed, left)
		}
	}
}

func TestCallThatWasLeftNeverStarts(t *testing.T) {
	c := newCall(context.Background(), testServer(t))
	if !c.Leave() || c.Leave() || c.Start() || c.Started() {
		t.Error("it was left twice, or started")
	}
	if err := c.Reply().Send(new(1), nil); !errors.Is(err, errs.Closed) {
		t.Errorf("a late answer: %v", err)
	}
}

// A counting context counts how often it is asked for its error.
type counting struct {
	context.Context
	asked int
}

func (c *counting) Err() error {
	c.asked++
	return nil
}

func TestErrAsksEachParentOnce(t *testing.T) {
	to, root := testServer(t), &counting{Context: context.Background()}
	ctx := context.Context(root)
	for range 20 {
		ctx = newCall(ctx, to)
	}
	if err := ctx.Err(); err != nil || root.asked != 1 {
		t.Errorf("%v, after %d looks at the root", err, root.asked)
	}
}

func TestChainOfCastsStaysShortAndKeepsItsEnds(t *testing.T) {
	type key int
	const hops = 10_000
	ctx := context.Background()
	for i := range hops {
		ctx = newHop(context.WithValue(ctx, key(i), i))
	}
	kept := 0
	for i := range hops {
		if ctx.Value(key(i)) == i {
			kept++
		} else if i < keptHops || i >= hops-keptHops {
			t.Errorf("the value of hop %d is gone", i)
		}
	}
	if kept > 4*keptHops {
		t.Errorf("%d values are kept", kept)
	}
}

type (
	namedAddr string
	listAddr  []string
)

func TestKeysTellAddressesApart(t *testing.T) {
	if keyOf(namedAddr("a")) == keyOf(namedAddr("b")) || keyOf(listAddr{"a"}) != keyOf(listAddr{"b"}) {
		t.Error("an address that can be compared must have a key of its own, and one that cannot, its type's")
	}
}
