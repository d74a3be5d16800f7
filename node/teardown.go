package node

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
	"github.com/goxtc/goxtc/xtc"
)

// tearDown tells all that depend on l. Nothing is delivered from it any more.
func (l *link) tearDown() {
	rt := l.route
	_ = l.after.wait(context.Background(), l.node.loop, "the old link to end")
	rt.mu.Lock()
	rt.retire(l)
	unsent, unconfirmed := slices.Clone(l.out.mail), 0
	l.out.reset()
	var ties []core.Dependents
	var admitted []func()
	for _, ref := range slices.SortedFunc(maps.Keys(l.held), compareRefs) {
		r := l.held[ref]
		if r.watched {
			ties = append(ties, r.proxy.TakeDependents(l.err, false))
		}
		unconfirmed += int(r.unconfirmed)
		admitted = append(admitted, r.forget()...)
	}
	l.queued = 0
	l.uncrowd()
	calls, serving, unwritten := l.calls, l.serving, l.batches
	var monitors []*core.Monitor
	for _, w := range l.watches {
		if w.monitor != nil {
			monitors = append(monitors, w.monitor)
		}
	}
	for _, c := range calls {
		c.to.open--
	}
	l.held, l.calls, l.serving, l.watches, l.unlinking, l.inboxes, l.lastFrom = nil, nil, nil, nil, nil, nil, nil
	l.offers, l.offered = nil, nil
	rt.mu.Unlock()

	if !errors.Is(l.err, xtc.ErrClosed) {
		l.node.hub.broken.Add(1)
	}
	l.reportMail(unsent, unconfirmed-unsent.Total())
	for _, m := range monitors {
		m.Unwatch()
	}
	for _, id := range slices.Sorted(maps.Keys(serving)) {
		serving[id].leave()
	}
	for _, id := range slices.Sorted(maps.Keys(calls)) {
		calls[id].lose(l.err, calls[id].batch != unwritten)
	}
	for _, t := range ties {
		t.Notify()
	}
	for _, f := range admitted {
		f()
	}
	l.told.set()
}

// reportMail logs the messages and casts that l had accepted and not sent. After a break, it
// also logs how many it had sent that the peer had yet to give credit for.
func (l *link) reportMail(unsent loss.Counts, unconfirmed int) {
	loop, args := l.node.loop, []any{"node", l.peer.String(), "reason", l.err}
	if len(unsent) > 0 {
		loop.Lost().Count(unsent.Total())
		loop.Lost().Write(loop.Logger, "mail dropped", unsent, args...)
	}
	if unconfirmed > 0 && !errors.Is(l.err, xtc.ErrClosed) {
		loop.Lost().Write(loop.Logger, "mail may be lost", loss.Counts{{Method: loss.Other, N: unconfirmed}}, args...)
	}
}

func compareRefs(a, b Ref) int {
	return cmp.Or(cmp.Compare(a.Node, b.Node), cmp.Compare(a.Serial, b.Serial))
}
