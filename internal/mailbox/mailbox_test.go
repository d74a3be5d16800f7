package mailbox

import (
	"errors"
	"math/rand/v2"
	"slices"
	"testing"
	"unsafe"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
)

type item struct {
	cell   *buf.Cell
	size   int // negative if it needs no room
	sender *Sender
}

// A model is a mailbox as the manual describes it.
type model struct {
	maxCount, maxBytes int
	queue, waiting     []item
	held               []int
}

func (m *model) fits(size int) bool {
	count, bytes := len(m.held), size
	for _, n := range m.held {
		bytes += n
	}
	for _, it := range m.queue {
		if it.size >= 0 {
			count, bytes = count+1, bytes+it.size
		}
	}
	return count == 0 || count < m.maxCount && bytes <= m.maxBytes
}

func (m *model) admit(t *testing.T) {
	for len(m.waiting) > 0 && m.fits(m.waiting[0].size) {
		if done, err := m.waiting[0].sender.Result(); !done || err != nil {
			t.Fatalf("a sender with room got %v, %v", done, err)
		}
		m.queue, m.waiting = append(m.queue, m.waiting[0]), m.waiting[1:]
	}
	for _, it := range m.waiting {
		if done, _ := it.sender.Result(); done {
			t.Fatal("a sender passed the limit or the queue")
		}
	}
}

func TestAgainstModel(t *testing.T) {
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		m := model{maxCount: 1 + r.IntN(20), maxBytes: 1 + r.IntN(400)}
		var b Box
		b.SetLimits(m.maxCount, m.maxBytes)
		b.in = ^uint64(0) - uint64(r.IntN(1000)) // the totals wrap
		b.seen = b.in
		b.out.Store(b.in)
		for range 400 {
			step(t, r, &b, &m)
			m.admit(t)
			c := b.After(nil)
			for _, it := range m.queue {
				if c != it.cell {
					t.Fatalf("seed %d: wrong order", seed)
				}
				c = b.After(c)
			}
			if c != nil {
				t.Fatalf("seed %d: a message too many", seed)
			}
		}
	}
}

func step(t *testing.T, r *rand.Rand, b *Box, m *model) {
	it := item{cell: new(buf.Cell), size: r.IntN(60)}
	switch op := r.IntN(12); {
	case op < 3:
		want := len(m.waiting) == 0 && m.fits(it.size)
		if _, err := b.Put(it.cell, Load(it.size)); (err == nil) != want || err != nil && !errors.Is(err, errs.Full) {
			t.Fatalf("Put gave %v; admission wanted: %v", err, want)
		}
		if want {
			m.queue = append(m.queue, it)
		}
	case op == 3:
		if _, err := b.Put(it.cell, 0); err != nil {
			t.Fatal(err)
		}
		m.queue = append(m.queue, item{cell: it.cell, size: -1})
	case op == 4:
		it.sender = new(Sender)
		b.Enqueue(it.sender, it.cell, Load(it.size), nil)
		m.waiting = append(m.waiting, it)
	case op == 5 && len(m.waiting) > 0:
		i := r.IntN(len(m.waiting))
		b.Withdraw(m.waiting[i].sender)
		m.waiting = slices.Delete(m.waiting, i, i+1)
	case op == 6 && len(m.held) < 3:
		b.Hold(Load(it.size))
		m.held = append(m.held, it.size)
	case op == 7 && len(m.held) > 0:
		b.Unhold(Load(m.held[0]))
		m.held = m.held[1:]
	case op > 7 && len(m.queue) > 0:
		i := r.IntN(len(m.queue))
		var prev *buf.Cell
		if i > 0 {
			prev = m.queue[i-1].cell
		}
		b.Remove(prev, m.queue[i].cell)
		m.queue = slices.Delete(m.queue, i, i+1)
	}
}

func TestOneSenderEndsEachSleep(t *testing.T) {
	for _, how := range []Sleep{Idle, Parked} {
		var b Box
		b.SetLimits(8, 100)
		if !b.Sleep(how) {
			t.Fatal("cannot sleep on an empty mailbox")
		}
		first, _ := b.Put(new(buf.Cell), Load(0))
		second, _ := b.Put(new(buf.Cell), Load(0))
		if first != how || second != Awake {
			t.Fatalf("senders were told %v and %v", first, second)
		}
		if b.Sleep(how) {
			t.Fatal("slept with unseen mail")
		}
	}
}

func TestHeldRoomStopsHandOver(t *testing.T) {
	var b Box
	b.SetLimits(1, 100)
	b.Hold(Load(0))
	b.Sleep(Idle)
	if _, err := b.Put(new(buf.Cell), Load(0)); !errors.Is(err, errs.Full) {
		t.Fatal(err)
	}
}

func TestSidesHaveTheirOwnCacheLines(t *testing.T) {
	if at := unsafe.Offsetof(Box{}.first); unsafe.Sizeof(at) == 8 && at != 64 {
		t.Fatalf("the receiver's side starts at %d", at)
	}
}
