package core

import "github.com/goxtc/goxtc/internal/mailbox"

// A Receipt connects mail to a sender that is slowed until the mail has been handled: one that
// waits for room, or a window of another node. Mostly it is Done as the mail is received. A
// process that postpones mail keeps it until then, so that its senders stay slowed.
type Receipt interface {
	// Resume comes before each handling, and reports false if the mail has been withdrawn.
	Resume() bool
	// Postpone lets the sender withdraw the mail again.
	Postpone()
	Withdrawn() bool
	// Done follows a Resume that reported true.
	Done()
}

// A Receipter is mail from another node.
type Receipter interface{ Receipt() Receipt }

// A Postponer is the Server of a process that was started with Options.Postpones.
type Postponer interface {
	// Sweep returns the Turn that forgets postponed mail which has been withdrawn.
	Sweep() Turn
	// TakeUnseen returns the Turn, if any, that the process is exiting with and has taken from
	// its mailbox but not begun. The Receipt may be nil.
	TakeUnseen() (Turn, Receipt)
}

// WithReceipt marks m, whose Value is a Receipter. If that is no Turn, it is a TrackedMsg.
func WithReceipt(m Mail) Mail {
	if m.Kind |= hasReceipt; m.Kind&isTurn == 0 {
		m.Kind |= isTracked
	}
	return m
}

// TakeReceipt returns that of the mail which a Postponer is handling, or nil.
func (p *Proc) TakeReceipt() (r Receipt) {
	x := p.extras.Load()
	r, x.receipt = x.receipt, nil
	return r
}

// Hold counts mail of size bytes that p has postponed against its mailbox, unless its
// receipt, which may be nil, sees to that.
func (p *Proc) Hold(size int, r Receipt) { p.box.Hold(mailbox.SizeOf(size), holdsRoom(r)) }

// Unhold undoes Hold.
func (p *Proc) Unhold(size int, r Receipt) { p.box.Unhold(mailbox.SizeOf(size), holdsRoom(r)) }

func holdsRoom(r Receipt) bool {
	_, isOffer := r.(*offer)
	return !isOffer
}

// Withdrawn is Withdraw for mail that p may have seen, and so postponed. P may be nil.
func (p *Proc) Withdrawn(seen bool) {
	if p == nil {
		return
	}
	if !seen {
		p.Withdraw()
	} else if s, ok := p.server.(Postponer); ok {
		p.SignalTurn(nil, s.Sweep())
	}
}
