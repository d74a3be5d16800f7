package core

import (
	"cmp"
	"context"
	"runtime/pprof"

	"github.com/goxtc/goxtc/internal/buf"
)

// The modes of Observer.labels. Once labels have been on, every goroutine has to be rid
// of them, a new one too: it inherits its creator's.
const (
	labelsOn = iota + 1
	labelsOff
)

// SetLabels sets whether turns carry profiler labels.
func (o *Observer) SetLabels(on bool) {
	if on {
		o.labels.Store(labelsOn)
	} else {
		o.labels.CompareAndSwap(labelsOn, labelsOff)
	}
}

// maxLabelled bounds the methods that one process has labels for.
const maxLabelled = 256

// labels are a process's, ready to be set. Only its receiver uses them.
type labels struct {
	process context.Context
	methods map[string]context.Context
}

var unnamed = pprof.WithLabels(context.Background(), pprof.Labels("process", "(unnamed)"))

// label sets the labels for p's turn with c, which may be nil.
func (r *runner) label(mode uint32, p *Proc, c *buf.Cell) {
	r.tally.labels = mode
	ctx := context.Background()
	if mode == labelsOn {
		ctx = p.labelsFor(c)
	}
	pprof.SetGoroutineLabels(ctx)
}

func (p *Proc) labelsFor(c *buf.Cell) context.Context {
	x := p.extras.Load()
	if x == nil {
		return unnamed
	}
	l := x.labels.Load()
	if l == nil {
		l = &labels{process: unnamed}
		x.labels.Store(l) // first, so that a change of name from now on discards it
		if title := p.title(); title != "" {
			l.process = pprof.WithLabels(unnamed, pprof.Labels("process", title))
		}
	}
	if c == nil || c.Kind&isTurn == 0 {
		return l.process
	}
	request, ok := c.Value.(interface{ MethodName() string })
	if !ok {
		return l.process
	}
	name := request.MethodName()
	ctx := l.methods[name]
	if ctx == nil {
		if len(l.methods) == maxLabelled {
			return l.process
		}
		if l.methods == nil {
			l.methods = map[string]context.Context{}
		}
		ctx = pprof.WithLabels(l.process, pprof.Labels("method", name))
		l.methods[name] = ctx
	}
	return ctx
}

// title returns p's name, or else its ID under its supervisor, or "".
func (p *Proc) title() string {
	var id string
	if r := p.role(); r != nil {
		id = r.ID
	}
	return cmp.Or(p.Name(), id)
}

// relabel follows a change of name.
func (x *extras) relabel() {
	if x.labels.Load() != nil {
		x.labels.Store(nil)
	}
}
