package xchan

import (
	"context"

	"github.com/goxtc/goxtc/proc"
)

// A Broadcast shows each value to all its subscribers. Senders never wait, so a
// subscriber that falls too far behind misses the oldest values. The zero
// Broadcast has a capacity of 1.
type Broadcast[T any] struct{ f feed[T] }

// NewBroadcast returns a Broadcast that keeps the last capacity values, read or
// not. A capacity below 1 gives [xtc.ErrInvalid].
func NewBroadcast[T any](capacity int) (*Broadcast[T], error) {
	if err := positive("capacity", capacity); err != nil {
		return nil, err
	}
	return &Broadcast[T]{feed[T]{history: capacity - 1}}, nil
}

// Send adds v, over the oldest value if need be. It fails only after Close.
func (b *Broadcast[T]) Send(v T) error { return b.f.send(v, false) }

// Subscribe returns a Subscription to the values sent from now on.
func (b *Broadcast[T]) Subscribe() *Subscription[T] { return b.f.subscribe(false) }

// Close ends the sending. Each subscriber still gets what is kept for it.
func (b *Broadcast[T]) Close() { b.f.close() }

// A Subscription is one reader's place in a [Broadcast] or a [Watch]. Receivers
// that share one divide its values between them. It costs the senders nothing
// unless it is waited on or pumped, so there is no need to unsubscribe.
type Subscription[T any] struct{ c cursor[T] }

// Recv returns the next value that is still kept, waiting for one, and the number
// that were overwritten before it could be reached.
func (s *Subscription[T]) Recv(ctx context.Context) (v T, missed uint64, err error) {
	e, err := s.c.recv(ctx, false)
	return e.value, e.missed, err
}

// TryRecv is Recv that fails with [ErrEmpty] rather than wait.
func (s *Subscription[T]) TryRecv() (v T, missed uint64, err error) {
	e, err := s.c.tryRecv()
	return e.value, e.missed, err
}

// Pump is as [Queue.Pump], except that a full window holds up no sender: the
// subscription falls behind instead. A value that returns from the mailbox after
// it has been overwritten counts as missed.
func (s *Subscription[T]) Pump(to proc.PID, window int) (stop func(), err error) {
	return s.c.pump(s, to, window, false)
}
