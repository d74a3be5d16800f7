package proc

import (
	"context"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// An Addr finds the process to talk to now. A [PID] resolves to itself.
type Addr interface {
	Resolve(ctx context.Context) (PID, error)
}

// Named follows a name. While a supervisor is restarting its holder, Resolve
// waits for the new one; if the name is simply free, it gives [xtc.ErrNoProc].
func Named(l *xtc.Loop, name string) Addr { return named{(*core.Loop)(l), name} }

type named struct {
	loop *core.Loop
	name string
}

func (n named) Resolve(ctx context.Context) (PID, error) {
	p, err := n.loop.Resolve(ctx, n.name)
	return pidOf(p), err
}

// Holder is Resolve that never waits, for pools.
func (n named) Holder() PID { return pidOf(n.loop.Whereis(n.name)) }

func (n named) String() string { return n.name }

// Register gives a process of l a name, of at most 1024 bytes, until it exits. A
// process may have several. The error matches [xtc.ErrNameTaken], [xtc.ErrNoProc]
// or [xtc.ErrInvalid].
func Register(l *xtc.Loop, name string, pid PID) error {
	return (*core.Loop)(l).Register(name, pid.core())
}

// Unregister frees a name, if it is held.
func Unregister(l *xtc.Loop, name string) { (*core.Loop)(l).Unregister(name) }

// Whereis returns the process that holds a name.
func Whereis(l *xtc.Loop, name string) (PID, bool) {
	p := (*core.Loop)(l).Whereis(name)
	return pidOf(p), p != nil
}
