package xchan

// A Watch holds the latest of a series of values, such as a configuration. The
// zero Watch is ready for use, and has no value yet. It must not be copied.
type Watch[T any] struct{ f feed[T] }

// Send replaces the value. It fails only after Close.
func (w *Watch[T]) Send(v T) error { return w.f.send(v, false) }

// Latest returns the value and leaves it there, after Close too. If none has been
// sent it fails with [ErrEmpty], or with [xtc.ErrClosed] if none will be.
func (w *Watch[T]) Latest() (T, error) { return w.f.latest() }

// Subscribe returns a Subscription that gives the present value, if there is one,
// and then the latest whenever there has been a send. Its count of missed values
// is of those that were replaced unseen.
func (w *Watch[T]) Subscribe() *Subscription[T] { return w.f.subscribe(true) }

// Close ends the sending. A subscriber that has not seen the last value still does.
func (w *Watch[T]) Close() { w.f.close() }
