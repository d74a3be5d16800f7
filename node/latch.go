package node

import (
	"context"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
)

// A latch is set once, and can be waited for in a simulation too.
type latch struct {
	mu     sync.Mutex
	done   bool
	wakers []core.Waker
}

func (t *latch) set() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, w := range t.wakers {
		w.Wake()
	}
	t.done, t.wakers = true, nil
}

// wait returns at once for a nil latch.
func (t *latch) wait(ctx context.Context, loop *core.Loop, what string) (err error) {
	if t == nil {
		return nil
	}
	w := core.NewWaiter(ctx, loop)
	defer w.Close()
	me := w.Waker()
	t.mu.Lock()
	defer t.mu.Unlock()
	t.wakers = append(t.wakers, me)
	defer func() { t.wakers = without(t.wakers, me) }()
	for !t.done && err == nil {
		t.mu.Unlock()
		err = w.Park(what)
		t.mu.Lock()
	}
	if t.done {
		return nil
	}
	return err
}

func without[T comparable](s []T, v T) []T {
	if i := slices.Index(s, v); i >= 0 {
		return slices.Delete(s, i, i+1)
	}
	return s
}
