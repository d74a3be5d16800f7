package observe

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// The sizes of a recording, in events.
const (
	defaultEvents = 1 << 16
	maxEvents     = 1 << 22
	leastPart     = 256
)

// RecordOptions configure the flight recorder.
type RecordOptions struct {
	_ struct{}

	// Events is how many are kept, at 64 bytes each. It is rounded up to a power of two. The
	// default is 65,536, and the limit 4,194,304.
	Events int

	// If either is set, only the events of these processes are recorded, and those that others
	// have with them. A name is a registered one or a child's ID, so it outlasts restarts.
	Names []string
	PIDs  []proc.PID
}

// StartRecording turns on l's flight recorder, which keeps its latest sends, receives, calls,
// timers, starts, exits and restarts, and never a payload. The report of a crash then has the
// process's last events, the live page has each one's history, and [WriteTrace] has them all.
//
// It may be called at any time, and forgets any earlier recording. The options may be nil.
func StartRecording(l *xtc.Loop, opts *RecordOptions) error {
	o := cmp.Or(opts, &RecordOptions{})
	if o.Events < 0 || o.Events > maxEvents {
		return fmt.Errorf("%w: RecordOptions.Events must be from 0 to %d, not %d", xtc.ErrInvalid, maxEvents, o.Events)
	}
	loop := (*core.Loop)(l)
	if loop.Simulator() != nil { // which records all, for its own report
		return nil
	}
	// More parts are less often fought over, and fewer give a process a longer history.
	n, chosen := cmp.Or(o.Events, defaultEvents), len(o.Names)+len(o.PIDs)
	parts := min(max(16, 4*runtime.GOMAXPROCS(0)), max(1, n/leastPart))
	if chosen > 0 {
		parts = min(parts, 2*chosen)
	}
	r := core.NewRecording(n, parts)
	if chosen > 0 {
		procs := make([]*core.Proc, len(o.PIDs))
		for i, pid := range o.PIDs {
			procs[i] = core.PID(pid).Proc()
		}
		r.Choose(loop, o.Names, procs)
	}
	loop.Record(r)
	return nil
}

// StopRecording turns the flight recorder off. Its events stay until it is next started.
func StopRecording(l *xtc.Loop) {
	if loop := (*core.Loop)(l); loop.Simulator() == nil {
		loop.StopRecording()
	}
}
