package node

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/loss"
)

// The states of a receipt.
const (
	waiting   = iota
	inUse     // a handler has it, or it can no longer be withdrawn
	postponed // a state machine has seen it
	withdrawn
)

// A receipt is one message's room in a window, as a core.Receipt.
type receipt struct {
	in     *inbox
	size   int
	pinned int     // its share of in.pinned
	offer  uint64  // if not zero, its sender waits for a verdict: see offer.go
	routed *inCall // if not nil, its sender has the window: see routed.go
	state  atomic.Uint32
	done   atomic.Bool
}

func (r *receipt) Withdrawn() bool     { return r.state.Load() == withdrawn }
func (r *receipt) Source() loss.Source { return r.in }

func (r *receipt) Resume() bool {
	for {
		switch state := r.state.Load(); {
		case state == withdrawn:
			return false
		case r.offer == 0 && state != postponed:
			return true
		case r.change(state, inUse):
			return true
		}
	}
}

func (r *receipt) Postpone() {
	r.in.postponed.Add(1)
	r.state.Store(postponed)
}

func (r *receipt) change(from, to uint32) bool {
	ok := r.state.CompareAndSwap(from, to)
	if ok && from == postponed {
		r.in.postponed.Add(-1)
	}
	return ok
}

func (r *receipt) Done() {
	if r.done.Swap(true) {
		return
	}
	if r.pinned != 0 {
		r.in.pinned.Add(int64(-r.pinned))
	}
	if r.routed != nil {
		r.routed.acknowledge()
	} else if r.in.free(r.size); r.offer != 0 {
		r.in.link.windows.decide(r.offer, 0)
	}
}

// A delivery is a message from another node, as a core.TrackedMsg.
type delivery struct {
	receipt
	value any
}

func (d *delivery) Receipt() core.Receipt { return &d.receipt }
func (d *delivery) Peek() (any, bool)     { return d.value, !d.Withdrawn() }
func (d *delivery) Take() (any, bool)     { return d.value, true }
func (d *delivery) Drop()                 { d.Done() }
