package mailbox

import "github.com/goxtc/goxtc/internal/buf"

// A Buf that one core fills and another frees moves several cache lines each way. So a few
// bytes for a busy receiver go into a block of the queue's, one after another, and get
// their Buf from the receiver.

// MaxCopy is the most bytes that PutCopy takes.
const MaxCopy = buf.MaxInline

// A window is the start of a copied message's bytes. As a pointer it is a Value for free.
type window = *[MaxCopy]byte

// PutCopy is Put for Bounded mail whose bytes, m.Size of them, are still the sender's. It
// reports false, and leaves the reason to Put, if it has not admitted them.
func (b *Box[P]) PutCopy(m *Mail[P], data []byte) (sleep Sleep, ok bool) {
	b.Lock()
	q := b.queue
	if ok = q != nil && !b.Closed() && q.offers.Front() == nil && b.fits(q, m.Size); ok {
		n := len(q.bytesIn)
		if cap(q.bytesIn)-n < MaxCopy { // the old block stays for as long as its mail
			q.bytesIn, n = make([]byte, 0, min(2*cap(q.bytesIn)+2*MaxCopy, keptBytes)), 0
		}
		q.bytesIn = append(q.bytesIn, data...)
		m.Value = window(q.bytesIn[n : n+MaxCopy])
		q.added += loadOf(m.Size)
		sleep = b.push(q, m, copied)
	}
	b.Unlock()
	return sleep, ok
}

// fill makes copied mail ordinary.
func (m *Mail[P]) fill() {
	m.Cell, m.Value, m.slot = buf.Fill(m.Value.(window)[:m.Size]), nil, takesRoom
}
