package xchan

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestExitReturnsValuesInOrder(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		q := newQueue(t, 5, 0, 1, 2, 3, 4)
		a := lt.Start(t, p, proc.Func(idle), proc.WithMailboxCap(1))
		b := lt.Start(t, p, proc.Func(idle))
		must(q.Pump(a, 2))
		must(q.Pump(b, 2))
		lt.Is(t, q.TrySend(5), xtc.ErrFull)
		q.Close()
		for _, pid := range []proc.PID{a, b} {
			pid.Kill()
			lt.OK(t, pid.Wait(p))
		}
		for i := range 5 {
			lt.Equal(t, must(q.TryRecv()), i)
		}
		lt.Is(t, errOf(q.TryRecv()), xtc.ErrClosed)
		lt.Is(t, errOf(q.Pump(a, 1)), xtc.ErrNoProc)
		lt.Equal(t, p.Loop().Stats().Dropped, 0)
	})
}

func TestDrainingProcessKeepsWhatItAccepted(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		q, gate, handled := newQueue(t, 8, 0, 1, 2, 3, 4), new(Oneshot[int]), 0
		pid := lt.Start(t, p, proc.Handler(func(p *proc.Proc, _ proc.Msg) error {
			handled++
			return errOf(gate.Recv(p))
		}))
		must(q.Pump(pid, 2))
		synctest.Wait()
		pid.Stop(nil)
		lt.OK(t, gate.Send(0))
		lt.OK(t, pid.Wait(p))
		lt.Equal(t, handled, 3)
		lt.Equal(t, must(q.TryRecv()), 3)
		lt.Equal(t, q.Len(), 1)
	})
}

func TestOneshotPumpsOneItemAndForgesNothing(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		var sent, closed Oneshot[any]
		must(sent.Pump(p.Self()))
		must(closed.Pump(p.Self()))
		lt.OK(t, sent.Send(proc.Down{}))
		closed.Close()
		lt.Is(t, errOf(proc.RecvAs[proc.Down](p, 0)), xtc.ErrTimeout)
		lt.Equal(t, lt.Recv[Item[any]](t, p), Item[any]{Source: &sent, Value: proc.Down{}})
		lt.Equal(t, lt.Recv[Item[any]](t, p), Item[any]{Source: &closed, Err: xtc.ErrClosed})
		noMail(t, p)
	})
}

func TestNothingIsKeptAlive(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		v := new([64]byte)
		q, w := newQueue(t, 4, v), new(Watch[int])
		must(q.Pump(p.Self(), 1))() // its withdrawn Item stays in the mailbox
		lt.Equal(t, must(q.TryRecv()), v)
		stopped, orphaned := w.Subscribe(), w.Subscribe()
		must(stopped.Pump(p.Self(), 1))()
		pid := lt.Start(t, p, proc.Func(idle))
		must(orphaned.Pump(pid, 1))
		pid.Stop(nil)
		lt.OK(t, pid.Wait(p))
		value, a, b := weak.Make(v), weak.Make(stopped), weak.Make(orphaned)
		lt.Heap()
		lt.Equal(t, value.Value(), nil)
		lt.Equal(t, a.Value(), nil)
		lt.Equal(t, b.Value(), nil)
		runtime.KeepAlive(q)
		runtime.KeepAlive(w)
	})
}

