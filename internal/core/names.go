package core

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/waits"
)

// MaxName is the length of the longest name, in bytes.
const MaxName = 1024

// A registry is a loop's names. Finding a holder takes no lock; all else takes mu.
type registry struct {
	mu      sync.Mutex
	entries sync.Map // *nameEntry by name
}

type nameEntry struct {
	name    string
	holder  atomic.Pointer[Proc]
	node    list.Node[nameEntry] // in the holder's names, under its lock too
	keeper  *Proc                // who has reserved the name, and will start the next holder
	vacated bool                 // by Unregister, so no next holder is on its way
	waiters WaitList
}

func (r *registry) find(name string) *nameEntry {
	e, _ := r.entries.Load(name)
	entry, _ := e.(*nameEntry)
	return entry
}

func (r *registry) findOrAdd(name string) *nameEntry {
	e := r.find(name)
	if e == nil {
		e = &nameEntry{name: name}
		r.entries.Store(name, e)
	}
	return e
}

// changed wakes those who wait for e, and forgets it if it is free.
func (r *registry) changed(e *nameEntry) {
	if e.waiters.WakeAll(); e.keeper == nil && e.holder.Load() == nil {
		r.entries.Delete(e.name)
	}
}

// parties returns the holder, and whoever will replace it. The entry may be nil.
func (e *nameEntry) parties() (holder, keeper *Proc) {
	if e == nil || e.vacated {
		return nil, nil
	}
	return e.holder.Load(), e.keeper
}

// Register gives p, which may be nil, a name until it exits.
func (l *Loop) Register(name string, p *Proc) error {
	l.SimEnter("register", p)
	switch {
	case p == nil || p.is(noNewLinks):
		return errs.NoProc
	case p.loop != l || p.IsProxy():
		return fmt.Errorf("%w: %v belongs to another loop", errs.Invalid, p.PID())
	}
	return l.names.register(name, p, nil)
}

func (r *registry) register(name string, p, keeper *Proc) error {
	if name == "" || len(name) > MaxName {
		return fmt.Errorf("%w: a name has 1 to %d bytes, not %d", errs.Invalid, MaxName, len(name))
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.findOrAdd(name)
	if e.holder.Load() != nil || e.keeper != nil && e.keeper != keeper {
		return fmt.Errorf("%w: %q", errs.NameTaken, name)
	}
	defer r.changed(e)
	x := p.lock()
	defer p.unlock()
	if p.is(bodyReturned) {
		return errs.NoProc
	}
	x.names.Push(&e.node, e)
	x.labels.Store(nil)
	x.chosen.Store(0)
	e.holder.Store(p)
	e.vacated = false
	return nil
}

// Keep reserves a free name for the processes that keeper starts with Options.ReservedBy.
// While it has no holder that accepts mail, Resolve waits. The keeper must call PassName
// by the time it exits.
func (l *Loop) Keep(name string, keeper *Proc) error {
	r := &l.names
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.findOrAdd(name)
	if e.keeper != nil || e.holder.Load() != nil {
		return fmt.Errorf("%w: %q", errs.NameTaken, name)
	}
	e.keeper = keeper
	return nil
}

// PassName moves keeper's reservation of a name to next, or ends it if that is nil.
func (l *Loop) PassName(name string, keeper, next *Proc) {
	r := &l.names
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.find(name); e != nil && e.keeper == keeper {
		e.keeper = next
		r.changed(e)
	}
}

// Unregister frees a name before its holder exits.
func (l *Loop) Unregister(name string) {
	l.SimEnter("unregister", nil)
	r := &l.names
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.find(name); e != nil && e.holder.Load() != nil {
		e.vacated = true
		r.release(e)
	}
}

func (r *registry) release(e *nameEntry) {
	p := e.holder.Swap(nil)
	x := p.lock()
	x.names.Remove(&e.node)
	x.labels.Store(nil)
	p.unlock()
	r.changed(e)
}

// free takes the names of p, which is exiting.
func (r *registry) free(p *Proc) {
	if p.Name() == "" {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	x := p.extras.Load()
	for e := x.names.Front(); e != nil; e = x.names.Front() {
		r.release(e)
	}
}

// Whereis returns the holder of a name, or nil.
func (l *Loop) Whereis(name string) *Proc {
	l.SimEnter("", nil)
	if e := l.names.find(name); e != nil {
		return e.holder.Load()
	}
	return nil
}

// Resolve returns the holder of a name, waiting for the next if it is kept.
func (l *Loop) Resolve(ctx context.Context, name string) (*Proc, error) {
	if holder := l.Whereis(name); holder.Accepting() {
		return holder, nil
	}
	for r := &l.names; ; {
		r.mu.Lock()
		e := r.find(name)
		holder, keeper := e.parties()
		r.mu.Unlock()
		switch {
		case holder != nil && (keeper == nil || holder.Accepting() || holder.Running()):
			return holder, nil
		case keeper == nil:
			return nil, fmt.Errorf("%w: %q", errs.NoProc, name)
		}
		if err := l.awaitChange(ctx, e, holder, keeper); err != nil {
			return nil, err
		}
	}
}

// awaitChange waits for the exit of a name's holder, or else for its keeper to start the next.
func (l *Loop) awaitChange(ctx context.Context, e *nameEntry, holder, keeper *Proc) error {
	w := NewWaiter(ctx, l)
	defer w.Close()
	if holder != nil {
		w.Depend(holder, waits.First)
	} else {
		w.Depend(keeper, waits.First)
	}
	l.names.mu.Lock()
	defer l.names.mu.Unlock()
	return w.Await(&l.names.mu, &e.waiters, "a name's next holder", func() bool {
		h, k := e.parties()
		return h != holder || k != keeper
	})
}

// Name returns p's first name, or "".
func (p *Proc) Name() string {
	if p.extras.Load() == nil {
		return ""
	}
	x := p.lock()
	defer p.unlock()
	return x.name()
}

func (x *extras) name() string {
	if e := x.names.Front(); e != nil {
		return e.name
	}
	return ""
}
