package meter

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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

	mu      sync.Mutex
	crashes []Crash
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

// The bounds on what is kept of crashes.
const (
	maxCrashes = 64
	maxReason  = 2 << 10
	maxStack   = 16 << 10
)

// A Crash is an abnormal exit, where it arose. It is text, so it keeps nothing alive.
type Crash struct {
	Time                     time.Time
	PID, Name, Reason, Stack string
}

// AddCrash records a crash, and forgets the oldest if there are too many.
func (l *Loop) AddCrash(pid, name string, reason error, stack []byte) {
	text := fmt.Sprint(reason) // which survives a panic in the Error method
	c := Crash{time.Now(), pid, name, strings.Clone(text[:min(len(text), maxReason)]), string(stack[:min(len(stack), maxStack)])}
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.crashes) == maxCrashes {
		l.crashes = slices.Delete(l.crashes, 0, 1)
	}
	l.crashes = append(l.crashes, c)
}

// Crashes returns the latest crashes, oldest first.
func (l *Loop) Crashes() []Crash {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Clone(l.crashes)
}
