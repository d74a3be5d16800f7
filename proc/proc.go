package proc

import (
	"context"
	"log/slog"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// A Proc is a running process, and a [context.Context] that ends when the process
// is stopped or exits. Any goroutine may use it as a context and to send. Only
// the process itself may receive.
type Proc core.Proc

func (p *Proc) core() *core.Proc { return (*core.Proc)(p) }

// From returns the process that ctx comes from, or nil.
func From(ctx context.Context) *Proc { return (*Proc)(core.From(ctx)) }

// Deadline reports that a process has no deadline.
func (p *Proc) Deadline() (time.Time, bool) { return time.Time{}, false }

// Done returns a channel that is closed when the process is stopped or exits.
// During a drain that is when the mailbox has been emptied.
func (p *Proc) Done() <-chan struct{} { return p.core().StopContext().Done() }

// Err returns [context.Canceled] once Done is closed. [context.Cause] gives the reason.
func (p *Proc) Err() error { return p.core().Err() }

// Value returns nil for every key of the caller's: a process inherits no values.
func (p *Proc) Value(key any) any { return p.core().Value(key) }

// Self returns the process's PID.
func (p *Proc) Self() PID { return pidOf(p.core()) }

// Loop returns the loop that runs the process.
func (p *Proc) Loop() *xtc.Loop { return (*xtc.Loop)(p.core().Loop()) }

// Log returns the loop's logger, with the process's PID and name as attributes.
func (p *Proc) Log() *slog.Logger { return p.core().Log() }

// AtExit adds f to the process's cleanup, which runs newest first, after the
// mailbox has closed and the context has ended, and before anyone is told of the
// exit. A panic in f is logged and changes nothing else. If the cleanup is
// already over, f is called at once.
func (p *Proc) AtExit(f func(reason error)) { p.core().AtExit(f) }
