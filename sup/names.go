package sup

import (
	"maps"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
)

// reserveName makes callers of c's name wait while it has no holder.
func (s *supervisor) reserveName(c *child) (err error) {
	if c.reserved || c.Name == "" {
		return nil
	}
	c.reserved = s.heldAbove.claim(c.Name, s.self())
	switch {
	case c.Restart == Temporary:
		s.releaseNames(c)
	case !c.reserved:
		err = s.loop.Keep(c.Name, s.self())
		c.reserved = err == nil
	}
	return err
}

// releaseNames frees c's name and, if c is a tree, those of its children.
func (s *supervisor) releaseNames(c *child) { s.passNames(c, nil) }

// passNames gives the same names to heir, or frees them if that is nil or has no use for them.
func (s *supervisor) passNames(c *child, heir *heldNames) {
	if c.reserved {
		heir.hold(c.Name, s.self())
	}
	for _, name := range c.held.close() {
		heir.hold(name, s.self())
	}
	c.reserved, c.held = false, nil
}

// heldNames are those that a supervisor reserves for the children of one of its own, a tree,
// between that tree's exit and its next start. A nil one takes no names.
type heldNames struct {
	keeper *core.Proc // the supervisor
	above  *heldNames // what its own supervisor holds for it

	mu     sync.Mutex
	names  map[string]*core.Proc // with the tree that left each
	child  *core.Proc            // nil during a start
	closed bool
}

// takes reports whether tree is expected to be started again.
func (h *heldNames) takes(tree *core.Proc) bool {
	if h == nil {
		return false
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.takesLocked(tree)
}

func (h *heldNames) takesLocked(tree *core.Proc) bool {
	return !h.closed && (h.child == nil || h.child == tree)
}

// hold takes a name over from tree, which is exiting, or else frees it.
func (h *heldNames) hold(name string, tree *core.Proc) {
	var keeper *core.Proc
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.takesLocked(tree) {
			if h.names == nil {
				h.names = map[string]*core.Proc{}
			}
			h.names[name], keeper = tree, h.keeper
		}
	}
	tree.Loop().PassName(name, tree, keeper)
}

// claim gives tree a name that a supervisor above it holds, and reports whether one did.
func (h *heldNames) claim(name string, tree *core.Proc) bool {
	if h == nil {
		return false
	}
	h.mu.Lock()
	_, held := h.names[name]
	delete(h.names, name)
	h.mu.Unlock()
	if !held {
		return h.above.claim(name, tree)
	}
	tree.Loop().PassName(name, h.keeper, tree)
	return true
}

// starting comes before each start of the child.
func (h *heldNames) starting() {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.child = nil
	}
}

// started frees the names that the child's new process has not claimed. That may have exited
// already, and left its own.
func (h *heldNames) started(child *core.Proc) {
	if h == nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.child = child
	for _, name := range h.sorted() {
		if h.names[name] != child {
			delete(h.names, name)
			h.keeper.Loop().PassName(name, h.keeper, nil)
		}
	}
}

// close returns the names, which are still the keeper's, and takes no more.
func (h *heldNames) close() []string {
	if h == nil {
		return nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	names := h.sorted()
	h.names, h.closed = nil, true
	return names
}

// sorted returns the names in an order that a simulation can repeat.
func (h *heldNames) sorted() []string {
	if len(h.names) == 0 {
		return nil
	}
	return slices.Sorted(maps.Keys(h.names))
}
