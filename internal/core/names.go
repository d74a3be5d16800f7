package core

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
)

// MaxName is the length of the longest name, in bytes.
const MaxName = 1024

// A registry is a loop's names. Its lock comes before any process's.
type registry struct {
	mu      sync.RWMutex
	entries map[string]*nameEntry
	peak    int
}

type nameEntry struct {
	holder  *Proc
	keeper  *Proc // a supervisor that will start the next holder
	vacated bool  // by Unregister, so no restart is on its way
	waiters list.List[sleeper]
}

// parties returns the holder, and whoever will replace it. The entry may be nil.
func (e *nameEntry) parties() (holder, keeper *Proc) {
	if e == nil || e.vacated {
		return nil, nil
	}
	return e.holder, e.keeper
}

// Register gives p, which may be nil, a name until it exits.
func (l *Loop) Register(name string, p *Proc) error {
	l.Enter("register", p)
	switch {
	case p == nil || p.is(dead):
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
	e := r.entries[name]
	if e != nil && (e.holder != nil || e.keeper != nil && e.keeper != keeper) {
		return fmt.Errorf("%w: %q", errs.NameTaken, name)
	}
	x := p.lock()
	late := p.is(exiting)
	if !late {
		x.names = append(x.names, name)
		x.relabel()
	}
	p.unlock()
	if late {
		return errs.NoProc
	}
	e = r.entry(name)
	e.holder, e.vacated = p, false
	wakeAll(&e.waiters)
	return nil
}

// Keep reserves a free name for the processes that keeper starts with Options.Keeper.
// While it has no holder that accepts mail, Resolve waits. The keeper must Unkeep
// it by the time it exits.
func (l *Loop) Keep(name string, keeper *Proc) error {
	r := &l.names
	r.mu.Lock()
	defer r.mu.Unlock()
	e := r.entry(name)
	if e.keeper != nil || e.holder != nil {
		return fmt.Errorf("%w: %q", errs.NameTaken, name)
	}
	e.keeper = keeper
	return nil
}

// Unkeep undoes Keep.
func (l *Loop) Unkeep(name string, keeper *Proc) {
	r := &l.names
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[name]; e != nil && e.keeper == keeper {
		e.keeper = nil
		r.tidy(name, e)
	}
}

func (r *registry) entry(name string) *nameEntry {
	e := r.entries[name]
	if e == nil {
		if r.entries == nil {
			r.entries = make(map[string]*nameEntry)
		}
		e = new(nameEntry)
		r.entries[name] = e
		r.peak = max(r.peak, len(r.entries))
	}
	return e
}

// Unregister frees a name before its holder exits.
func (l *Loop) Unregister(name string) {
	l.Enter("unregister", nil)
	r := &l.names
	r.mu.Lock()
	defer r.mu.Unlock()
	if e := r.entries[name]; e != nil && e.holder != nil {
		x := e.holder.lock()
		x.names = slices.DeleteFunc(slices.Clone(x.names), func(n string) bool { return n == name })
		x.relabel()
		e.holder.unlock()
		e.holder, e.vacated = nil, true
		wakeAll(&e.waiters)
		r.tidy(name, e)
	}
}

func (r *registry) free(p *Proc, names []string) {
	for _, name := range names {
		r.mu.Lock()
		if e := r.entries[name]; e != nil && e.holder == p {
			e.holder = nil
			r.tidy(name, e)
		}
		r.mu.Unlock()
	}
}

func (r *registry) tidy(name string, e *nameEntry) {
	if e.keeper != nil {
		return
	}
	wakeAll(&e.waiters)
	if e.holder == nil {
		delete(r.entries, name)
		r.entries = Shrink(r.entries, &r.peak)
	}
}

// Shrink returns m, or a smaller copy if m has lost most of its peak size. A map
// never gives memory back by itself.
func Shrink[K comparable, V any](m map[K]V, peak *int) map[K]V {
	if *peak < 64 || len(m) > *peak/8 {
		return m
	}
	*peak = len(m)
	small := make(map[K]V, len(m))
	for k, v := range m { // maps.Clone would keep the size
		small[k] = v
	}
	return small
}

// Whereis returns the holder of a name, or nil.
func (l *Loop) Whereis(name string) *Proc {
	l.Enter("", nil)
	holder, _ := l.names.lookup(name)
	return holder
}

func (r *registry) lookup(name string) (holder, keeper *Proc) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.entries[name].parties()
}

// Resolve returns the holder of a name, waiting for the next if it is kept.
func (l *Loop) Resolve(ctx context.Context, name string) (*Proc, error) {
	l.Enter("", nil)
	for {
		holder, keeper := l.names.lookup(name)
		switch {
		case holder != nil && (keeper == nil || holder.Accepting() || holder.Running()):
			return holder, nil
		case keeper == nil:
			return nil, fmt.Errorf("%w: %q", errs.NoProc, name)
		}
		if err := l.awaitHolder(ctx, name, holder, keeper); err != nil {
			return nil, err
		}
	}
}

// awaitHolder parks once, unless the name's entry has changed meanwhile.
func (l *Loop) awaitHolder(ctx context.Context, name string, holder, keeper *Proc) error {
	r, w := &l.names, NewWaiter(ctx, l)
	defer w.Close()
	if w.Depend(&Edge{To: keeper}) && w.Deadlocked() {
		return fmt.Errorf("%w: the restart of %q waits for the caller", errs.Deadlock, name)
	}
	s := &sleeper{waker: w.Waker()}
	r.mu.Lock()
	e := r.entries[name]
	if h, k := e.parties(); h != holder || k != keeper {
		r.mu.Unlock()
		return nil
	}
	e.waiters.Push(&s.node, s)
	r.mu.Unlock()
	err := w.Park("name")
	r.mu.Lock()
	e.waiters.Remove(&s.node)
	r.mu.Unlock()
	return err
}

// Name returns p's first name, or "".
func (p *Proc) Name() string {
	if p.extras.Load() == nil {
		return ""
	}
	x := p.lock()
	defer p.unlock()
	if len(x.names) == 0 {
		return ""
	}
	return x.names[0]
}
