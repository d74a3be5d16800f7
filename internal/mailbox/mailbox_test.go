package mailbox

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/park"
)

type (
	box  = Box[int]
	mail = Mail[int]
)

func newBox(count, size int) *box {
	b := new(box)
	b.SetLimits(count, size)
	return b
}

func mustPut(t *testing.T, b *box, v any, policy Policy) Sleep {
	t.Helper()
	sleep, err := b.Put(&mail{Value: v}, policy)
	if err != nil {
		t.Fatal(err)
	}
	return sleep
}

func popAll(b *box) (values []any) {
	for m := (mail{}); b.Pop(&m); {
		values = append(values, m.Value)
	}
	return values
}

// A model is what a Box should hold, as a plain slice.
type model struct {
	*testing.T
	box   *box
	queue []entry
	sent  int
}

type entry struct {
	id, size int
	metered  bool
}

func (e entry) bytes() []byte { return bytes.Repeat([]byte{byte(e.id)}, e.size) }

const modelCount, modelBytes = 100, 8000

func (m *model) put(r *rand.Rand) {
	m.sent++
	e := entry{m.sent, r.IntN(MaxCopy + 1), r.IntN(8) != 0}
	count, size, policy := 1, e.size, Unmetered
	for _, e := range m.queue {
		if e.metered {
			count, size = count+1, size+e.size
		}
	}
	if e.metered {
		policy = Bounded
	}
	x, admitted := mail{From: &e.id, Size: uint32(e.size)}, false
	if e.metered && r.IntN(2) == 0 {
		_, admitted = m.box.PutCopy(&x, e.bytes())
	}
	if !admitted {
		x.Cell = buf.Fill(e.bytes())
		_, err := m.box.Put(&x, policy)
		admitted = err == nil
	}
	if admitted != (!e.metered || count <= modelCount && size <= modelBytes) {
		m.Fatalf("admitted %v as message %d, making %d bytes", admitted, count, size)
	}
	if admitted {
		m.queue = append(m.queue, e)
	}
}

func (m *model) got(i int, x *mail) {
	e, b := m.queue[i], x.Cell.Handle()
	if *x.From != e.id || x.Value != nil || !bytes.Equal(b.Bytes(), e.bytes()) {
		m.Fatalf("got %d with %v and %x, want %+v", *x.From, x.Value, b.Bytes(), e)
	}
	b.Release()
	m.queue = slices.Delete(m.queue, i, i+1)
}

func (m *model) takeAt(i int) {
	m.box.Rewind()
	for range i {
		m.box.Peek()
		m.box.Skip()
	}
	if next := m.box.Peek(); (next != nil) != (i < len(m.queue)) {
		m.Fatalf("at %d of %d, Peek gave %v", i, len(m.queue), next)
	} else if next != nil {
		var x mail
		m.box.Take(&x)
		m.got(i, &x)
	}
}

func TestBoxAgreesWithASlice(t *testing.T) {
	for seed := range uint64(200) {
		r := rand.New(rand.NewPCG(seed, 0))
		m := &model{T: t, box: newBox(modelCount, modelBytes)}
		for step := range 1500 {
			var x mail
			switch n := r.IntN(10); {
			case n < 3+step/150%2*4: // it fills and empties in turn
				m.put(r)
			case n%2 == 0:
				m.takeAt(r.IntN(len(m.queue) + 1))
			case m.box.Pop(&x):
				m.got(0, &x)
			case len(m.queue) > 0:
				t.Fatalf("seed %d: no mail, want %d", seed, len(m.queue))
			}
			if depth := m.box.Backlog() - 1; depth != len(m.queue) {
				t.Fatalf("seed %d: depth %d, want %d", seed, depth, len(m.queue))
			}
		}
	}
}

func TestSleeperIsHandedItsMailWithNoQueue(t *testing.T) {
	for _, how := range []Sleep{Idle, Parked} {
		b := newBox(1, 1)
		if !b.Sleep(how) || mustPut(t, b, 1, Bounded) != how || b.queue != nil {
			t.Fatalf("sleep %d: no hand-off", how)
		}
		if mustPut(t, b, 2, Bounded) != Awake || b.Sleep(how) {
			t.Errorf("sleep %d: woken twice, or asleep with mail", how)
		}
		if got := popAll(b); !slices.Equal(got, []any{1, 2}) || !b.Sleep(how) || b.queue != nil {
			t.Errorf("sleep %d: got %v, and kept the queue %v", how, got, b.queue != nil)
		}
	}
}

