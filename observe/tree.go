package observe

import (
	"cmp"
	"slices"

	"github.com/goxtc/goxtc/internal/core"
)

// These bound the tree.
const (
	maxSupervisors = 200
	maxLeaves      = 12  // of one supervisor
	maxOpenLeaves  = 200 // of one that the reader has opened
	maxOpen        = 10
)

// A branch is a process in the supervision tree.
type branch struct {
	summary
	Children []*branch `json:"children,omitempty"`
	More     int       `json:"more,omitempty"`     // children that are not listed
	Troubled bool      `json:"troubled,omitempty"` // it, or one below it, is down or stalled

	urgency int
	leaves  top
	parent  *core.Proc
}

// A forest gathers the trees from processes that come in any order.
type forest struct {
	trouble     *troubles
	open        []uint64
	supervisors map[*core.Proc]*branch
	omitted     int
}

// newForest begins with the supervisors of those in trouble, so that they find room.
func newForest(t *troubles, open []uint64) *forest {
	f := &forest{trouble: t, open: open, supervisors: map[*core.Proc]*branch{}}
	for s := range t.down {
		f.supervisor(s.supervisor)
	}
	for p := range t.stalled {
		f.supervisor(p.Snapshot().Role.Supervisor)
	}
	return f
}

// supervisor returns p's branch, or nil if p is nil or there is no room for it.
func (f *forest) supervisor(p *core.Proc) *branch {
	b := f.supervisors[p]
	if b != nil || p == nil || len(f.supervisors) == maxSupervisors {
		return b
	}
	e := entryOf(p)
	f.trouble.annotate(&e)
	b = branchOf(&e)
	if b.leaves = (top{n: maxLeaves, order: leafOrder}); slices.Contains(f.open, e.serial) {
		b.leaves.n = maxOpenLeaves
	}
	f.supervisors[p] = b
	f.supervisor(b.parent)
	return b
}

// leafOrder is by name, so that a restart leaves a child near its place.
func leafOrder(a, b *entry) int {
	if c := cmp.Compare(b.urgency(), a.urgency()); c != 0 {
		return c
	}
	return cmp.Compare(title(&a.Snapshot), title(&b.Snapshot))
}

func branchOf(e *entry) *branch {
	return &branch{summary: e.summary(), urgency: e.urgency(), parent: e.Role.Supervisor}
}

func (f *forest) add(e *entry) {
	parent := f.supervisor(e.Role.Supervisor)
	isSupervisor := e.Kind == "supervisor"
	if isSupervisor {
		if f.supervisor(e.p) != nil {
			return // roots joins it to its parent
		}
		f.omitted++
	}
	if parent != nil {
		if parent.More++; !isSupervisor {
			parent.leaves.add(e)
		}
	}
}

func (f *forest) roots() []*branch {
	all := &branch{Children: []*branch{}}
	for _, b := range f.supervisors {
		b.leaves.trim()
		for _, e := range b.leaves.kept {
			if f.supervisors[e.p] == nil {
				b.Children = append(b.Children, branchOf(e))
				b.More--
			}
		}
		parent := cmp.Or(f.supervisors[b.parent], all)
		if b.Kind != "supervisor" { // it has children, but was counted as a leaf
			parent.More--
		}
		parent.Children = append(parent.Children, b)
	}
	all.sort()
	return all.Children
}

// sort puts the troubled first, and passes their trouble up.
func (b *branch) sort() {
	for _, c := range b.Children {
		c.sort()
		b.urgency = max(b.urgency, c.urgency)
	}
	b.Troubled, b.More = b.urgency == 2, max(0, b.More)
	slices.SortFunc(b.Children, func(x, y *branch) int {
		return cmp.Or(cmp.Compare(y.urgency, x.urgency), cmp.Compare(x.Name, y.Name), cmp.Compare(x.ID, y.ID))
	})
}
