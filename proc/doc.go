// Package proc is processes: start, send, receive, links, monitors, timers and
// names.
//
// A process has a mailbox, a [PID] and one of two bodies. A [Handler] is called
// once per message on one of the loop's workers, and holds no stack while idle.
// A [Func] has a goroutine and receives when it likes. An [Init] sets up state
// and returns either.
//
// # Mail
//
// Messages from one sender to one receiver arrive in order, and before any
// [Down] or [Exit] about that sender. A mailbox is bounded by count and by
// bytes; messages that a selective receive has skipped count, and an empty
// mailbox admits any one message. A send to a full mailbox fails with
// [xtc.ErrFull], and [SendWait] waits instead. Down, Exit, replies and timer
// ticks need no room. Mail that is still queued at exit is released, logged
// without its contents, and counted in [xtc.Stats].
//
// # Stopping
//
// A [Proc] is a context. [PID.Stop] cancels it, with the reason as its cause,
// and every wait under it then returns an error that matches both the reason and
// [context.Canceled]. Cleanup can still wait under [context.WithoutCancel];
// [PID.Kill] ends those waits too. Code that never returns cannot be killed.
//
// # Exit
//
// The exit reason is a [*PanicError] after a panic, else [xtc.ErrKilled] after a
// Kill, else what the process returned; after a stop, nil or context.Canceled
// becomes the stop's reason. An exiting process closes its mailbox, runs its
// [Proc.AtExit] functions, frees its names and groups, and then tells its links,
// monitors and waiters. A reason other than nil or [xtc.ErrShutdown] is logged,
// once, by the process where it arose.
//
// [ErrDone] and ErrShutdown act only on the process in which they arose. If one
// comes from a call or a Start, [errors.Is] finds it, but to return it is a failure.
package proc