// Waits time out, pumps are stopped and processes are killed, all mid-stream.
func TestStressEachValueArrivesOnce(t *testing.T) {
	const senders, each = 4, 4000
	l, q := lt.New(t), newQueue[int](t, 7)
	seen := make([]atomic.Int32, senders*each)
	briefly := func(r *rand.Rand, f func(context.Context) error) error {
		ctx, cancel := context.WithTimeout(t.Context(), time.Duration(r.IntN(100))*time.Microsecond)
		defer cancel()
		return f(ctx)
	}
	var sending, receiving sync.WaitGroup
	for s := range senders {
		sending.Go(func() {
			r := rand.New(rand.NewPCG(uint64(s), 1))
			for i := s * each; i < (s+1)*each; {
				if briefly(r, func(ctx context.Context) error { return q.Send(ctx, i) }) == nil {
					i++
				}
			}
		})
		receiving.Go(func() {
			r := rand.New(rand.NewPCG(uint64(s), 2))
			for {
				pid := must(proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
					if it := m.Value.(Item[int]); it.Err == nil {
						seen[it.Value].Add(1)
					}
					return nil
				}).Start(t.Context(), proc.WithLoop(l)))
				stop := must(q.Pump(pid, 1+r.IntN(3)))
				err := briefly(r, func(ctx context.Context) error {
					v, err := q.Recv(ctx)
					if err == nil {
						seen[v].Add(1)
					}
					return err
				})
				[]func(){stop, pid.Kill, func() {}}[r.IntN(3)]()
				pid.Stop(nil)
				if pid.Wait(t.Context()) != nil || errors.Is(err, xtc.ErrClosed) {
					return
				}
			}
		})
	}
	sending.Wait()
	q.Close()
	receiving.Wait()
	for i := range seen {
		if n := seen[i].Load(); n != 1 {
			t.Fatalf("value %d arrived %d times", i, n)
		}
	}
}

func TestStressBroadcastAccountsForEveryValue(t *testing.T) {
	const total = 20000
	l, b := lt.New(t), must(NewBroadcast[int](8))
	var wg sync.WaitGroup
	for i := range 6 {
		s := b.Subscribe()
		pid := must(proc.Spawn(t.Context(), func(p *proc.Proc) error {
			recv := s.Recv
			if i%2 == 0 {
				must(s.Pump(p.Self(), 1+i))
				recv = func(context.Context) (int, uint64, error) {
					it := must(proc.RecvAs[Item[int]](p, lt.Patience))
					return it.Value, it.Missed, it.Err
				}
			}
			next := 0
			v, missed, err := recv(p)
			for ; err == nil && v == next+int(missed); v, missed, err = recv(p) {
				next = v + 1
			}
			if next != total || err != xtc.ErrClosed {
				t.Errorf("expecting %d, got %d with %d missed and error %v", next, v, missed, err)
			}
			return nil
		}, proc.WithLoop(l)))
		wg.Go(func() { _ = pid.Wait(t.Context()) })
	}
	for i := range total {
		lt.OK(t, b.Send(i))
		if i%13 == 0 {
			runtime.Gosched()
		}
	}
	b.Close()
	wg.Wait()
	lt.Equal(t, len(lt.Log(l)), 0)
}

func TestStoppedPumpsDoNotPileUpInTheMailbox(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		q := newQueue[int](t, 1)
		lt.OK(t, q.TrySend(1))
		before := lt.Heap()
		for range 20_000 {
			stop, err := q.Pump(p.Self(), 1)
			lt.OK(t, err)
			stop()
		}
		if grown := lt.Heap() - before; grown > 500_000 {
			t.Errorf("the heap grew by %d bytes", grown)
		}
	})
}

func TestRecvBesideOwnPump(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		const n = 200 // enough for withdrawn mail to be swept
		q := newQueue[int](t, n)
		must(q.Pump(p.Self(), 4))
		must(q.Pump(p.Self(), 3))
		for i := range n {
			lt.OK(t, q.TrySend(i))
		}
		for i := range n {
			lt.Equal(t, must(q.Recv(p)), i)
		}
		time.AfterFunc(time.Second, func() { _ = q.TrySend(n) })
		lt.Equal(t, must(q.Recv(p)), n)
		noMail(t, p)

		lt.OK(t, q.TrySend(1)) // the pumps go on
		lt.Equal(t, must(proc.RecvAs[Item[int]](p, time.Second)).Value, 1)
		lt.OK(t, q.TrySend(2))
		q.Close()
		lt.Equal(t, must(q.Recv(p)), 2)
		lt.Is(t, errOf(q.Recv(p)), xtc.ErrClosed)
		for range 2 {
			lt.Is(t, must(proc.RecvAs[Item[int]](p, time.Second)).Err, xtc.ErrClosed)
		}
		noMail(t, p)
		lt.Equal(t, p.Loop().Stats().Dropped, 0)
	})
}
