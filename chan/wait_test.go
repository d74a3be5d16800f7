package xchan

import (
	"context"
	"errors"
	"math"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A blocked is an operation that has to wait.
type blocked struct {
	wait   func(context.Context) error
	close  func()
	queued func() bool
}

func everyWait(t *testing.T) map[string]blocked {
	full, empty, d := newQueue(t, 1, 0), newQueue[int](t, 1), newDemand(t, 1)
	o, w, b := new(Oneshot[int]), new(Watch[int]), must(NewBroadcast[int](2))
	onFifo := func(f *fifo[int], wait func(context.Context) error) blocked {
		return blocked{wait, f.close, func() bool {
			f.mutex.Lock()
			defer f.mutex.Unlock()
			return f.takers.Front() != nil || f.senders.Front() != nil || f.pulls != 0
		}}
	}
	onFeed := func(f *feed[int], wait func(context.Context) error) blocked {
		return blocked{wait, f.close, func() bool {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.waiting.Front() != nil
		}}
	}
	next := func(s *Subscription[int]) func(context.Context) error {
		return func(ctx context.Context) error { _, _, err := s.Recv(ctx); return err }
	}
	return map[string]blocked{
		"Queue.Send":   onFifo(&full.f, func(ctx context.Context) error { return full.Send(ctx, 1) }),
		"Queue.Recv":   onFifo(&empty.f, func(ctx context.Context) error { return errOf(empty.Recv(ctx)) }),
		"Demand.Send":  onFifo(&d.f, func(ctx context.Context) error { return d.Send(ctx, 1) }),
		"Demand.Recv":  onFifo(&d.f, func(ctx context.Context) error { return errOf(d.Recv(ctx)) }),
		"Demand.Pull":  onFifo(&d.f, func(ctx context.Context) error { return errOf(d.Pull(ctx)) }),
		"Oneshot.Recv": onFeed(&o.f, func(ctx context.Context) error { return errOf(o.Recv(ctx)) }),
		"Watch":        onFeed(&w.f, next(w.Subscribe())),
		"Broadcast":    onFeed(&b.f, next(b.Subscribe())),
	}
}

func TestEveryWaitEndsAndUnregisters(t *testing.T) {
	reason := errors.New("reason")
	for name := range everyWait(t) {
		for _, want := range []error{reason, xtc.ErrKilled, xtc.ErrTimeout, xtc.ErrClosed} {
			t.Run(name+"/"+want.Error(), func(t *testing.T) {
				lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
					b, result := everyWait(t)[name], make(chan error, 1)
					pid := lt.Start(t, p, proc.Handler(func(p *proc.Proc, _ proc.Msg) error {
						var ctx context.Context = p
						if want != reason {
							var cancel func()
							ctx, cancel = context.WithTimeout(context.WithoutCancel(p), time.Second)
							defer cancel()
						}
						result <- b.wait(ctx)
						return nil
					}))
					lt.OK(t, p.SendValue(pid, 0))
					synctest.Wait()
					lt.Equal(t, b.queued(), true)
					switch want {
					case reason:
						pid.Stop(reason)
					case xtc.ErrKilled:
						pid.Kill()
					case xtc.ErrClosed:
						b.close()
						b.close()
					}
					lt.Is(t, <-result, want)
					lt.Equal(t, b.queued(), false)
				}, xtc.WithWorkers(1))
			})
		}
	}
}

func TestEndedContextMovesNothing(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	q := newQueue(t, 2, 1)
	lt.Is(t, q.Send(ctx, 2), context.Canceled)
	lt.Is(t, errOf(q.Recv(ctx)), context.Canceled)
	lt.Equal(t, q.Len(), 1)
}

func TestWaitersAreServedInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		in, out := newQueue(t, 1, -1), newQueue[int](t, 1)
		got := make([]int, 5)
		for i := range got {
			go func() { _ = in.Send(t.Context(), i) }()
			go func() { got[i] = must(out.Recv(t.Context())) }()
			synctest.Wait()
		}
		lt.Equal(t, must(in.TryRecv()), -1)
		lt.Is(t, in.TrySend(9), xtc.ErrFull)
		for range got {
			lt.OK(t, out.TrySend(must(in.TryRecv())))
		}
		synctest.Wait()
		lt.Equal(t, [5]int(got), [5]int{0, 1, 2, 3, 4})
	})
}

func TestPullKeepsOneUnitOutstanding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := newDemand(t, 8)
		lt.Is(t, errOf(d.TryRecv()), ErrEmpty)
		lt.Equal(t, d.Granted(), 0)
		for range 5 {
			lt.Is(t, errOf(d.TryPull()), ErrEmpty)
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			lt.Is(t, errOf(d.Pull(ctx)), xtc.ErrTimeout)
			cancel()
		}
		lt.Equal(t, d.Granted(), 1)
		for range 3 {
			go func() { must(d.Pull(t.Context())) }()
		}
		synctest.Wait()
		for i := range 3 {
			lt.Equal(t, d.Granted(), 1)
			lt.OK(t, d.TrySend(i))
		}
		lt.Is(t, d.TrySend(3), xtc.ErrFull)
		go func() { _ = d.Send(t.Context(), 4) }()
		synctest.Wait()
		lt.Equal(t, must(d.TryPull()), 4)
		lt.Equal(t, d.Granted(), 0)
	})
}

func TestOneshotAndWatchAreReadRepeatedly(t *testing.T) {
	var o Oneshot[*int]
	var w Watch[*int]
	lt.Is(t, errOf(o.TryRecv()), ErrEmpty)
	lt.Is(t, errOf(w.Latest()), ErrEmpty)
	v := new(int)
	lt.OK(t, o.Send(v))
	lt.OK(t, w.Send(v))
	lt.Is(t, o.Send(nil), xtc.ErrClosed)
	for range 2 {
		lt.Equal(t, must(o.Recv(t.Context())), v)
		lt.Equal(t, must(o.TryRecv()), v)
		lt.Equal(t, must(w.Latest()), v)
		o.Close()
		w.Close()
	}
	var never Oneshot[int]
	never.Close()
	lt.Is(t, errOf(never.TryRecv()), xtc.ErrClosed)
}

func TestBadInput(t *testing.T) {
	d := newDemand(t, math.MaxInt)
	lt.OK(t, d.Grant(math.MaxInt))
	lt.OK(t, d.TrySend(1))
	var zero Queue[int]
	zero.Close()
	for _, err := range []error{
		errOf(NewQueue[int](0)), errOf(NewDemand[int](-1)), errOf(NewBroadcast[int](0)),
		d.Grant(-1), d.Grant(2), errOf(d.Pump(proc.PID{}, 0)),
		zero.TrySend(1), errOf(zero.Recv(t.Context())), new(Demand[int]).Grant(1),
		errOf(new(Subscription[int]).Pump(proc.PID{}, 1)),
	} {
		lt.Is(t, err, xtc.ErrInvalid)
	}
	lt.Equal(t, d.Granted(), math.MaxInt-1)
	lt.Is(t, errOf(d.Pump(proc.PID{}, 1)), xtc.ErrNoProc)
	d.Close()
	lt.Is(t, d.Grant(1), xtc.ErrClosed)
}
