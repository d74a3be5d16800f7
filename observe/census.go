package observe

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// These bound an answer, and the memory for making it, whatever the number of processes.
const (
	defaultLimit   = 50
	maxLimit       = 1000
	maxOffset      = 10000
	maxSupervisors = 200
	maxLeaves      = 12 // of one supervisor
)

// A census is the result of one walk.
type census struct {
	Version int       `json:"version"`
	Total   int       `json:"total"`
	Matched int       `json:"matched"`
	Mail    mail      `json:"mail"`
	Rows    []row     `json:"rows"`
	Tree    []*branch `json:"tree"`
	Omitted int       `json:"omittedSupervisors"`
}

func (h *handler) census(ctx context.Context, params url.Values) (*census, error) {
	q, err := parseQuery(params)
	if err != nil {
		return nil, err
	}
	c := &census{Version: jsonVersion, Rows: []row{}}
	best, trees := top{n: q.offset + q.limit, order: q.order}, forest{}
	for e := range entries(h.loop) {
		if c.Total++; c.Total%4096 == 0 && ctx.Err() != nil {
			return nil, ctx.Err()
		}
		c.Mail.add(e)
		trees.add(e)
		if q.matches(e) {
			c.Matched++
			best.add(e)
		}
	}
	best.trim()
	for _, e := range best.kept[min(q.offset, len(best.kept)):] {
		c.Rows = append(c.Rows, e.row())
	}
	c.Tree, c.Omitted = trees.roots(), trees.omitted
	return c, nil
}

type query struct {
	order         func(a, b *entry) int
	words         []string
	offset, limit int
}

func parseQuery(params url.Values) (q query, err error) {
	key, direction := cmp.Or(params.Get("sort"), "depth"), cmp.Or(params.Get("order"), "desc")
	compare, sign := comparison(key), map[string]int{"asc": 1, "desc": -1}[direction]
	switch text := params.Get("q"); {
	case compare == nil:
		return q, fmt.Errorf("%w: cannot sort by %.30q", xtc.ErrInvalid, key)
	case sign == 0:
		return q, fmt.Errorf("%w: order must be asc or desc, not %.30q", xtc.ErrInvalid, direction)
	case len(text) > core.MaxName:
		return q, fmt.Errorf("%w: q has more than %d bytes", xtc.ErrInvalid, core.MaxName)
	default:
		q.words = strings.Fields(strings.ToLower(text))
	}
	q.order = func(a, b *entry) int {
		if c := compare(a, b); c != 0 {
			return sign * c
		}
		return cmp.Compare(a.serial, b.serial)
	}
	if q.offset, err = number(params, "offset", 0, maxOffset); err == nil {
		q.limit, err = number(params, "limit", defaultLimit, maxLimit)
	}
	return q, err
}

