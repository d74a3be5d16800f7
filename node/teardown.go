package node

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/xtc"
)

// tearDown tells all that depend on l. Nothing is delivered from it any more.
func (l *link) tearDown() {
	rt := l.route
	_ = l.after.wait(context.Background(), l.node.loop, "the old link to end")
	rt.mu.Lock()
	rt.retire(l)
	unsent, unconfirmed := slices.Clone(l.queue.next.mail), l.windows.unconfirmed()
	if l.saidBye && l.reader.heardEnd { // the peer answers a goodbye so, having read all before it
		unconfirmed = 0
	}
	dependents, admitted := l.windows.close()
	finishCalls := l.calls.close(l.queue.discard())
	monitors := l.watches.close()
	rt.mu.Unlock()

	if !errors.Is(l.err, xtc.ErrClosed) {
		l.node.links.broken.Add(1)
	}
	l.reportMail(unsent, unconfirmed-unsent.Total())
	for _, m := range monitors {
		m.Unwatch()
	}
	finishCalls()
	for _, t := range dependents {
		t.Notify()
	}
	for _, f := range admitted {
		f()
	}
	l.notified.set()
}

// reportMail logs the messages and casts that l had accepted and not sent, and how many it had
// sent that the peer had yet to confirm.
func (l *link) reportMail(unsent loss.Counts, unconfirmed int) {
	loop, args := l.node.loop, []any{"node", l.peer.String(), "reason", l.err}
	if len(unsent) > 0 {
		loop.Lost().Count(unsent.Total())
		loop.Lost().Write(loop.Logger, "mail dropped", unsent, args...)
	}
	if unconfirmed > 0 {
		loop.Lost().Write(loop.Logger, "mail may be lost", loss.Counts{{Method: loss.Other, N: unconfirmed}}, args...)
	}
}

func compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Serial, b.Serial))
}
