package node_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// waitsFor has each way in which a handler can wait for a server whose mailbox holds one message.
var waitsFor = map[string]func(ctx context.Context, s proc.PID) error{
	"Call":                  func(ctx context.Context, s proc.PID) error { return errOf(double.Call(ctx, s, 1)) },
	"Call under Background": func(_ context.Context, s proc.PID) error { return errOf(double.Call(context.Background(), s, 1)) },
	"Future.Wait":           func(ctx context.Context, s proc.PID) error { return errOf(double.Go(ctx, s, 1).Wait(ctx)) },
	"Cast": func(ctx context.Context, s proc.PID) error {
		return untilItWaits(func() error { return double.Cast(ctx, s, 1) })
	},
	"SendWait": func(ctx context.Context, s proc.PID) error {
		return untilItWaits(func() error { return proc.SendWait(ctx, s, proc.Msg{}) })
	},
}

// untilItWaits sends often enough to learn a window of one and fill it.
func untilItWaits(send func() error) (err error) {
	for i := 0; i < 4 && err == nil; i++ {
		err = send()
		time.Sleep(time.Millisecond)
	}
	return err
}

// ring starts a server on each of n nodes. Run makes one act on the next.
func ring(t *testing.T, p *proc.Proc, n int, act func(ctx context.Context, i int, next proc.PID) error) (servers []proc.PID) {
	sites, next := []site{siteOn(p.Loop(), usual)}, make([]proc.PID, n)
	for range n - 1 {
		sites = append(sites, siteOn(lt.New(t), usual))
	}
	for i, s := range sites {
		for _, earlier := range sites[:i] {
			join(t, earlier, s)
		}
		d := server(func(ctx context.Context) (int, error) { return 0, act(ctx, i, next[i]) })
		d.Info = func(struct{}, *proc.Proc, proc.Msg) error { return nil }
		servers = append(servers, s.start(t, d, proc.WithMailboxCap(1)))
	}
	for i, s := range sites {
		next[i] = s.sees(sites[(i+1)%n], servers[(i+1)%n])
	}
	return servers
}

func TestACycleThatOneCallerBeginsEnds(t *testing.T) {
	ways := map[string]func(context.Context, proc.PID) error{"PID.Wait": func(ctx context.Context, s proc.PID) error { return s.Wait(ctx) }}
	for name, wait := range waitsFor {
		ways[name] = wait
	}
	for name, wait := range ways {
		for _, n := range []int{2, 3} {
			t.Run(fmt.Sprint(name, ",", n), func(t *testing.T) {
				bubble(t, func(t *testing.T, p *proc.Proc) {
					servers := ring(t, p, n, func(ctx context.Context, i int, next proc.PID) error {
						if i < n-1 {
							return errOf(run.Call(ctx, next, xtc.Buf{}))
						}
						return wait(ctx, next)
					})
					ctx, cancel := context.WithTimeout(p, time.Second)
					defer cancel()
					lt.Is(t, errOf(run.Call(ctx, servers[0], xtc.Buf{})), svr.ErrDeadlock)
					for _, s := range servers {
						works(t, p, s)
					}
				})
			})
		}
	}
}

func TestACycleThatSeveralCallersBeginLosesOneWait(t *testing.T) {
	for name, wait := range waitsFor {
		for _, n := range []int{2, 3} {
			for _, apart := range []time.Duration{0, time.Second} {
				t.Run(fmt.Sprint(name, ",", n, ",", apart), func(t *testing.T) {
					bubble(t, func(t *testing.T, p *proc.Proc) {
						servers := ring(t, p, n, func(ctx context.Context, i int, next proc.PID) error {
							time.Sleep(time.Second + time.Duration(i)*apart)
							return wait(ctx, next)
						})
						ctx, cancel := context.WithTimeout(p, 4*time.Second)
						defer cancel()
						var futures []svr.Future[int]
						for _, s := range servers {
							futures = append(futures, run.Go(ctx, s, xtc.Buf{}))
						}
						failed := 0
						for _, f := range futures {
							if _, err := f.Wait(p); err != nil {
								lt.Is(t, err, svr.ErrDeadlock)
								failed++
							}
						}
						lt.Equal(t, failed, 1)
					})
				})
			}
		}
	}
}

func TestALongChainAcrossNodesIsNoCycle(t *testing.T) {
	for name, wait := range waitsFor {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, p *proc.Proc) {
				servers := ring(t, p, 3, func(ctx context.Context, i int, next proc.PID) error {
					if time.Sleep(time.Second); i < 2 {
						return wait(ctx, next)
					}
					time.Sleep(time.Minute)
					return nil
				})
				var futures []svr.Future[int]
				for _, s := range servers {
					futures = append(futures, run.Go(p, s, xtc.Buf{}))
				}
				for _, f := range futures {
					lt.OK(t, errOf(f.Wait(p)))
				}
			})
		})
	}
}

func TestCallingARemoteCallerWhoseReplyIsDeferredIsNoCycle(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		later := svr.NewMethod[int, int]("later")
		var caller proc.PID
		callee := w.start(t, server(func(ctx context.Context) (int, error) { return double.Call(ctx, caller, 1) },
			svr.HandleDeferred(later, func(_ struct{}, _ context.Context, n int, r svr.Reply[int]) error {
				time.AfterFunc(time.Minute, func() { _ = r.Send(n, nil) })
				return nil
			})))
		near := w.near.start(t, server(func(ctx context.Context) (int, error) { return later.Call(ctx, callee, 1) }))
		caller = w.far.sees(w.near.site, near)
		first := run.Go(p, near, xtc.Buf{})
		lt.OK(t, p.Sleep(time.Second))
		lt.OK(t, errors.Join(errOf(run.Call(p, callee, xtc.Buf{})), errOf(first.Wait(p))))
	})
}
