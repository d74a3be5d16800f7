package xchan

import (
	"context"

	"github.com/goxtc/goxtc/proc"
)

// A Queue is a bounded first-in, first-out channel, for many senders and one
// receiver (mpsc) or many (mpmc). Each value is received once.
type Queue[T any] struct{ f fifo[T] }

// NewQueue returns a Queue that holds exactly capacity values, and takes memory
// only as it fills. A capacity below 1 gives [xtc.ErrInvalid].
func NewQueue[T any](capacity int) (*Queue[T], error) {
	if err := positive("capacity", capacity); err != nil {
		return nil, err
	}
	q := new(Queue[T])
	q.f.init(capacity, false)
	return q, nil
}

// Send adds v, waiting for room.
func (q *Queue[T]) Send(ctx context.Context, v T) error { return q.f.send(ctx, v) }

// TrySend adds v, or fails with [xtc.ErrFull].
func (q *Queue[T]) TrySend(v T) error { return q.f.trySend(v) }

// Recv removes the oldest value, waiting for one.
func (q *Queue[T]) Recv(ctx context.Context) (T, error) { return valueOf(q.f.recv(ctx, false)) }

// TryRecv removes the oldest value, or fails with [ErrEmpty].
func (q *Queue[T]) TryRecv() (T, error) { return valueOf(q.f.tryRecv()) }

// Pump delivers values to a process as [Item] messages, at most window at a time.
// They need no mailbox room, but keep their room in q until they are received.
// Pumps and other receivers take turns.
//
// The pump ends with the Item that says q is closed and drained, when the process
// exits, or when stop is called. Nothing is received once stop has returned, and
// what was not received is back in q, in order.
//
// It fails with [xtc.ErrNoProc] if the process has exited or is draining, and
// with [xtc.ErrInvalid] if window is less than 1 or the process is on another node.
func (q *Queue[T]) Pump(to proc.PID, window int) (stop func(), err error) {
	return q.f.pump(q, to, window, false)
}

// Close ends the sending. Senders that wait fail too, and keep their values.
func (q *Queue[T]) Close() { q.f.close() }

// Len returns how many values have been sent and not received.
func (q *Queue[T]) Len() int { return q.f.len() }

// Cap returns the capacity.
func (q *Queue[T]) Cap() int { return q.f.capacity }
