package xchan

import (
	"context"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

// An entry is a value on its way out of a channel.
type entry[T any] struct {
	value  T
	seq    uint64 // its place in the order of sending
	missed uint64
}

// A source is what differs between the kinds of channel. Its lock is held.
type source[T any] interface {
	// Next removes the oldest value, or returns ErrEmpty or xtc.ErrClosed.
	Next() (entry[T], error)
	// Settle serves everyone who can go on. It follows every change, so whoever
	// is still queued cannot go on, and a newcomer cannot overtake them.
	Settle()
}

// A port is the receiving end that all the kinds share.
type port[T any] struct {
	mu     *sync.Mutex // the source's; nil in a channel's zero value
	src    source[T]
	takers list.List[waiter[T]]
	back   returned[T]
	lent   int                       // values that wait in mailboxes
	pulls  int                       // takers that are in Demand.Pull
	pumps  map[*core.Proc][]*pump[T] // by the process that they deliver to
}

// A waiter is a queued sender, receiver or pump. Whoever unlinks it does its
// operation for it, so no wake-up can be spent on one that is giving up.
type waiter[T any] struct {
	node  list.Node[waiter[T]]
	entry entry[T]
	err   error
	waker core.Waker
	pump  *pump[T]
	pulls bool
}

func (p *port[T]) lock() error {
	if p.mu == nil {
		return errZero
	}
	p.mu.Lock()
	return nil
}

// enter locks p for an operation that may wait, unless it has been called off.
func (p *port[T]) enter(ctx context.Context) (self *core.Proc, err error) {
	self = core.From(ctx)
	self.SimYield()
	if err := core.ErrOf(ctx, self); err != nil {
		return nil, err
	}
	return self, p.lock()
}

// await queues w in l until it has been served or ctx ends. The lock is held on
// entry and on return.
func (p *port[T]) await(ctx context.Context, self *core.Proc, l *list.List[waiter[T]], w *waiter[T], what string) error {
	cw := core.WaiterOf(ctx, self, nil)
	defer cw.Close()
	w.waker = cw.Waker()
	l.Push(&w.node, w)
	if w.pulls {
		p.pulls++
	}
	for p.src.Settle(); w.node.Linked(); {
		if err := p.park(&cw, what); err != nil && w.node.Linked() {
			p.unlink(l, w)
			p.src.Settle()
			return err
		}
	}
	return w.err
}

func (p *port[T]) park(cw *core.Waiter, what string) error {
	p.mu.Unlock()
	defer p.mu.Lock()
	return cw.Park(what)
}

func (p *port[T]) unlink(l *list.List[waiter[T]], w *waiter[T]) {
	if l.Remove(&w.node) && w.pulls {
		p.pulls--
	}
}

// poll receives without waiting. The lock is held.
func (p *port[T]) poll() (entry[T], error) {
	e, err := p.src.Next()
	if err == nil {
		p.src.Settle()
	}
	return e, err
}

func (p *port[T]) tryRecv() (entry[T], error) {
	if err := p.lock(); err != nil {
		return entry[T]{}, err
	}
	defer p.mu.Unlock()
	return p.poll()
}

func (p *port[T]) recv(ctx context.Context, pulls bool) (entry[T], error) {
	self, err := p.enter(ctx)
	if err != nil {
		return entry[T]{}, err
	}
	if len(p.pumps) > 0 && len(p.pumps[self]) > 0 && self.Running() {
		return p.recvBesidePumps(ctx, self, pulls)
	}
	defer p.mu.Unlock()
	return p.next(ctx, self, pulls)
}

// next receives, and waits if need be. The lock is held.
func (p *port[T]) next(ctx context.Context, self *core.Proc, pulls bool) (entry[T], error) {
	if e, err := p.poll(); err != ErrEmpty {
		return e, err
	}
	w := &waiter[T]{pulls: pulls}
	err := p.await(ctx, self, &p.takers, w, "channel receive")
	return w.entry, err
}

// serve gives the takers what there is.
func (p *port[T]) serve() {
	for w := p.takers.Front(); w != nil; w = p.takers.Front() {
		e, err := p.src.Next()
		if err == ErrEmpty {
			return
		}
		p.unlink(&p.takers, w)
		if w.pump != nil {
			w.pump.deliver(e, err)
		} else {
			w.entry, w.err = e, err
			w.waker.Wake()
		}
	}
}

// lack says why there is no value. One that is lent may yet come back.
func (p *port[T]) lack(closed bool) error {
	if closed && p.lent == 0 {
		return xtc.ErrClosed
	}
	return ErrEmpty
}

func valueOf[T any](e entry[T], err error) (T, error) { return e.value, err }
