package proc

import (
	"context"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/pids"
	"github.com/goxtc/goxtc/xtc"
)

// A PID names a process. It is comparable, printable, marshals to opaque
// versioned text, and is never reused. It may name a process on another loop.
// The zero PID names none.
type PID core.PID

func pidOf(p *core.Proc) PID { return PID(p.PID()) }

func (pid PID) core() *core.Proc { return core.PID(pid).Proc() }

// String returns a short form for people to read.
func (pid PID) String() string { return core.PID(pid).String() }

// MarshalText returns a form from which UnmarshalText gets the same PID.
func (pid PID) MarshalText() ([]byte, error) {
	return pids.AppendText(nil, pids.Export(pid.core())), nil
}

// UnmarshalText parses the output of MarshalText. The PID of a process that this
// program does not know behaves as that of one that has exited.
func (pid *PID) UnmarshalText(text []byte) error {
	key, err := pids.ParseKey(text)
	if err == nil {
		*pid = pidOf(pids.Import(key))
	}
	return err
}

// Resolve returns pid.
func (pid PID) Resolve(context.Context) (PID, error) { return pid, nil }

// Stop asks the process to exit with reason, and does not wait. Nil means
// [xtc.ErrShutdown]. A stop cannot be trapped, and the first reason stands.
//
// If the process drains (see [WithDrain]) and the reason matches ErrShutdown, its
// mailbox closes now, and its context ends when it has handled what it had
// accepted. A stop with any other reason cuts that short.
func (pid PID) Stop(reason error) {
	if reason == nil {
		reason = xtc.ErrShutdown
	}
	pid.core().Stop(reason)
}

// Kill stops the process with [xtc.ErrKilled], cuts a drain short, and ends its
// waits even under [context.WithoutCancel]. It does not wait.
func (pid PID) Kill() { pid.core().Kill() }

// Wait returns nil once the process has exited and its links and monitors have
// been told. To learn the reason, use a monitor. If the process is waiting for the caller,
// the error matches svr.ErrDeadlock.
func (pid PID) Wait(ctx context.Context) error { return pid.core().Wait(ctx) }
