package xchan

import (
	"context"
	"fmt"
	"math"

	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Demand is a [Queue] whose receivers set the pace: each send spends one unit
// of the demand that they have granted. It starts with none.
type Demand[T any] struct{ f fifo[T] }

// NewDemand returns a Demand that holds capacity values, however many are granted.
// A capacity below 1 gives [xtc.ErrInvalid].
func NewDemand[T any](capacity int) (*Demand[T], error) {
	if err := positive("capacity", capacity); err != nil {
		return nil, err
	}
	d := new(Demand[T])
	d.f.init(capacity, true)
	return d, nil
}

// Grant allows n more sends. It fails with [xtc.ErrInvalid] if n is negative or
// the total would not fit in an int, and with [xtc.ErrClosed] after Close.
func (d *Demand[T]) Grant(n int) error {
	f := &d.f
	if err := f.lock(); err != nil {
		return err
	}
	defer f.mu.Unlock()
	switch {
	case n < 0 || n > math.MaxInt-f.credit:
		return fmt.Errorf("%w: xchan: cannot add %d to a demand of %d", xtc.ErrInvalid, n, f.credit)
	case f.closed:
		return xtc.ErrClosed
	}
	f.credit += n
	f.Settle()
	return nil
}

// Granted returns the demand that has not been spent, which is none after Close.
func (d *Demand[T]) Granted() int {
	d.f.mutex.Lock()
	defer d.f.mutex.Unlock()
	return d.f.credit
}

// Send adds v, waiting for demand and for room.
func (d *Demand[T]) Send(ctx context.Context, v T) error { return d.f.send(ctx, v) }

// TrySend adds v, or fails with [xtc.ErrFull] if there is no demand or no room.
func (d *Demand[T]) TrySend(v T) error { return d.f.trySend(v) }

// Recv removes the oldest value, waiting for one. It grants nothing.
func (d *Demand[T]) Recv(ctx context.Context) (T, error) { return valueOf(d.f.recv(ctx, false)) }

// TryRecv removes the oldest value, or fails with [ErrEmpty]. It grants nothing.
func (d *Demand[T]) TryRecv() (T, error) { return valueOf(d.f.tryRecv()) }

// Pull is Recv that grants one unit if there is neither a value nor any demand.
// The unit stays if Pull gives up, and serves the next one.
func (d *Demand[T]) Pull(ctx context.Context) (T, error) { return valueOf(d.f.recv(ctx, true)) }

// TryPull is Pull that fails with [ErrEmpty] rather than wait. Polling with it
// keeps one unit outstanding, and never adds a second.
func (d *Demand[T]) TryPull() (v T, err error) {
	f := &d.f
	if err := f.lock(); err != nil {
		return v, err
	}
	defer f.mu.Unlock()
	if e, err := f.poll(); err != ErrEmpty {
		return e.value, err
	}
	f.prime()
	f.Settle()
	return valueOf(f.poll())
}

// Pump is as [Queue.Pump]. It grants nothing: that is up to the process.
func (d *Demand[T]) Pump(to proc.PID, window int) (stop func(), err error) {
	return d.f.pump(d, to, window, false)
}

// Close ends the sending. Senders that wait fail too, and keep their values.
func (d *Demand[T]) Close() { d.f.close() }

// Len returns how many values have been sent and not received.
func (d *Demand[T]) Len() int { return d.f.len() }

// Cap returns the capacity.
func (d *Demand[T]) Cap() int { return d.f.capacity }
