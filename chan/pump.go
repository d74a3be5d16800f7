package xchan

import (
	"fmt"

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
	pm.queue()
	p.src.Settle()
	return func() { pm.to.SimYield(); pm.stop() }, nil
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
			pm.port.giveBack(e)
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
	var unread []entry[T]
	for pc := pm.posted.Pop(); pc != nil; pc = pm.posted.Pop() {
		if it := pc.item.(Item[T]); it.Err == nil {
			unread = append(unread, entry[T]{it.Value, pc.seq, it.Missed})
		}
		pc.item = nil
	}
	p.lent -= len(unread)
	p.giveBack(unread...)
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
	if !pm.posted.Remove(&pc.node) {
		return nil, false
	}
	last := pc.item.(Item[T]).Err != nil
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
	return pc.item, true
}

func (pc *parcel[T]) Drop() { pc.pump.stop() }