func number(params url.Values, name string, usual, most int) (int, error) {
	text := params.Get(name)
	if text == "" {
		return usual, nil
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > most {
		return 0, fmt.Errorf("%w: %s must be from 0 to %d, not %.30q", xtc.ErrInvalid, name, most, text)
	}
	return n, nil
}

func ordered[T cmp.Ordered](key func(*entry) T) func(a, b *entry) int {
	return func(a, b *entry) int { return cmp.Compare(key(a), key(b)) }
}

func comparison(key string) func(a, b *entry) int {
	return map[string]func(a, b *entry) int{
		"id":       ordered(func(e *entry) uint64 { return e.serial }),
		"name":     ordered(func(e *entry) string { return cmp.Or(title(&e.Snapshot), "\xff") }), // the unnamed go last
		"kind":     ordered(func(e *entry) string { return e.Kind }),
		"state":    ordered(func(e *entry) string { return e.State }),
		"depth":    ordered(func(e *entry) int { return e.Depth }),
		"bytes":    ordered(func(e *entry) int { return e.Bytes }),
		"peak":     ordered(func(e *entry) int { return e.Peak }),
		"handled":  ordered(func(e *entry) uint64 { return e.Received }),
		"refused":  ordered(func(e *entry) uint64 { return e.Refused }),
		"restarts": ordered(func(e *entry) int { return e.Role.Restarts }),
	}[key]
}

// matches reports whether each word is e's kind, state or PID, or part of its name.
func (q *query) matches(e *entry) bool {
	for _, word := range q.words {
		if word != e.Kind && word != e.State && !strings.Contains(strings.ToLower(title(&e.Snapshot)), word) && !isPID(word, e) {
			return false
		}
	}
	return true
}

// isPID looks at the number first, because formatting a million PIDs is slow.
func isPID(word string, e *entry) bool {
	var digits [20]byte
	return word[0] == '<' && strings.HasSuffix(word[:len(word)-1], string(strconv.AppendUint(digits[:0], e.serial, 10))) &&
		word == e.p.PID().String()
}

// A top keeps the first n entries in an order.
type top struct {
	n     int
	order func(a, b *entry) int
	kept  []*entry
	spare []*entry
	last  *entry // the nth, as of the latest trim
}

func (t *top) add(e *entry) {
	if t.n == 0 || t.last != nil && t.order(e, t.last) > 0 {
		return
	}
	var kept *entry
	if n := len(t.spare) - 1; n >= 0 {
		kept, t.spare = t.spare[n], t.spare[:n]
	} else {
		kept = new(entry)
	}
	*kept = *e
	if t.kept = append(t.kept, kept); len(t.kept) == 2*t.n {
		t.trim()
	}
}

func (t *top) trim() {
	slices.SortFunc(t.kept, t.order)
	if len(t.kept) > t.n {
		t.spare = append(t.spare, t.kept[t.n:]...)
		t.kept, t.last = t.kept[:t.n], t.kept[t.n-1]
	}
}

// A branch is a process in the supervision tree.
type branch struct {
	ref
	Kind     string    `json:"kind"`
	Restarts int       `json:"restarts"`
	Children []*branch `json:"children,omitempty"`
	More     int       `json:"more,omitempty"` // children that are not listed

	leaves int
	parent *core.Proc
}

// A forest gathers the trees from processes that come in any order.
type forest struct {
	supervisors map[*core.Proc]*branch
	omitted     int
}

// supervisor returns p's branch, or nil if there is no room for it.
func (f *forest) supervisor(p *core.Proc) *branch {
	b := f.supervisors[p]
	if b == nil && len(f.supervisors) < maxSupervisors {
		if f.supervisors == nil {
			f.supervisors = map[*core.Proc]*branch{}
		}
		e := entryOf(p)
		b = branchOf(&e)
		f.supervisors[p] = b
	}
	return b
}

func branchOf(e *entry) *branch {
	return &branch{ref: e.row().ref, Kind: e.Kind, Restarts: e.Role.Restarts, parent: e.Role.Supervisor}
}

func (f *forest) add(e *entry) {
	var parent *branch
	if e.Role.Supervisor != nil {
		parent = f.supervisor(e.Role.Supervisor)
	}
	isSupervisor := e.Kind == "supervisor"
	if isSupervisor {
		if f.supervisor(e.p) != nil {
			return // roots joins it to its parent
		}
		f.omitted++
	}
	switch {
	case parent == nil:
	case isSupervisor || parent.leaves == maxLeaves:
		parent.More++
	default:
		parent.leaves++
		parent.Children = append(parent.Children, branchOf(e))
	}
}

func (f *forest) roots() []*branch {
	roots := []*branch{}
	for _, b := range f.supervisors {
		if parent := f.supervisors[b.parent]; parent != nil {
			parent.Children = append(parent.Children, b)
		} else {
			roots = append(roots, b)
		}
	}
	// By name, so that a restart leaves a child in its place.
	order := func(a, b *branch) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID)) }
	for _, b := range f.supervisors {
		slices.SortFunc(b.Children, order)
	}
	slices.SortFunc(roots, order)
	return roots
}
