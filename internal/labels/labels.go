// Package labels gives each turn the profiler labels of its process and method.
package labels

import (
	"context"
	"runtime/pprof"
)

// maxMethods bounds the methods that one process has labels for.
const maxMethods = 256

// A Set is the labels of one process, ready to be applied. One goroutine uses it at a time.
type Set struct {
	process context.Context
	methods map[string]context.Context
}

var unnamed = pprof.WithLabels(context.Background(), pprof.Labels("process", "(unnamed)"))

// Name sets the process's label.
func (s *Set) Name(process string) {
	if s.process = unnamed; process != "" {
		s.process = pprof.WithLabels(unnamed, pprof.Labels("process", process))
	}
}

// Apply labels the calling goroutine. A nil Set is that of a process with no name, and the
// method may be empty.
func (s *Set) Apply(method string) { pprof.SetGoroutineLabels(s.context(method)) }

func (s *Set) context(method string) context.Context {
	if s == nil {
		return unnamed
	}
	ctx := s.methods[method]
	switch {
	case ctx != nil:
		return ctx
	case method == "" || len(s.methods) == maxMethods:
		return s.process
	case s.methods == nil:
		s.methods = map[string]context.Context{}
	}
	ctx = pprof.WithLabels(s.process, pprof.Labels("method", method))
	s.methods[method] = ctx
	return ctx
}

// Clear removes the calling goroutine's labels, which it may have inherited.
func Clear() { pprof.SetGoroutineLabels(context.Background()) }