func TestCloseAndSeal(t *testing.T) {
	b := newBox(10, 10)
	b.CloseLocked()
	for _, policy := range []Policy{Bounded, Forced, Unmetered} {
		if _, err := b.Put(new(mail), policy); !errors.Is(err, errs.NoProc) {
			t.Errorf("policy %d: %v", policy, err)
		}
	}
	mustPut(t, b, "signal", Signal)
	b.SealLocked()
	if _, err := b.Put(new(mail), Signal); !errors.Is(err, errs.NoProc) || len(popAll(b)) != 1 {
		t.Errorf("a signal after the seal: %v", err)
	}
}

func TestPartsOfABlockPayForItOnce(t *testing.T) {
	const block = 1 << 16
	b := newBox(100, 2*block+block/2)
	for i := range 3 {
		whole := buf.Alloc(block)
		for range 3 {
			var m mail
			m.Load(nil, whole.Piece(whole.Bytes()[:1]), nil)
			if _, err := b.Put(&m, Bounded); (err == nil) != (i < 2) {
				t.Fatalf("a part of block %d: %v", i, err)
			}
		}
	}
}

func TestOffersAreAcceptedInOrder(t *testing.T) {
	b := newBox(1, 1)
	mustPut(t, b, "first", Bounded)
	offers := make([]Offer[int], 3)
	for i := range offers {
		b.Offer(&offers[i], &mail{Value: i})
	}
	waiting := func(want ...bool) {
		t.Helper()
		for i := range offers {
			if done, _ := offers[i].Result(); done == want[i] {
				t.Errorf("offer %d: done is %v", i, done)
			}
		}
	}
	waiting(true, true, true)
	if ok, _ := offers[0].Withdraw(); !ok || offers[0].Borrow() {
		t.Error("a withdrawn offer can be received")
	}
	b.Pop(new(mail))
	waiting(false, false, true)
	if ok, _ := offers[1].Withdraw(); ok {
		t.Error("an accepted offer was withdrawn")
	}
	if _, err := b.Put(new(mail), Bounded); !errors.Is(err, errs.Full) {
		t.Errorf("a send ahead of a waiting sender: %v", err)
	}
	b.CloseLocked()
	if _, err := offers[2].Result(); !errors.Is(err, errs.NoProc) {
		t.Errorf("after the close: %v", err)
	}
}

func TestPatientSenderWaitsForABatchUntilItInsists(t *testing.T) {
	for _, insists := range []bool{false, true} {
		b, o := newBox(longQueue, 1), &Offer[int]{Patient: true}
		for range longQueue {
			mustPut(t, b, nil, Bounded)
		}
		b.Offer(o, new(mail))
		taken, want := 0, longQueue/4
		for done := false; !done && b.Pop(new(mail)); done, _ = o.Result() {
			if taken++; insists && taken == 3 {
				o.Insist()
				want = taken
			}
		}
		if taken != want {
			t.Errorf("it was served after %d messages, want %d", taken, want)
		}
	}
}

func TestReceiverPausesOnlyWhileThatGathersMail(t *testing.T) {
	const fetches = 5000
	for gathered, often := range map[int]bool{1: false, smallBatch: true} {
		b, pauses := newBox(smallBatch, 1), 0
		for range fetches {
			n := 1
			if b.mine != nil && b.mine.pace.due() {
				n, pauses = gathered, pauses+1
			}
			for range n {
				mustPut(t, b, nil, Bounded)
			}
			popAll(b)
		}
		if pauses > fetches/100 != often {
			t.Errorf("%d pauses, each of which gathered %d", pauses, gathered)
		}
	}
}

func TestWithdrawnMailDoesNotPileUp(t *testing.T) {
	b := newBox(1<<20, 1)
	mustPut(t, b, "kept", Bounded)
	for range 10_000 {
		mustPut(t, b, nil, Bounded)
		b.Withdraw(func(m *mail) bool { return m.Value == nil })
	}
	if got := popAll(b); len(got) > minWaste+1 || got[0] != "kept" {
		t.Errorf("%d messages, the first %v", len(got), got[0])
	}
}

// A lost wake-up would leave the receiver asleep for good.
func TestNoWakeUpIsLost(t *testing.T) {
	const senders, each = 4, 20_000
	b, waker := newBox(MaxCount, 1), &park.Parker{Quick: true}
	var wg sync.WaitGroup
	for id := range senders {
		wg.Go(func() {
			for i := range each {
				if sleep, _ := b.Put(&mail{From: &id, Value: i}, Bounded); sleep != Awake {
					waker.Wake()
				}
			}
		})
	}
	var next [senders]int
	for m, left := (mail{}), senders*each; left > 0; {
		if b.Pop(&m) {
			if m.Value != next[*m.From] {
				t.Fatalf("got %v, want %d", m.Value, next[*m.From])
			}
			next[*m.From]++
			left--
		} else if b.Sleep(Parked) {
			waker.Wait()
			b.Unpark()
		}
	}
	wg.Wait()
}
