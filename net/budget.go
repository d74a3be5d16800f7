package xnet

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultFrameBudget = 256 << 20

	// unbudgeted is what each connection may hold of a frame without asking.
	unbudgeted = 64 << 10

	// A frame like the connection's earlier ones gets all its memory before its bytes have
	// come, which saves copying them, so long as its budget has given out no more than this.
	maxAdvance = 32 << 20

	// While frames wait for memory, those that have some are checked every checkEvery. One that
	// has gained less than minGain in maxStalls checks has stalled, and must give it up.
	checkEvery = time.Second
	maxStalls  = 3
	minGain    = 1 << 10
)

// A budget is the memory that connections share for their unfinished frames.
//
// In its first half a frame is charged for the memory that it has. Past that, a frame must
// reserve its whole size, or the budget could fill with frames of which none can finish. Those
// that do not fit wait, and are served smallest first. So that none waits for ever, the oldest
// may go over the limit, one at a time.
type budget struct {
	limit int

	mu       sync.Mutex // no other lock is taken under it
	used     int
	claims   list.List[claim] // oldest first
	waiting  []*claim         // smallest first
	over     *claim           // the one that was let past the limit
	checking *time.Timer      // set while any waits
}

// A claim is one unfinished frame's part of a budget, under whose lock it is.
type claim struct {
	node    list.Node[claim]
	c       *Conn
	size    int // of the frame
	charged int
	waits   bool

	stalls   int
	received uint64 // c's count when strikes was last zero
}

// growFrame gives a decoder more room when it needs that, and reports whether it could. If not, c is
// resumed when it can. The caller is the reader.
func (c *Conn) growFrame() bool {
	d, b := &c.dec, c.cfg.budget
	n, size := d.allowedSize(), int(d.size)
	switch {
	case d.seenSimilar() && (b == nil || size <= unbudgeted):
		n = size
	case b != nil && (n > unbudgeted || d.seenSimilar()):
		c.mu.Lock()
		r := c.ensureCold()
		if r.claim == nil {
			r.claim = &claim{c: c, size: size}
		}
		cl := r.claim
		c.mu.Unlock()
		if n = b.take(cl, n, d.seenSimilar()); n == 0 {
			return false
		}
	}
	d.moveTo(n)
	return true
}

// take returns how much memory cl's frame may now have: n or more, or else 0 if it must wait.
func (b *budget) take(cl *claim, n int, seenSimilar bool) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !cl.node.Linked() {
		b.claims.Push(&cl.node, cl)
	}
	switch others := b.used - cl.charged; {
	case cl.waits:
		return 0
	case n <= max(unbudgeted, cl.charged) && (!seenSimilar || cl.charged > 0):
	case seenSimilar && cl.size <= min(maxAdvance, b.limit/2)-others:
		n = cl.size
		b.charge(cl, n)
	case n <= unbudgeted:
	case n <= b.limit/2-others:
		b.charge(cl, n)
	case b.fits(cl):
		b.charge(cl, cl.size)
	case b.over == nil: // and so nobody waits
		b.over = cl
		b.charge(cl, cl.size)
	default:
		i, _ := slices.BinarySearchFunc(b.waiting, cl.size, func(w *claim, size int) int {
			return cmp.Or(cmp.Compare(w.size, size), -1) // behind its equals
		})
		b.waiting, cl.waits = slices.Insert(b.waiting, i, cl), true
		b.startChecks()
		return 0
	}
	return n
}

// fits says whether there is room for all of cl's frame.
func (b *budget) fits(cl *claim) bool {
	used := b.used
	if b.over != nil {
		used -= b.over.charged
	}
	return cl.size-cl.charged <= b.limit-used
}

func (b *budget) charge(cl *claim, n int) {
	b.used += n - cl.charged
	cl.charged = n
}

// dropClaim gives back the memory of a frame that is whole, or never will be. The caller is
// the reader, and holds c.mu.
func (c *Conn) dropClaim() {
	if r := c.cold; r != nil && r.claim != nil {
		c.cfg.budget.release(r.claim)
		r.claim = nil
	}
}

func (b *budget) release(cl *claim) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.claims.Remove(&cl.node)
	b.charge(cl, 0)
	if cl.waits = false; b.over == cl {
		b.over = nil
	}
	if len(b.waiting) == 0 {
		return
	}
	for w := b.claims.Front(); w != nil && b.over == nil; w = w.node.Next() {
		if w.waits {
			b.over = w
			b.grant(w)
		}
	}
	for _, w := range b.waiting {
		if w.waits && b.fits(w) {
			b.grant(w)
		}
	}
	b.waiting = slices.DeleteFunc(b.waiting, func(w *claim) bool { return !w.waits })
	if len(b.waiting) == 0 && b.checking != nil {
		b.checking.Stop()
		b.checking = nil
	}
}

// grant ends cl's wait. It wakes the reader from a goroutine, since the caller holds the
// lock of another connection.
func (b *budget) grant(cl *claim) {
	b.charge(cl, cl.size)
	cl.waits, cl.stalls = false, 0
	go cl.c.cfg.sim.SimGo(cl.c.resume)()
}

func (b *budget) waits(cl *claim) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return cl.waits
}

func (b *budget) startChecks() {
	if b.checking == nil && len(b.waiting) > 0 {
		b.checking = time.AfterFunc(checkEvery, b.waiting[0].c.cfg.sim.SimGo(b.check))
	}
}

// check closes the connections whose frames have stalled while others wait for their memory.
func (b *budget) check() {
	var stalled []*Conn
	b.mu.Lock()
	for cl := range b.claims.All {
		if len(b.waiting) == 0 || cl.waits || cl.charged == 0 || cl.c.cfg.limits[readLimit] == xtc.Forever {
			continue
		}
		if n := cl.c.Received(); n-cl.received >= minGain {
			cl.stalls, cl.received = 0, n
		} else if cl.stalls++; cl.stalls >= maxStalls {
			stalled = append(stalled, cl.c)
		}
	}
	if b.checking != nil {
		b.checking.Stop()
		b.checking = nil
	}
	b.startChecks()
	b.mu.Unlock()
	for _, c := range stalled {
		c.dropPeer(fmt.Errorf("%w: its frame stalled while others waited for the server's FrameBudget: %w", errClosed, xtc.ErrLimit), false)
	}
}

// resume wakes a reader that may be waiting for memory.
func (c *Conn) resume() {
	c.mu.Lock()
	c.cold.readers.WakeAll()
	pm := c.pump
	c.mu.Unlock()
	if pm == nil {
		return
	}
	pm.mu.Lock()
	defer pm.mu.Unlock()
	if !pm.done && pm.readLoop == nil {
		pm.schedule(context.Background(), 0)
	}
}

// awaitMemory waits until growFrame is worth another try. It ends as a read would.
func (c *Conn) awaitMemory(ctx context.Context, r *coldState) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	deadline := r.deadline[inbound]
	inner := ctx
	if !deadline.IsZero() && c.pump == nil {
		if !time.Now().Before(deadline) {
			return os.ErrDeadlineExceeded
		}
		var cancel context.CancelFunc
		inner, cancel = context.WithDeadline(ctx, deadline)
		defer cancel()
	}
	_ = waitIn(inner, &r.readers, c.cfg.sim, &c.mu, "memory for a frame", func() bool { // the cause is found below, or next time
		return c.closed || !c.cfg.budget.waits(r.claim) || !r.deadline[inbound].Equal(deadline)
	})
	if c.closed {
		return c.closedErr()
	}
	return core.Err(ctx)
}
