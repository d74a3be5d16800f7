// Package xchan has channels for processes and plain goroutines alike.
//
//   - A [Queue] is a bounded queue, for any number of senders and receivers.
//   - A [Demand] is a queue that takes only as many values as were asked for.
//   - A [Oneshot] carries one value to everyone who wants it.
//   - A [Watch] holds the latest value.
//   - A [Broadcast] shows each value to every subscriber that keeps up, and tells
//     the others how many they missed.
//
// Values are passed by assignment, so what they point to is shared, never copied.
// Every method is safe for concurrent use. The package starts no goroutines, and
// a channel needs no closing to be collected.
//
// # Waiting
//
// A method that takes a context waits. It fails if the context has ended or the
// process that it comes from is killed, and then has sent or received nothing.
// Waiters are served in the order they came. A method that takes no context never
// waits: it fails with [xtc.ErrFull] or [ErrEmpty] where the other would.
//
// # Closing
//
// Anyone may close a channel, any number of times. Sends then fail with
// [xtc.ErrClosed]; receives do so once they have drained what was sent.
//
// # Pumping
//
// A Pump method delivers a channel's values to a process's mailbox, each as an
// [Item]. A value belongs to the channel until the process receives it. If the
// process exits or the pump is stopped first, the value returns to the front of
// the channel for the next receiver. So a closed channel is not drained while any
// of its values waits in a mailbox.
package xchan

import (
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/xtc"
)

// ErrEmpty means that a channel has no value now, but may have one later.
var ErrEmpty = errors.New("xchan: empty")

var errZero = fmt.Errorf("%w: xchan: the channel was not made by a New function or Subscribe", xtc.ErrInvalid)

func positive(what string, n int) error {
	if n < 1 {
		return fmt.Errorf("%w: xchan: %s %d is less than 1", xtc.ErrInvalid, what, n)
	}
	return nil
}
