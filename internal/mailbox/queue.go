package mailbox

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/list"
)

const (
	// A slice that has grown beyond this is not kept for reuse.
	keptSlots = 1 << 13
	// The largest block for PutCopy.
	keptBytes = 1 << 19
	// Fewer vacant or withdrawn slots than this are not worth a pass over the others.
	minWaste = 32
)

// A queue is the part of a Box that exists only while it has mail.
type queue[P any] struct {
	// The senders' side, guarded by the Box's lock.
	in          []Mail[P]
	bytesIn     []byte // see PutCopy
	added       load   // of mail that takes room, ever
	seen        load   // a recent value of freed
	addedOther  load   // of mail that takes none
	seenOther   load
	block       *byte // see charge
	offers      list.List[Offer[P]]
	withdrawnIn int

	_ [64]byte

	// The receiver's side. Unless out is empty, out[head] is its oldest mail.
	out          []Mail[P]
	bytesOut     []byte
	head, cursor int
	vacancies    int // after head
	held         int
	pace         pace
	freed        atomic.Uint64
	freedOther   atomic.Uint64
	hasOffers    atomic.Bool
	offersDue    atomic.Uint64 // the value of freed at which to serve them
	withdrawnOut atomic.Int32

	_ [64]byte
}

// queues belong to no loop, as the pool of Bufs does not. A program has one type P.
var queues sync.Pool

func (b *Box[P]) lockedQueue() *queue[P] {
	if b.queue == nil {
		b.takeQueue()
	}
	return b.queue
}

// takeQueue is apart from lockedQueue, so that the usual case stays small enough to inline.
func (b *Box[P]) takeQueue() {
	if b.queue, _ = queues.Get().(*queue[P]); b.queue == nil {
		b.queue = new(queue[P])
	}
}

// releaseQueue returns the queue to the pool, unless it is in use. The receiver calls it.
func (b *Box[P]) releaseQueue() {
	q := b.mine
	if len(q.out) != 0 || q.held != 0 {
		return
	}
	b.Lock()
	unused := len(q.in) == 0 && q.offers.Front() == nil
	if unused {
		if b.queue, b.mine = nil, nil; b.gauge != nil {
			b.gauge.high = false
		}
	}
	b.Unlock()
	if unused {
		q.block, q.withdrawnIn, q.pace.run = nil, 0, 0
		if q.withdrawnOut.Load() != 0 { // it would bring the next Box's sweep forward
			q.withdrawnOut.Store(0)
		}
		if cap(q.in) <= keptSlots && cap(q.out) <= keptSlots {
			queues.Put(q)
		}
	}
}

// charge returns the Size of m as the next mail in q, and the block that it is a small part
// of, if any. A run of parts of one block pays for that block once.
func (q *queue[P]) charge(m *Mail[P]) (size uint32, block *byte) {
	if m.Cell != nil {
		if n, block := m.Cell.Footprint(); block != nil && block != q.block {
			return SizeOf(n), block
		}
	}
	return m.Size, q.block
}

// vacated follows the emptying of slot i of out.
func (q *queue[P]) vacated(i int) {
	if i != q.head {
		if q.vacancies++; q.vacancies > max(minWaste, len(q.out)/2) {
			q.compact()
		}
		return
	}
	for q.head++; q.vacancies > 0 && q.out[q.head].slot == vacant; q.head++ {
		q.vacancies--
	}
	if q.head == len(q.out) {
		q.out, q.head, q.cursor = q.out[:0], 0, 0
	}
}

// compact closes the gaps in out.
func (q *queue[P]) compact() {
	isVacant := func(m Mail[P]) bool { return m.slot == vacant }
	for _, m := range q.out[:q.cursor] {
		if isVacant(m) {
			q.cursor--
		}
	}
	q.out, q.head, q.vacancies = slices.DeleteFunc(q.out, isVacant), 0, 0
}

// Withdraw notes that some queued mail is no longer wanted. Such mail is skipped when it is
// reached, but a receiver may never get that far. So once it could be half of what the
// receiver has yet to fetch, Withdraw removes all that unwanted reports, and returns it.
// That function runs with the lock held.
func (b *Box[P]) Withdraw(unwanted func(*Mail[P]) bool) (removed []Mail[P]) {
	b.Lock()
	defer b.Unlock()
	q := b.queue
	if q == nil {
		return nil
	}
	q.withdrawnOut.Add(1)
	if q.withdrawnIn++; q.withdrawnIn < max(minWaste, len(q.in)/2) {
		return nil
	}
	q.withdrawnIn = 0
	q.in = slices.DeleteFunc(q.in, func(m Mail[P]) bool {
		if m.slot == copied || !unwanted(&m) {
			return false
		}
		switch removed = append(removed, m); m.slot {
		case takesRoom:
			q.added -= loadOf(m.Size)
		case takesNoRoom:
			q.addedOther -= loadOf(m.Size)
		}
		return true
	})
	b.acceptOffers(q)
	return removed
}

// Sweep is the receiver's half of Withdraw, for the mail that it has fetched or now can.
// The function runs with no lock held.
func (b *Box[P]) Sweep(unwanted func(*Mail[P]) bool) (removed []Mail[P]) {
	if b.state.Load()&pending != 0 {
		b.fetch()
	}
	q := b.mine
	if q == nil || int(q.withdrawnOut.Load()) < max(minWaste, (len(q.out)-q.head)/2) {
		return nil
	}
	q.withdrawnOut.Store(0)
	for i := q.head; i < len(q.out); i++ {
		if m := &q.out[i]; m.slot != vacant && m.slot != copied && unwanted(m) {
			removed = append(removed, *m)
			if q.free(m) {
				b.serveOffers(q)
			}
			*m = Mail[P]{}
		}
	}
	q.compact()
	return removed
}
