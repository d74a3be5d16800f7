package stall

import (
	"bytes"
	"cmp"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/text"
)

const (
	maxChain = 32
	maxStack = 16 << 10

	// Go gives the stack of another goroutine only with all the others, and stops the program
	// for some microseconds for each. With more than this a report has none.
	maxGoroutines = 20_000
)

// A Link is a process in a chain of waits.
type Link struct {
	Proc          *core.Proc
	core.Snapshot // zero for a process of another node
}

// Chain returns p, the process that it waits for, and so on.
func Chain(p *core.Proc) (chain []Link) {
	for p != nil && len(chain) < maxChain && !slices.ContainsFunc(chain, func(l Link) bool { return l.Proc == p }) {
		link := Link{Proc: p}
		if p.IsLocal() {
			link.Snapshot = p.Snapshot()
		}
		chain, p = append(chain, link), link.WaitsOn
	}
	return chain
}

// Doing says what the process does, as the predicate of a sentence.
func (l Link) Doing() string {
	switch {
	case !l.Proc.IsLocal():
		return "is on another node"
	case l.Proc.Remote() != nil:
		return "is in a child OS process"
	case l.State == "idle":
		return "is idle"
	case l.WaitsFor != "":
		return "waits for " + l.WaitsFor
	case l.State == "starting":
		return "is in its Init"
	case l.State == "exiting":
		return "is cleaning up"
	case l.State == "running":
		return "is running"
	}
	return "is " + l.State + ", and still running"
}

func describe(chain []Link) string {
	parts := make([]string, len(chain))
	for i, l := range chain {
		parts[i] = l.Proc.Title() + " " + l.Doing()
	}
	return strings.Join(parts, " -> ")
}

// A report is one log record.
type report struct {
	msg   string
	chain []Link // from its subject
	args  []any
}

// nextReport chooses a stall that has not been logged, if the limit of one in each threshold
// allows. All that wait for the same process in the end share one report.
func (w *Watchdog) nextReport(now time.Time) *report {
	var stalled []*suspect
	for _, s := range w.suspects {
		if s.stalled {
			stalled = append(stalled, s)
		}
	}
	if !slices.ContainsFunc(stalled, func(s *suspect) bool { return !s.logged }) {
		return nil
	}
	if allowed := w.logged.Add(w.threshold); now.Before(allowed) {
		w.wakeBy(allowed)
		return nil
	}
	slices.SortFunc(stalled, func(a, b *suspect) int { return longestFirst(a.Stall, b.Stall) })
	chains, known := map[*suspect][]Link{}, map[*core.Proc]bool{}
	holder := func(s *suspect) *core.Proc { return chains[s][len(chains[s])-1].Proc }
	for _, s := range stalled {
		if chains[s] = Chain(s.Proc); s.logged {
			known[holder(s)] = true
		}
	}
	var group []*suspect
	for _, s := range stalled {
		switch {
		case known[holder(s)]:
			s.logged = true
		case group == nil || holder(s) == holder(group[0]):
			s.logged, group = true, append(group, s)
		default:
			w.wakeBy(now.Add(w.threshold))
		}
	}
	if group == nil {
		return nil
	}
	w.logged = now
	slices.SortStableFunc(group, func(a, b *suspect) int { return cmp.Compare(len(chains[b]), len(chains[a])) }) // which says most
	first, others := group[0], group[1:]
	r := &report{"process stalled", chains[first], []any{"kind", first.Kind.String(), "for", now.Sub(first.Since).Round(time.Millisecond)}}
	if len(others) > 0 {
		r.args = append(r.args, "also", text.List(others, ", ", func(s *suspect) string { return s.Proc.Title() }))
	}
	r.args = append(r.args, "stalled", len(stalled))
	return r
}

// log must not let a faulty log handler end the program.
func (r *report) log(l *core.Loop) {
	defer func() { _ = recover() }()
	if len(r.chain) == 0 {
		l.Logger().Warn(r.msg, r.args...)
		return
	}
	all, first, last := allStacks(), r.chain[0], r.chain[len(r.chain)-1]
	args := append(slices.Clip(r.args), "chain", describe(r.chain), "stack", stackOf(all, first.Goroutine))
	if last.Goroutine != 0 && last.Goroutine != first.Goroutine {
		args = append(args, "last_stack", stackOf(all, last.Goroutine))
	}
	first.Proc.Log().Warn(r.msg, args...)
}

// allStacks returns nil if that would stop the program for too long.
func allStacks() []byte {
	n := runtime.NumGoroutine()
	if n > maxGoroutines {
		return nil
	}
	buf := make([]byte, 1<<20+n<<11)
	if size := runtime.Stack(buf, true); size < len(buf) {
		return buf[:size]
	}
	buf = make([]byte, 4*len(buf))
	return buf[:runtime.Stack(buf, true)]
}

func stackOf(all []byte, goroutine int64) string {
	header := fmt.Appendf(nil, "goroutine %d ", goroutine)
	for stack := range bytes.SplitSeq(all, []byte("\n\n")) {
		if bytes.HasPrefix(stack, header) {
			return string(stack[:min(len(stack), maxStack)])
		}
	}
	return fmt.Sprintf("goroutine %d: left out, of %d goroutines", goroutine, runtime.NumGoroutine())
}

// WatchShutdown logs who holds up l's shutdown, unless stop is called within the threshold.
func WatchShutdown(l *core.Loop) (stop func()) {
	w := Of(l)
	if w == nil {
		return func() {}
	}
	timer := time.AfterFunc(w.threshold, func() {
		r := report{msg: "shutdown is slow", args: []any{"for", w.threshold}}
		left := l.Procs()
		// Those that wait for no other process are the cause.
		var holders []Link
		for _, p := range left {
			if s := p.Snapshot(); s.WaitsOn == nil && s.State != "idle" || s.WaitsOn != nil && s.WaitsOn.Loop() != l || s.WaitsOn.IsProxy() {
				holders = append(holders, Link{p, s})
			}
		}
		switch {
		case holders != nil:
			r.chain = Chain(holders[0].Proc)
			r.args = append(r.args, "held_by", text.List(holders, ", ", func(h Link) string { return h.Proc.Title() + " " + h.Doing() }))
		case left != nil:
			r.chain = Chain(left[0])
			r.args = append(r.args, "held_by", text.List(left, ", ", (*core.Proc).Label))
		default:
			r.args = append(r.args, "held_by", "connections or other work of the loop's own")
		}
		r.args = append(r.args, "processes", len(left))
		r.log(l)
	})
	return func() { timer.Stop() }
}
