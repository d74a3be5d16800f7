package observe

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// These bound an answer, and the memory for making it, whatever the number of processes.
const (
	defaultLimit = 50
	maxLimit     = 1000
	maxOffset    = 10000
)

// A census is the result of one walk.
type census struct {
	Version int       `json:"version"`
	Loop    string    `json:"loop"`
	Time    time.Time `json:"time"`
	Total   int       `json:"total"`
	Matched int       `json:"matched"`
	Mail    mail      `json:"mail"`
	Rows    []row     `json:"rows"`
	Tree    []*branch `json:"tree"`
	Omitted int       `json:"omittedSupervisors"`
}

func (h *handler) census(ctx context.Context, params url.Values) (*census, error) {
	q, err := h.parseQuery(params)
	if err != nil {
		return nil, err
	}
	c := &census{Version: jsonVersion, Loop: h.loopID(), Time: time.Now().UTC(), Rows: []row{}}
	trouble := troublesOf(h.loop)
	best, trees := top{n: q.offset + q.limit, order: q.order}, newForest(trouble, q.open)
	for e := range trouble.entries() {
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
	under         uint64   // if not zero, the supervisor whose children are wanted
	open          []uint64 // supervisors that list more of their children
}

func (h *handler) parseQuery(params url.Values) (q query, err error) {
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
		if c := cmp.Compare(b.urgency(), a.urgency()); c != 0 {
			return c
		}
		return cmp.Or(cmp.Compare(a.serial, b.serial), cmp.Compare(a.Role.ID, b.Role.ID))
	}
	if id := params.Get("under"); id != "" {
		if q.under, err = h.serialOf(id); err != nil {
			return q, err
		}
	}
	for _, id := range params["open"][:min(len(params["open"]), maxOpen)] {
		if serial, err := h.serialOf(id); err == nil { // one of an earlier run opens nothing
			q.open = append(q.open, serial)
		}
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
		"fill":     ordered((*entry).fill),
		"bytes":    ordered(func(e *entry) int { return e.Bytes }),
		"peak":     ordered(func(e *entry) int { return e.Peak }),
		"handled":  ordered(func(e *entry) uint64 { return e.Received }),
		"refused":  ordered(func(e *entry) uint64 { return e.Refused }),
		"restarts": ordered(func(e *entry) int { return e.Role.Restarts }),
	}[key]
}

// matches reports whether each word is e's PID, begins its kind or state, or is part of one of
// its names, of its status or of the reason that it is down.
func (q *query) matches(e *entry) bool {
	if q.under != 0 && (e.Role.Supervisor == nil || e.Role.Supervisor.Key().Serial != q.under) {
		return false
	}
	for _, word := range q.words {
		has := func(text string) bool { return text != "" && strings.Contains(strings.ToLower(text), word) }
		_, second, _ := strings.Cut(e.Kind, " ")
		if !strings.HasPrefix(e.Kind, word) && !strings.HasPrefix(second, word) && !strings.HasPrefix(e.State, word) &&
			!has(e.Name) && !has(e.Role.ID) && !slices.ContainsFunc(e.OtherNames, has) &&
			(e.State == "idle" || !has(e.status())) && (e.down == nil || !has(e.downReason())) && !isPID(word, e) {
			return false
		}
	}
	return true
}

// isPID looks at the number first, because formatting a million PIDs is slow.
func isPID(word string, e *entry) bool {
	var digits [20]byte
	word = strings.Trim(word, "<>")
	return strings.HasSuffix(word, string(strconv.AppendUint(digits[:0], e.serial, 10))) && "<"+word+">" == e.pid()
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
