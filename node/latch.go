package node

import (
	"context"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
)

// A latch is set once, and can be waited for in a simulation too.
type latch struct {
	mu      sync.Mutex
	done    bool
	waiters core.WaitList
}

func (t *latch) set() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done = true
	t.waiters.WakeAll()
}

// wait returns at once for a nil latch.
func (t *latch) wait(ctx context.Context, loop *core.Loop, what string) error {
	if t == nil {
		return nil
	}
	w := core.NewWaiter(ctx, loop)
	defer w.Close()
	t.mu.Lock()
	defer t.mu.Unlock()
	return w.Await(&t.mu, &t.waiters, what, func() bool { return t.done })
}
