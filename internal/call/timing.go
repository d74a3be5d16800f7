package call

import (
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
)

// A Timing is the measurement of one call.
type Timing struct {
	watch  *meter.Stopwatch
	loop   *core.Loop
	start  time.Duration
	weight uint32
}

// time begins to time a call of m to a server of l, which o observes. It returns nil
// if the call is not among the samples.
func (m *Method) time(l *core.Loop, o *meter.Loop) *Timing {
	watch := m.watch.Load()
	if watch == nil || watch.Of != &o.Calls {
		watch = o.Calls.Get(m.Label)
		m.watch.Store(watch)
	}
	weight := watch.Weight()
	if weight == 0 {
		return nil
	}
	return &Timing{watch, l, l.Deadline(0).When, weight}
}

// End records the call, unless t is nil.
func (t *Timing) End() {
	if t != nil {
		t.watch.Record(t.start, t.loop.Deadline(0).When, t.weight)
	}
}

// MethodName labels the call in profiles.
func (c *Call) MethodName() string { return c.Method.Label }
