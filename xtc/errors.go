package xtc

import (
	"time"

	"github.com/goxtc/goxtc/internal/errs"
)

// Forever is the timeout that never expires. A timeout of zero or less tries once.
const Forever time.Duration = 1<<63 - 1

// One condition, one error. Test for them with [errors.Is], as most are wrapped
// with details.
var (
	// ErrFull means that a mailbox or queue has no room now.
	ErrFull = errs.Full

	// ErrNoProc means that a process has exited, is draining or never existed.
	ErrNoProc = errs.NoProc

	// ErrTimeout means that a timeout or deadline has passed. It also matches
	// [context.DeadlineExceeded].
	ErrTimeout = errs.Timeout

	// ErrClosed means that a loop, channel or connection has been closed.
	ErrClosed = errs.Closed

	// ErrNameTaken means that another process has the name.
	ErrNameTaken = errs.NameTaken

	// ErrTooLarge means that a frame or value is over its size limit.
	ErrTooLarge = errs.TooLarge

	// ErrLimit means that there are as many of something as are allowed.
	ErrLimit = errs.Limit

	// ErrShutdown is the reason for an orderly stop. It is not logged.
	ErrShutdown = errs.Shutdown

	// ErrKilled is the exit reason of a killed process.
	ErrKilled = errs.Killed

	// ErrNodeDown means that the link to a process's node has broken.
	ErrNodeDown = errs.NodeDown

	// ErrInvalid means that an argument or option makes no sense. The error that
	// wraps it says which.
	ErrInvalid = errs.Invalid
)
