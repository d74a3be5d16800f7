package xchan

import (
	"math/rand/v2"
	"slices"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func eachSeed(t *testing.T, f func(p *proc.Proc, r *rand.Rand)) {
	for seed := range uint64(200) {
		lt.Run(t, func(p *proc.Proc) { f(p, rand.New(rand.NewPCG(seed, 1))) })
		if t.Failed() {
			t.Fatalf("seed %d", seed)
		}
	}
}

// The model is a slice of what is unreceived, whose first window values are in
// the mailbox while there is a pump.
func TestQueueAndDemandMatchModel(t *testing.T) {
	eachSeed(t, func(p *proc.Proc, r *rand.Rand) {
		capacity, metered := 1+r.IntN(9), r.IntN(2) == 0
		d := newDemand(t, capacity)
		var c interface {
			TrySend(int) error
			TryRecv() (int, error)
			Pump(proc.PID, int) (func(), error)
			Close()
			Len() int
		} = newQueue[int](t, capacity)
		if metered {
			c = d
		}
		var held []int
		window, credit, closed, stop := 0, 0, false, func() {}
		for i := range 300 {
			lent := min(window, len(held))
			switch op := r.IntN(12); {
			case op < 5:
				var want error
				if closed {
					want = xtc.ErrClosed
				} else if len(held) == capacity || metered && credit == 0 {
					want = xtc.ErrFull
				} else {
					held, credit = append(held, i), credit-1
				}
				lt.Equal(t, c.TrySend(i), want)
			case op < 7:
				v, err := c.TryRecv()
				if lent < len(held) {
					lt.Equal(t, must(v, err), held[lent])
					held = slices.Delete(held, lent, lent+1)
				} else if closed && lent == 0 {
					lt.Is(t, err, xtc.ErrClosed)
				} else {
					lt.Is(t, err, ErrEmpty)
				}
			case op < 9 && lent > 0: // out of order, too
				k := r.IntN(lent)
				must(p.RecvMatch(p, func(m proc.Msg) bool { return m.Value.(Item[int]).Value == held[k] }))
				held = slices.Delete(held, k, k+1)
			case op < 9 && closed && window > 0:
				lt.Is(t, lt.Recv[Item[int]](t, p).Err, xtc.ErrClosed)
				window = 0
			case op < 9:
				noMail(t, p)
			case op == 9:
				stop()
				if window = r.IntN(4); window > 0 {
					stop = must(c.Pump(p.Self(), window))
				}
			case op == 10 && metered && !closed:
				n := r.IntN(6)
				lt.OK(t, d.Grant(n))
				credit += n
				lt.Equal(t, d.Granted(), credit)
			case i > 250:
				c.Close()
				closed = true
			}
			lt.Equal(t, c.Len(), len(held))
		}
	})
}

func TestBroadcastAndWatchMatchModel(t *testing.T) {
	eachSeed(t, func(p *proc.Proc, r *rand.Rand) {
		capacity, watch := 1+r.IntN(6), r.IntN(3) == 0
		var c interface {
			Send(int) error
			Subscribe() *Subscription[int]
			Close()
		} = must(NewBroadcast[int](capacity))
		if watch {
			c, capacity = new(Watch[int]), 1
		}
		sent := 0
		subs, next := []*Subscription[int]{c.Subscribe()}, []int{0}
		check := func(k int, caughtUp error) bool {
			v, missed, err := subs[k].TryRecv()
			if next[k] == sent {
				lt.Is(t, err, caughtUp)
				return false
			}
			lt.Equal(t, must(v, err), max(next[k], sent-capacity))
			lt.Equal(t, int(missed), v-next[k])
			next[k] = v + 1
			return true
		}
		send := func() {
			for range r.IntN(4) {
				lt.OK(t, c.Send(sent))
				sent++
			}
		}
		for range 200 {
			switch k, op := r.IntN(len(subs)), r.IntN(20); {
			case op < 5:
				send()
			case op < 8: // a pump that is stopped leaves no trace but what it delivered
				stop := must(subs[k].Pump(p.Self(), 1+r.IntN(4)))
				send()
				if next[k] < sent && r.IntN(2) == 0 {
					it := lt.Recv[Item[int]](t, p)
					lt.Equal(t, int(it.Missed), it.Value-next[k])
					next[k] = it.Value + 1
				}
				stop()
				noMail(t, p)
			case op == 8 && watch:
				subs, next = append(subs, c.Subscribe()), append(next, max(sent-1, 0))
			case op == 8:
				subs, next = append(subs, c.Subscribe()), append(next, sent)
			default:
				check(k, ErrEmpty)
			}
		}
		c.Close()
		lt.Is(t, c.Send(0), xtc.ErrClosed)
		for k := 0; k < len(subs); {
			if !check(k, xtc.ErrClosed) {
				k++
			}
		}
	})
}
