package xchan

import (
	"context"
	"fmt"
	"slices"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// An Item is the result of one receive, as a pump delivers it in Msg.Value. Since
// every value comes wrapped, none can pass for a [proc.Down] or a [proc.Exit].
type Item[T any] struct {
	_      struct{}
	Source any // the pointer on which Pump was called
	Value  T
	Missed uint64 // as from [Subscription.Recv]; otherwise zero
	// Err is nil, or [xtc.ErrClosed] in a last Item with no Value once the channel
	// is closed and drained.
	Err error
}

// A pump is a taker that stays queued while its window has room. Whoever changes
// the channel does the delivering. All of it is guarded by the port's lock, which
// is taken before the process's.
type pump[T any] struct {
	port   *port[T]
	source any
	to     *core.Proc
	room   int  // what is left of the window
	once   bool // it ends with its first Item
	done   bool
	taker  waiter[T]
	posted list.List[parcel[T]]
}

// A parcel is an Item in a mailbox. It has been withdrawn if it is not linked.
type parcel[T any] struct {
	node list.Node[parcel[T]]
	pump *pump[T]
	seq  uint64
	item any // an Item[T], boxed once however often it is peeked at
}

func (pc *parcel[T]) isEnd() bool { return pc.item.(Item[T]).Err != nil }

func (pc *parcel[T]) entry() entry[T] {
	it := pc.item.(Item[T])
	return entry[T]{it.Value, pc.seq, it.Missed}
}

func (p *port[T]) pump(source any, to proc.PID, window int, once bool) (stop func(), err error) {
	if err := positive("pump window", window); err != nil {
		return nil, err
	}
	if core.PID(to).Proc().RemoteState() != nil {
		return nil, fmt.Errorf("%w: xchan: a pump cannot deliver to a process of another node", xtc.ErrInvalid)
	}
	core.PID(to).Proc().SimYield()
	if err := p.lock(); err != nil {
		return nil, err
	}
	defer p.mu.Unlock()
	pm := &pump[T]{port: p, source: source, to: core.PID(to).Proc(), room: window, once: once}
	pm.taker.pump = pm
	if !pm.to.Accepting() || !pm.to.Attach(pm) {
		return nil, fmt.Errorf("xchan: pump: %w", xtc.ErrNoProc)
	}
	if p.pumps == nil {
		p.pumps = map[*core.Proc][]*pump[T]{}
	}
	p.pumps[pm.to] = append(p.pumps[pm.to], pm)
	pm.queue()
	p.src.Settle()
	return func() { pm.to.SimYield(); pm.stop() }, nil
}

// recvBesidePumps receives for a process that also has pumps on p, which must not
// leave it waiting for a value that is in its own mailbox. It unlocks p.
func (p *port[T]) recvBesidePumps(ctx context.Context, self *core.Proc, pulls bool) (entry[T], error) {
	if pc := p.oldestPosted(self); pc != nil {
		e := pc.entry()
		pc.pump.received(pc)
		pc.item = nil
		p.mu.Unlock()
		self.Withdraw()
		return e, nil
	}
	defer p.mu.Unlock()
	for _, pm := range p.pumps[self] {
		p.takers.Remove(&pm.taker.node) // or it would take the value that self waits for
	}
	e, err := p.next(ctx, self, pulls)
	for _, pm := range p.pumps[self] {
		if last := pm.posted.Front(); last == nil || !last.isEnd() {
			pm.queue()
		}
	}
	p.src.Settle()
	return e, err
}

// oldestPosted returns the oldest value that waits in the mailbox of to, or nil.
func (p *port[T]) oldestPosted(to *core.Proc) (oldest *parcel[T]) {
	for _, pm := range p.pumps[to] {
		if pc := pm.posted.Front(); pc != nil && !pc.isEnd() && (oldest == nil || pc.seq < oldest.seq) {
			oldest = pc
		}
	}
	return oldest
}

func (pm *pump[T]) queue() {
	if pm.room > 0 && !pm.taker.node.Linked() {
		pm.port.takers.Push(&pm.taker.node, &pm.taker)
	}
}

// deliver posts a value, or the channel's end if err is not nil.
func (pm *pump[T]) deliver(e entry[T], err error) {
	pc := &parcel[T]{pump: pm, seq: e.seq, item: Item[T]{Source: pm.source, Value: e.value, Missed: e.missed, Err: err}}
	if pm.to.Post(nil, buf.Buf{}, pc) != nil {
		// The pump is not ended: a draining process still gets what it had accepted.
		if err == nil {
			pm.port.back.add(e)
		}
		return
	}
	pm.posted.Push(&pc.node, pc)
	if err == nil {
		pm.port.lent++
		pm.room--
		pm.queue()
	}
}

// Release ends the pump of a process that has exited.
func (pm *pump[T]) Release(*core.Proc) { pm.stop() }

func (pm *pump[T]) stop() {
	pm.port.mu.Lock()
	unread := 0
	for range pm.posted.All {
		unread++
	}
	pm.end()
	pm.port.mu.Unlock()
	for range unread {
		pm.to.Withdraw()
	}
}

// end withdraws what has not been received, and offers it to the other takers.
func (pm *pump[T]) end() {
	if pm.done {
		return
	}
	pm.done = true
	p := pm.port
	p.takers.Remove(&pm.taker.node)
	p.pumps[pm.to] = slices.DeleteFunc(p.pumps[pm.to], func(other *pump[T]) bool { return other == pm })
	if len(p.pumps[pm.to]) == 0 {
		delete(p.pumps, pm.to)
	}
	for pc := pm.posted.Pop(); pc != nil; pc = pm.posted.Pop() {
		if !pc.isEnd() {
			p.back.add(pc.entry())
			p.lent--
		}
		pc.item = nil
	}
	pm.to.Detach(pm)
	p.src.Settle()
}

// Peek, Take and Drop make a parcel a core.TrackedMsg.
func (pc *parcel[T]) Peek() (any, bool) {
	pm := pc.pump
	pm.port.mu.Lock()
	defer pm.port.mu.Unlock()
	if pm.to.Stopped() && !pm.to.Accepting() {
		pm.end() // it is exiting, and must not count as dropped what is going back
	}
	return pc.item, pc.node.Linked()
}

func (pc *parcel[T]) Take() (any, bool) {
	pm := pc.pump
	pm.port.mu.Lock()
	defer pm.port.mu.Unlock()
	if !pc.node.Linked() {
		return nil, false
	}
	pm.received(pc)
	return pc.item, true
}

// received accounts for a posted parcel that its process now has.
func (pm *pump[T]) received(pc *parcel[T]) {
	pm.posted.Remove(&pc.node)
	last := pc.isEnd()
	if !last {
		pm.port.lent--
		pm.room++
	}
	if last || pm.once {
		pm.end()
	} else {
		pm.queue()
		pm.port.src.Settle()
	}
}

func (pc *parcel[T]) Drop() {
	if _, posted := pc.Peek(); posted { // the pump of a withdrawn parcel may be going on
		pc.pump.stop()
	}
}
