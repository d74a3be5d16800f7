// Package observe shows what a running loop is doing.
//
//   - [Handler] serves a live page, its JSON and Prometheus metrics.
//   - [NewCollector] adds those metrics to a registry of your own.
//   - [SetProfileLabels] makes CPU profiles name the process and the method.
//   - [StartRecording] turns on the flight recorder, and [WriteTrace] saves its events.
//   - [Dump] writes every process as text, to explain a hang.
//   - [LogHandler] keeps a slow log from holding up the processes that write to it.
//
// A loop starts to count when it is first given to Handler, NewCollector or
// SetProfileLabels, so do that before it has work. None of them stops the loop, and
// none shows a message's contents.
package observe

import (
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/xtc"
)

// attach starts the counting, if need be.
func attach(l *xtc.Loop) (*core.Loop, *meter.Loop) {
	if l == nil {
		panic("observe: nil loop")
	}
	meter.Start()
	loop := (*core.Loop)(l)
	return loop, loop.Observe()
}

// SetProfileLabels sets whether l's turns carry the [runtime/pprof] labels "process",
// which is the process's name or else its ID under its supervisor, and "method". Without
// them a worker's time has no labels.
//
// It may be called at any time, and takes effect for each process at its next message.
// The labels replace any that a process has set itself. An inline call stays with its caller.
func SetProfileLabels(l *xtc.Loop, on bool) {
	_, o := attach(l)
	o.SetLabels(on)
}
