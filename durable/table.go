package durable

import (
	"maps"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
)

// A table holds the processes, one for each ID, that a run starts on demand.
type table struct {
	mu     sync.Mutex
	procs  map[ID]*core.Proc
	peak   int
	closed bool
}

// find returns id's process, or nil if it has none that takes mail.
func (t *table) find(id ID) *core.Proc {
	t.mu.Lock()
	p := t.procs[id]
	t.mu.Unlock()
	if !p.Accepting() {
		return nil
	}
	return p
}

// add makes p, which has just started, id's process. If another has been quicker, it stops p
// and returns that one.
func (t *table) add(id ID, p *core.Proc) (*core.Proc, error) {
	t.mu.Lock()
	holder, closed := t.procs[id], t.closed
	if !closed && !holder.Accepting() {
		if t.procs == nil {
			t.procs = map[ID]*core.Proc{}
		}
		holder, t.procs[id] = p, p
		t.peak = max(t.peak, len(t.procs))
	}
	t.mu.Unlock()
	switch {
	case closed:
		p.Stop(errShutdown)
		return nil, errNotRunning
	case holder != p:
		p.Stop(errShutdown)
	case !p.Accepting(): // its exit may have come too early to remove it
		t.remove(id, p)
	}
	return holder, nil
}

func (t *table) remove(id ID, p *core.Proc) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.procs[id] == p {
		delete(t.procs, id)
		t.procs = core.Shrink(t.procs, &t.peak)
	}
}

// all returns the processes, in an order that a simulation can replay. If last is set, no more
// are added.
func (t *table) all(last bool) (procs []*core.Proc) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed = t.closed || last
	for _, id := range slices.SortedFunc(maps.Keys(t.procs), ID.Compare) {
		procs = append(procs, t.procs[id])
	}
	return procs
}
