package core

// A Driver takes over a loop's scheduling and randomness, for simulation. Under one,
// each process has a goroutine, and the Driver lets one run at a time by holding up
// the others in these methods. They are called with no lock held.
type Driver interface {
	// Enter comes before the calling goroutine does op, to target if that is not nil.
	Enter(op string, target *Proc)

	// Yield comes before a process takes its next message.
	Yield()

	// Received follows a receive of n bytes and v, which may be a Parcel or a Turn.
	Received(from *Proc, n int, v any)

	// Park comes before a wait for what, and Unpark after it. A wait for a call has
	// the method's name as what.
	Park(what string, on *Proc)
	Unpark()

	// Fork returns the function for a new goroutine that is to run f. If p is not
	// nil, that goroutine is p's.
	Fork(p *Proc, f func()) func()

	// Exited reports p's exit reason.
	Exited(p *Proc, reason error)

	Rand() uint64
}

// Driver returns l's Driver, or nil if l is nil or a real loop.
func (l *Loop) Driver() Driver {
	if l == nil {
		return nil
	}
	return l.driver
}

// Enter marks a point at which a simulation can order what goroutines do. It begins
// each operation of the library that other processes can observe.
func (l *Loop) Enter(op string, target *Proc) {
	if l.driver != nil {
		l.driver.Enter(op, target)
	}
}

// Fork wraps f, which another goroutine will run, so that a simulation can name that
// goroutine and order it among the others. The loop may be nil.
func (l *Loop) Fork(f func()) func() {
	if d := l.Driver(); d != nil {
		return d.Fork(nil, f)
	}
	return f
}

// Sync is Enter for an operation of p, which may be nil, that makes no event.
func (p *Proc) Sync() {
	if p != nil {
		p.enter("")
	}
}

func (p *Proc) enter(op string) { p.loop.Enter(op, p) }

// Supervised reports whether p was started with Options.Supervised.
func (p *Proc) Supervised() bool { return p.ward }
