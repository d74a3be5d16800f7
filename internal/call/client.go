package call

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// Target returns why p cannot be called, or nil.
func Target(p *core.Proc) error {
	switch {
	case p != nil && serverOf(p) != nil:
		return nil
	case p.Accepting():
		return errs.Unhandled
	}
	return errs.NoProc
}

func size(r Request) int {
	if b := r.Buf(); b != nil {
		return len(b.Bytes())
	}
	return 0
}

// Post queues r, which has been aimed, waiting under ctx for room.
func Post(ctx context.Context, r Request) error {
	c := r.Header()
	to, from := c.To, c.From
	err := to.SendTurn(from, r, size(r))
	if err == nil || !errors.Is(err, errs.Full) {
		return err
	}
	w := core.WaiterOf(ctx, from, to.Loop())
	defer w.Close()
	if w.Depend(&core.Edge{To: to}) {
		defer w.Undepend()
		if w.Deadlocked() {
			return errs.Deadlock
		}
	}
	return to.SendTurnWait(ctx, from, r, size(r))
}

// Do makes the call r, which has been aimed, and returns its error.
func Do(r Request) error {
	c := r.Header()
	to := c.To
	if serverOf(to).Inline && to.Claim() {
		c.State.Store(inline)
		to.RunInline(c.From, r)
		if c.Answered() {
			return c.err
		}
	}
	w := core.WaiterOf(c.Ctx, c.From, to.Loop())
	defer w.Close()
	if c.is(inline) {
		// The answer was deferred. Whoever claims it from now on needs someone to wake.
		if !c.listen(w.Waker()) {
			return c.err
		}
	} else {
		c.Notify = w.Waker()
	}
	if w.Depend(&c.Edge) {
		defer w.Undepend()
		if w.Deadlocked() && c.Leave() {
			return errs.Deadlock
		}
	}
	if !c.Started() && !c.Answered() {
		if err := to.SendTurnWait(c.Ctx, c.From, r, size(r)); err != nil {
			return err
		}
	}
	for !c.Answered() {
		if err := w.Park(c.Method.name); err != nil && c.Leave() {
			return err
		}
	}
	return c.err
}

// listen turns an inline call into an ordinary one, unless it has been answered.
func (c *Call) listen(l Listener) bool {
	c.Notify = l
	return c.State.And(^uint32(inline))&answered == 0
}
