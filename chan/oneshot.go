package xchan

import (
	"context"

	"github.com/goxtc/goxtc/proc"
)

// A Oneshot carries one value, which any number of receivers can read any number
// of times. The zero Oneshot is ready for use. It must not be copied.
type Oneshot[T any] struct{ f feed[T] }

// Send sets the value and closes o, so a second Send fails with [xtc.ErrClosed].
func (o *Oneshot[T]) Send(v T) error { return o.f.send(v, true) }

// Recv returns the value, waiting for it.
func (o *Oneshot[T]) Recv(ctx context.Context) (T, error) {
	return valueOf(o.f.subscribe(true).c.recv(ctx, false))
}

// TryRecv returns the value, or fails with [ErrEmpty].
func (o *Oneshot[T]) TryRecv() (T, error) { return o.f.latest() }

// Pump is as [Queue.Pump], but delivers exactly one [Item]: the value, or
// [xtc.ErrClosed] if o is closed without one. The value stays in o.
func (o *Oneshot[T]) Pump(to proc.PID) (stop func(), err error) {
	return o.f.subscribe(true).c.pump(o, to, 1, true)
}

// Close says that no value will come, and does nothing if one has. A sender can
// defer it, so that its failure leaves no receiver waiting.
func (o *Oneshot[T]) Close() { o.f.close() }
