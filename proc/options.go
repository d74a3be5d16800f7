package proc

import (
	"fmt"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// An Option configures a process at its start. One that makes no sense fails the
// start with [xtc.ErrInvalid].
type Option func(*core.Options)

// WithLoop starts the process on l. It is needed outside any process.
func WithLoop(l *xtc.Loop) Option { return func(o *core.Options) { o.Loop = (*core.Loop)(l) } }

// WithName registers the process before it runs. See [Register].
func WithName(name string) Option { return func(o *core.Options) { o.Name = name } }

// WithLink links the process to the starting one, before it runs.
func WithLink() Option { return func(o *core.Options) { o.Link = true } }

// WithMailboxCap bounds the mailbox at n messages. The default is 4096, and more
// than 1<<27 is taken as that.
func WithMailboxCap(n int) Option {
	return func(o *core.Options) { o.MailboxCap = positive(o, "WithMailboxCap", n) }
}

// WithMailboxBytes bounds the total length of the Bufs in the mailbox. One that is under half
// of the block which it keeps alive counts as that block. The default is 64 MiB, and more than
// 16 GiB is taken as that.
func WithMailboxBytes(n int) Option {
	return func(o *core.Options) { o.MailboxBytes = positive(o, "WithMailboxBytes", n) }
}

// WithHighWater calls f when a send brings the mailbox to n messages, and again only
// after it has been down to half that. f runs in that send, on the sender's goroutine, so
// it should be quick. A panic in it is logged.
func WithHighWater(n int, f func(PID)) Option {
	return func(o *core.Options) {
		o.Mark, o.HighWater = positive(o, "WithHighWater", n), func(p *core.Proc) { f(pidOf(p)) }
		if f == nil {
			o.Err = fmt.Errorf("%w: WithHighWater needs a function", xtc.ErrInvalid)
		}
	}
}

// WithDrain sets whether a stop with [xtc.ErrShutdown] lets the process handle the
// mail that it has accepted. The default is on for a [Handler] and off for a
// [Func], which learns of such a stop only by receiving.
func WithDrain(on bool) Option { return func(o *core.Options) { o.Drain, o.DrainSet = on, true } }

// WithGoroutine gives a [Handler] its own goroutine, for one that mostly blocks or
// that stays locked to a thread.
func WithGoroutine() Option { return func(o *core.Options) { o.Goroutine = true } }

func positive(o *core.Options, option string, n int) int {
	if n < 1 {
		o.Err = fmt.Errorf("%w: %s(%d) must be positive", xtc.ErrInvalid, option, n)
	}
	return n
}
