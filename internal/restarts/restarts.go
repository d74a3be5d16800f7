// Package restarts lists the children that wait for a restart. They have no process, and their
// supervisor may be too busy to be asked.
package restarts

import (
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A Child is one that is down, and that its supervisor will start again.
type Child struct {
	core.Role
	Name    string
	Last    uint64 // the serial number of its last process that started, or zero
	Reason  error  // why that exited, or why the last start failed
	NextTry time.Time
}

type key struct {
	supervisor *core.Proc
	id         string
}

type registry struct {
	mu       sync.Mutex
	children map[key]Child
	peak     int
}

// Put adds c, or replaces the child of the same supervisor and ID.
func Put(c Child) {
	r, err := core.Local(c.Supervisor.Loop(), func() (*registry, error) { return &registry{children: map[key]Child{}}, nil })
	if err != nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.children[key{c.Supervisor, c.ID}] = c
	r.peak = max(r.peak, len(r.children))
}

// Remove undoes Put.
func Remove(supervisor *core.Proc, id string) {
	if r, ok := core.FindLocal[*registry](supervisor.Loop()); ok {
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.children, key{supervisor, id})
		r.children = core.Shrink(r.children, &r.peak)
	}
}

// All returns those of l, in no order.
func All(l *core.Loop) []Child {
	r, ok := core.FindLocal[*registry](l)
	if !ok {
		return nil
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.children))
}
