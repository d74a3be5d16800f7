// Package inflow tells package observe of the mail from other nodes that waits in a loop's
// mailboxes. That takes no room there, so only package node can count it.
package inflow

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
)

// Mail is what waits for one process.
type Mail struct{ Messages, Bytes int }

// A Counter returns the mail of each process that has some.
type Counter func() map[*core.Proc]Mail

func slot(l *core.Loop) (*atomic.Pointer[Counter], error) {
	return core.Local(l, func() (*atomic.Pointer[Counter], error) { return new(atomic.Pointer[Counter]), nil })
}

// Set makes c the Counter of l.
func Set(l *core.Loop, c Counter) {
	if s, err := slot(l); err == nil {
		s.Store(&c)
	}
}

// Of asks the Counter of l, if it has one.
func Of(l *core.Loop) map[*core.Proc]Mail {
	if s, err := slot(l); err == nil && s.Load() != nil {
		return (*s.Load())()
	}
	return nil
}
