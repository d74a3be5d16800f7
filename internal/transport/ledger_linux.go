package transport

import (
	"slices"

	"github.com/goxtc/goxtc/internal/buf"
)

// A ledger keeps each Buf until the kernel has completed every call that sent
// some of it. Calls are numbered by a 32-bit count that wraps.
type ledger struct {
	next    uint32 // the number of the next call
	loans   []loan // oldest first
	pending int    // calls not yet completed
	held    int    // bytes, of the Bufs in loans
}

// A loan is the consecutive calls that sent one Buf. The newest may be open:
// more calls may follow, and the sender still has the Buf.
type loan struct {
	first, calls uint32
	pending      int
	open         bool
	buf          buf.Buf
}

func (l *ledger) openLoan() *loan {
	if n := len(l.loans); n > 0 && l.loans[n-1].open {
		return &l.loans[n-1]
	}
	return nil
}

// sent records a call that sent some of the Buf that hold will be given next.
func (l *ledger) sent() {
	if l.openLoan() == nil {
		l.loans = append(l.loans, loan{first: l.next, open: true})
	}
	o := l.openLoan()
	o.calls++
	o.pending++
	l.pending++
	l.next++
}

// hold takes the Buf of the calls since the last hold, which may be none.
func (l *ledger) hold(b buf.Buf) {
	o := l.openLoan()
	if o == nil {
		b.Release()
		return
	}
	o.open, o.buf = false, b
	l.held += len(b.Bytes())
	l.releaseCompleted()
}

// complete records the end of the calls from lo to hi, both included.
func (l *ledger) complete(lo, hi uint32) {
	for i := range l.loans {
		o := &l.loans[i]
		// Signed distances from the loan's first call are right across a wrap.
		from := int64(int32(lo - o.first))
		to := from + int64(hi-lo) + 1
		if n := int(min(to, int64(o.calls)) - max(from, 0)); n > 0 {
			o.pending -= n
			l.pending -= n
		}
	}
	l.releaseCompleted()
}

func (l *ledger) releaseCompleted() {
	l.loans = slices.DeleteFunc(l.loans, func(o loan) bool {
		if o.open || o.pending > 0 {
			return false
		}
		l.held -= len(o.buf.Bytes())
		o.buf.Release()
		return true
	})
}
