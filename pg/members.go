package pg

import (
	"fmt"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A table is the groups of one loop that have members.
type table struct {
	mu     sync.RWMutex
	groups map[string]*roster
	peak   int
}

// A roster is a group's members. Each holds it as a core.Resource.
type roster struct {
	table   *table
	name    string
	members []proc.PID
	index   map[proc.PID]int
	peak    int

	// shared is a copy of members that sends read with no lock. A change only
	// clears it, so that joining and leaving take constant time.
	shared []proc.PID
}

func (g Group) table() (*table, error) {
	if g.loop == nil {
		return nil, fmt.Errorf("%w: a Group needs a loop", xtc.ErrInvalid)
	}
	g.loop.SimEnter("", nil)
	return core.Local(g.loop, func() (*table, error) { return &table{groups: map[string]*roster{}}, nil })
}

// Join adds a process. Joining twice is joining once. It fails with [xtc.ErrNoProc]
// if the process has exited, and with [xtc.ErrNodeDown] if it is on a node that cannot
// be reached. Such a member also leaves when the link to its node breaks.
func (g Group) Join(pid proc.PID) error {
	t, err := g.table()
	if err != nil {
		return err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r := t.groups[g.name]
	if r == nil {
		r = &roster{table: t, name: g.name, index: map[proc.PID]int{}}
	}
	if p := core.PID(pid).Proc(); !p.Attach(r) {
		if p.IsProxy() && !p.Dead() {
			return xtc.ErrNodeDown
		}
		return xtc.ErrNoProc
	}
	if _, ok := r.index[pid]; !ok {
		r.index[pid] = len(r.members)
		r.members, r.shared = append(r.members, pid), nil
		t.groups[g.name] = r
		r.peak, t.peak = max(r.peak, len(r.index)), max(t.peak, len(t.groups))
	}
	return nil
}

// Leave removes a process, if it is a member.
func (g Group) Leave(pid proc.PID) {
	t, err := g.table()
	if err != nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if r := t.groups[g.name]; r != nil && r.remove(pid) {
		core.PID(pid).Proc().Detach(r)
	}
}

// Release is core.Resource's.
func (r *roster) Release(p *core.Proc) {
	r.table.mu.Lock()
	defer r.table.mu.Unlock()
	r.remove(proc.PID(p.PID()))
}

func (r *roster) remove(pid proc.PID) bool {
	i, ok := r.index[pid]
	if !ok {
		return false
	}
	last := len(r.members) - 1
	r.members[i] = r.members[last]
	r.index[r.members[i]] = i
	r.members[last] = proc.PID{}
	r.members, r.shared = r.members[:last], nil
	delete(r.index, pid)
	r.index = core.Shrink(r.index, &r.peak)
	if t := r.table; last == 0 {
		delete(t.groups, r.name)
		t.groups = core.Shrink(t.groups, &t.peak)
	} else if last < cap(r.members)/8 {
		r.members = slices.Clone(r.members)
	}
	return true
}

// Members returns the members, in no set order.
func (g Group) Members() []proc.PID { return slices.Clone(g.snapshot()) }

func (g Group) snapshot() (members []proc.PID) {
	t, err := g.table()
	if err != nil {
		return nil
	}
	t.mu.RLock()
	r := t.groups[g.name]
	if r != nil {
		members = r.shared
	}
	t.mu.RUnlock()
	if r == nil || members != nil {
		return members
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	r.shared = slices.Clone(r.members)
	return r.shared
}
