package placement

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// Holders are some of a Table's processes, running or starting, that will not be started again.
type Holders struct {
	table *Table
	slots []*slot
}

// Len returns how many there were.
func (h Holders) Len() int { return len(h.slots) }

// All yields each by itself, with its key.
func (h Holders) All(yield func(string, Holders) bool) {
	for i, s := range h.slots {
		if !yield(s.key, Holders{h.table, h.slots[i : i+1]}) {
			return
		}
	}
}

// Retire stops them so that no request fails, and waits for them as Wait does.
func (h Holders) Retire(ctx context.Context, limit time.Duration) bool {
	h.each(false, (*slot).retire)
	grace := min(limit/2, replyTime)
	if done := h.Wait(ctx, grace); done || core.Err(ctx) != nil {
		return done
	}
	h.each(false, func(_ *slot, p *core.Proc) { p.Stop(errs.Shutdown) })
	if limit != Forever {
		limit -= grace
	}
	return h.Wait(ctx, limit)
}

// Stop stops them at once, and gives up their starts.
func (h Holders) Stop(reason error) { h.each(true, func(_ *slot, p *core.Proc) { p.Stop(reason) }) }

// Kill kills them, and returns how many there still were.
func (h Holders) Kill() int { return h.each(true, func(_ *slot, p *core.Proc) { p.Kill() }) }

// each holds back the mail of those that are left, and calls stop for each, now or when it has
// started.
func (h Holders) each(abort bool, stop func(*slot, *core.Proc)) (left int) {
	for _, s := range h.slots {
		h.table.mu.Lock()
		p, st, state := s.proc, s.start, s.state
		if s.stop = stop; state == running {
			s.state = closing
		}
		h.table.mu.Unlock()
		if state >= exited {
			continue
		}
		if left++; st != nil && abort {
			st.cancel(ErrPass)
		} else if p != nil && (abort || state != starting) {
			stop(s, p)
		}
	}
	return left
}

// Wait reports whether all have exited within limit, and before ctx ended.
func (h Holders) Wait(ctx context.Context, limit time.Duration) bool {
	if len(h.slots) == 0 {
		return true
	}
	t, left := h.table, h.slots
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.emptied.Wait(ctx, t.loop, &t.mu, limit, "holders to exit", func() bool {
		for len(left) > 0 && left[0].state == gone {
			left = left[1:]
		}
		return len(left) == 0
	}) == nil
}
