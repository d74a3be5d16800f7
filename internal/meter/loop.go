package meter

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/exits"
)

// A Loop is what an observed loop records.
type Loop struct {
	labelling, everLabelled atomic.Bool
	Calls                   Stopwatches
	_                       [64]byte

	Messages      Counter
	Copied, Moved Counter
	Full, Gone    Counter // refusals
	Exits         [exits.Classes]Counter
	Delay         Histogram // from the waking of a handler to its turn

	exits   recent[Exit]
	crashes recent[Crash]
}

// SetLabels sets whether turns carry profiler labels.
func (l *Loop) SetLabels(on bool) {
	if on {
		l.everLabelled.Store(true)
	}
	l.labelling.Store(on)
}

// Labelling reports what SetLabels set.
func (l *Loop) Labelling() bool { return l.labelling.Load() }

// EverLabelled reports whether a new goroutine may have inherited such labels.
func (l *Loop) EverLabelled() bool { return l.everLabelled.Load() }

// A Tally is what one goroutine has counted and not yet added to its Loop: an atomic
// write for each message would be a tenth of a hop.
type Tally struct{ Messages, Copied, Moved int }

// Publish empties t into l.
func (t *Tally) Publish(l *Loop) {
	if t.Messages == 0 {
		return
	}
	if t.Copied != 0 {
		l.Copied.Add(t.Copied)
	}
	if t.Moved != 0 {
		l.Moved.Add(t.Moved)
	}
	l.Messages.Add(t.Messages)
	*t = Tally{}
}
