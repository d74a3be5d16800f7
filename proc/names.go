package proc

import (
	"context"

	"github.com/goxtc/goxtc/internal/call"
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

// named is a call.Address too.
type named struct {
	loop *core.Loop
	name string
}

func (n named) Resolve(ctx context.Context) (PID, error) {
	p, err := n.Find(ctx)
	return pidOf(p), err
}

func (n named) Find(ctx context.Context) (*core.Proc, error) { return n.loop.Resolve(ctx, n.name) }
func (n named) Loop() *core.Loop                             { return n.loop }
func (n named) Key() call.Key                                { return call.Key{Name: n.name} }
func (n named) String() string                               { return n.name }

// IsName tells a pool that Find would wait only for a restart.
func (named) IsName() {}

func (n named) Current() *core.Proc {
	if p := n.loop.Whereis(n.name); p.Accepting() {
		return p
	}
	return nil
}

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
