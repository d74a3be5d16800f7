// Package batch is continuous batching: one process drives a device, such as an
// accelerator, in steps, and requests join and leave the batch between steps. A
// short request therefore does not wait for a long one that came before it, and no
// timer holds a request back to fill a batch.
//
// A [Def] starts the driver. [Submit] lends it a request and returns a [Ticket].
// Requests are admitted first come, first served, while they fit the limits on count
// and cost; a small one never passes a large one. Each admitted request is a [Job]
// in every step until the step finishes it or blocks it. Nothing is retried.
//
// # Completion
//
// Every accepted request completes exactly once, with the first of these:
//
//   - what was given to [Job.Finish];
//   - the error of a step that it was in;
//   - [ErrCanceled], after [Ticket.Cancel] or [Close];
//   - a [*proc.ExitError], if the driver crashes, is killed or stops without a drain.
//
// # Memory
//
// A request is a pointer or a handle, and what it refers to is never copied. Its
// submitter leaves it alone until it completes, and then has it back, unless the
// error matches [ErrInUse]. That means that a step failed or was cut short, so that
// a device may still read or write the request's memory. Keep such memory reachable,
// and do not reuse or release it, until the device is known to be idle or reset.
//
// # Stopping
//
// A stop with xtc.ErrShutdown, such as a supervisor's, drains: the driver refuses
// new requests and finishes the others. With [proc.WithDrain] off, or with any other
// reason, the step's context ends and the driver exits once the step returns.
package batch

import (
	"errors"
	"fmt"
)

var (
	// ErrCanceled is the completion of a request that was canceled.
	ErrCanceled = errors.New("batch: canceled")

	// ErrInUse accompanies another error, and says that nothing proves that the
	// device has finished with the memory that it was given.
	ErrInUse = errors.New("batch: memory may still be in use")

	// ErrPending says that a wait ended before the request completed. It matches
	// [ErrInUse].
	ErrPending = fmt.Errorf("%w by a pending request", ErrInUse)
)

func inUse(err error) error {
	if errors.Is(err, ErrInUse) {
		return err
	}
	return fmt.Errorf("%w (%w)", err, ErrInUse)
}
