package svr_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

var nothing = give(0, nil)

// waitsFor has each way in which a handler can wait for a server whose mailbox holds one message.
var waitsFor = map[string]func(ctx context.Context, s proc.PID) error{
	"Call": func(ctx context.Context, s proc.PID) error {
		_, err := do.Call(ctx, s, nothing)
		return err
	},
	"Call under Background": func(_ context.Context, s proc.PID) error {
		_, err := do.Call(context.Background(), s, nothing)
		return err
	},
	"Call under a timeout": func(ctx context.Context, s proc.PID) error { return callWithin(ctx, s, time.Hour) },
	"Call through a Pool": func(ctx context.Context, s proc.PID) error {
		_, err := do.Call(ctx, svr.NewPool(s), nothing)
		return err
	},
	"Future.Wait": func(ctx context.Context, s proc.PID) error {
		_, err := do.Go(ctx, s, nothing).Wait(ctx)
		return err
	},
	"Future.Wait under Background": func(_ context.Context, s proc.PID) error {
		_, err := do.Go(context.Background(), s, nothing).Wait(context.Background())
		return err
	},
	"Inspect": func(ctx context.Context, s proc.PID) error { return svr.Inspect(ctx, s, func(*int) {}) },
	"Cast": func(ctx context.Context, s proc.PID) error {
		return errors.Join(do.Cast(ctx, s, nothing), do.Cast(ctx, s, nothing))
	},
	"SendWait": func(ctx context.Context, s proc.PID) error {
		return errors.Join(proc.SendWait(ctx, s, proc.Msg{}), proc.SendWait(ctx, s, proc.Msg{}))
	},
	"SendWait under Background": func(_ context.Context, s proc.PID) error {
		ctx := context.Background()
		return errors.Join(proc.SendWait(ctx, s, proc.Msg{}), proc.SendWait(ctx, s, proc.Msg{}))
	},
	"PID.Wait": func(ctx context.Context, s proc.PID) error { return s.Wait(ctx) },
	"Start": func(ctx context.Context, s proc.PID) error {
		_, err := svr.Def[int]{Init: func(p *proc.Proc) (int, error) { return do.Call(p, s, nothing) }}.Start(ctx)
		return err
	},
}

func callWithin(ctx context.Context, s proc.PID, d time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	_, err := do.Call(ctx, s, nothing)
	return err
}

func TestEveryWaitOnACycleEnds(t *testing.T) {
	for name, wait := range waitsFor {
		for _, inline := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ",inline=", inline), func(t *testing.T) {
				Bubble(t, func(t *testing.T, p *proc.Proc) {
					a, b := Start(t, p, def(inline), proc.WithMailboxCap(1)), Start(t, p, def(inline))
					synctest.Wait()
					began := time.Now()
					_, err := do.Call(p, a, func(ctx context.Context) (int, error) {
						return do.Call(ctx, b, func(ctx context.Context) (int, error) { return 0, wait(ctx, a) })
					})
					Is(t, err, svr.ErrDeadlock)
					Equal(t, time.Since(began) < 20*time.Millisecond, true)
					alive(t, p, a)
					alive(t, p, b)
				})
			})
		}
	}
}

func TestARingOfWaitsLosesOnlyOne(t *testing.T) {
	for name, wait := range waitsFor {
		for _, n := range []int{2, 7} {
			if name == "PID.Wait" { // the others of such a ring rightly wait on
				continue
			}
			t.Run(fmt.Sprint(name, ",", n), func(t *testing.T) {
				Bubble(t, func(t *testing.T, p *proc.Proc) {
					ring, results := make([]proc.PID, n), make(chan error, n)
					for i := range ring {
						ring[i] = Start(t, p, def(false), proc.WithMailboxCap(1))
					}
					for i, s := range ring {
						OK(t, do.Cast(p, s, func(ctx context.Context) (int, error) {
							time.Sleep(time.Second)
							results <- wait(ctx, ring[(i+1)%n])
							return 0, nil
						}))
					}
					failed := 0
					for range n {
						if err := <-results; err != nil {
							Is(t, err, svr.ErrDeadlock)
							failed++
						}
					}
					Equal(t, failed, 1)
				})
			})
		}
	}
}

func TestALongWaitIsNoDeadlock(t *testing.T) {
	for name, wait := range waitsFor {
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T, p *proc.Proc) {
				slow, s := Start(t, p, def(false), proc.WithMailboxCap(1)), Start(t, p, def(false))
				time.AfterFunc(time.Minute, occupy(t, p, slow))
				time.AfterFunc(2*time.Minute, func() { slow.Stop(nil) })
				_, err := do.Call(p, s, func(ctx context.Context) (int, error) { return 0, wait(ctx, slow) })
				OK(t, err)
			})
		})
	}
}

func TestAServerThatCallsItselfUnderAnyContext(t *testing.T) {
	for name, wait := range waitsFor {
		if name == "PID.Wait" { // that is ErrInvalid
			continue
		}
		t.Run(name, func(t *testing.T) {
			Bubble(t, func(t *testing.T, p *proc.Proc) {
				s := Start(t, p, def(false), proc.WithMailboxCap(1))
				_, err := do.Call(p, s, func(ctx context.Context) (int, error) { return 0, wait(ctx, s) })
				if name != "SendWait" { // which knows at once that the mailbox will stay full
					Is(t, err, svr.ErrDeadlock)
				}
				failure(t, err, true)
				alive(t, p, s)
			})
		})
	}
}

func TestACycleAcrossLoopsEnds(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		a, b := Start(t, p, def(false)), Start(t, p, def(false), proc.WithLoop(New(t)))
		_, err := do.Call(p, a, func(context.Context) (int, error) {
			return do.Call(context.Background(), b, func(context.Context) (int, error) {
				return do.Call(context.Background(), a, nothing)
			})
		})
		Is(t, err, svr.ErrDeadlock)
	})
}

func TestCallingACallerWhoseReplyIsDeferredIsNoCycle(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		later := svr.NewMethod[int, int]("later")
		d := def(false)
		d.Routes = append(d.Routes, svr.HandleDeferred(later, func(_ *int, _ context.Context, n int, r svr.Reply[int]) error {
			time.AfterFunc(time.Minute, func() { _ = r.Send(n, nil) })
			return nil
		}))
		caller, s := Start(t, p, def(false)), Start(t, p, d)
		first := do.Go(p, caller, func(ctx context.Context) (int, error) { return later.Call(ctx, s, 5) })
		OK(t, p.Sleep(time.Second))
		_, err := do.Call(p, s, func(ctx context.Context) (int, error) { return do.Call(ctx, caller, nothing) })
		OK(t, err)
		n, err := first.Wait(p)
		OK(t, err)
		Equal(t, n, 5)
	})
}

// A goroutine that a handler has started is not its server, though it has the same context.
func TestAHandlersOwnGoroutineMayCallItsServer(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s, result := Start(t, p, def(false)), make(chan error)
		OK(t, do.Cast(p, s, func(ctx context.Context) (int, error) {
			go func() { result <- callWithin(ctx, s, time.Hour) }()
			time.Sleep(time.Minute)
			return 0, nil
		}))
		OK(t, <-result)
	})
}
