package call

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// Post queues r, which has been aimed, waiting under ctx for room.
func Post(ctx context.Context, r Request, size int) error {
	c := r.Header()
	to, from := c.To, c.From
	to.Loop().CountMoved(size)
	err := to.SendTurn(from, r, size)
	if err == nil || !errors.Is(err, errs.Full) {
		return err
	}
	w := core.WaiterOf(ctx, from, to.Loop())
	defer w.Close()
	if w.Depend(&core.Edge{To: to}) && w.Deadlocked() {
		return errs.Deadlock
	}
	return to.SendTurnWait(ctx, from, r, size)
}

// Begin queues the call r, which has been aimed, for w to wait for. If e is not nil it
// is r as well, whose handler answers by returning, and may have done so by the end.
func Begin(w *core.Waiter, c *Call, r Request, e core.Errand, size int) error {
	c.Notify = w.Waker()
	if w.Depend(&c.Edge) && w.Deadlocked() {
		return errs.Deadlock
	}
	l, method := c.To.Loop(), &c.Method.Label
	observed := l.Observer() != nil
	if observed {
		l.CountMoved(size)
	}
	deputized := e != nil && w.Deputize(c.To, e, method)
	if observed && !c.Answered() {
		w.NoteCall(&c.Edge, method)
	}
	if deputized {
		return nil
	}
	err := c.To.SendTurnWait(c.Ctx, c.From, r, size)
	if err != nil && observed {
		w.NoteCall(nil, method)
	}
	return err
}
