package fsm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestCastsFollowAMachinesName(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var got []int
		lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "m", Spec: def{Init: inA, Handle: func(_ *machine, ev fsm.Event) error {
			n, _, _ := fsm.Match(ev, double)
			if got = append(got, n); n%3 != 0 {
				return nil
			}
			time.Sleep(time.Second)
			return proc.ErrDone
		}}}}})
		for i := range 8 {
			lt.OK(t, double.Cast(p, proc.Named(p.Loop(), "m"), i))
		}
		lt.OK(t, p.Sleep(time.Minute))
		synctest.Wait()
		lt.Equal(t, fmt.Sprint(got), "[0 1 2 3 4 5 6 7]")
		lt.Equal(t, p.Loop().Stats().Dropped, 0)
	})
}

func TestPostponedAndQueuedMailShareOneRecord(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{Handle: waitInA})
		lt.OK(t, double.Cast(p, r.pid, 1))
		r.send("password", func(m *machine) { <-m.Proc().Done() })
		lt.OK(t, double.Cast(p, r.pid, 2))
		synctest.Wait()
		lt.Is(t, r.exit(r.pid.Kill), xtc.ErrKilled)
		log := strings.Join(lt.Log(p.Loop()), "")
		lt.Equal(t, strings.Count(log, "mail dropped"), 1)
		lt.Equal(t, strings.Contains(log, `count=3 methods="double:2 (message):1"`), true)
		lt.Equal(t, strings.Contains(log, "password"), false)
	})
}

func TestPostponedEventsLockOutNoWaitingSender(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{Handle: waitInA}, proc.WithMailboxCap(2))
		sent := make(chan error, 4)
		for i := range 4 {
			go func() { sent <- proc.SendWait(context.Background(), r.pid, proc.Msg{Value: i}) }()
			synctest.Wait()
		}
		ctx, cancel := context.WithTimeout(p, time.Hour)
		defer cancel()
		b := xtc.Clone([]byte("mine"))
		lt.Is(t, echo.Cast(ctx, r.pid, b), xtc.ErrTimeout)
		lt.Only(t, b, []byte("mine"))
		r.saw("a:0 a:1 a:2 a:3 a:echo")
		lt.Equal(t, len(sent), 2) // the others are slowed

		lt.OK(t, proc.SendWait(p, r.pid, proc.Msg{Value: goTo("b")}))
		r.saw("b:0 b:1 b:2 b:3")
		for range 4 {
			lt.OK(t, <-sent)
		}
	})
}

func TestAPanicInInspectSparesTheMachine(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{Handle: waitInA})
		r.send(1)
		err := svr.Inspect(p, r.pid, func(*machine) { panic("bad index") })
		_, panicked := errors.AsType[*proc.PanicError](err)
		lt.Equal(t, panicked, true)
		r.send(goTo("b"))
		r.saw("a:1 b:1")
	})
}

func TestACalleesControlErrorFailsAMachine(t *testing.T) {
	for _, theirs := range []error{proc.ErrDone, xtc.ErrShutdown} {
		lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
			callee := start(t, p, def{Handle: func(_ *machine, ev fsm.Event) error {
				_, reply, _ := fsm.Match(ev, double)
				return reply.Send(0, theirs)
			}})
			r := start(t, p, def{Handle: func(m *machine, _ fsm.Event) error {
				_, err := double.Call(m.Proc(), callee.pid, 1)
				return err
			}})
			lt.Is(t, r.exit(func() { r.send(1) }), theirs)
			lt.Equal(t, strings.Count(strings.Join(lt.Log(p.Loop()), ""), "process failed"), 1)
		})
	}
}

// A postponed call needs its machine's next turn, and a kept reply does not.
func TestOnlyAPostponedCallWaitsForItsMachine(t *testing.T) {
	for _, postpone := range []bool{true, false} {
		lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
			r := start(t, p, def{Handle: func(m *machine, ev fsm.Event) error {
				if postpone {
					return waitInA(m, ev)
				}
				_, reply, _ := fsm.Match(ev, double)
				time.AfterFunc(time.Minute, func() { _ = reply.Send(0, nil) })
				return nil
			}})
			caller, results := start(t, p, def{}), make(chan error, 2)
			caller.send(func(m *machine) {
				_, err := double.Call(m.Proc(), r.pid, 1)
				results <- err
			})
			lt.OK(t, p.Sleep(time.Second))
			r.send(func(m *machine) {
				results <- svr.Inspect(m.Proc(), caller.pid, func(*machine) {})
				m.Goto("b")
			})
			err := errors.Join(<-results, <-results)
			lt.Equal(t, errors.Is(err, svr.ErrDeadlock), postpone)
			lt.Equal(t, err != nil, postpone)
		})
	}
}

// Mail that is already queued comes before the turn at which the machine carries out a Goto.
func TestMailThatHandleNeverSawFollowsItsAddress(t *testing.T) {
	for name, enter := range map[string]func(*machine) error{
		"error": func(*machine) error { return errors.New("boom") },
		"panic": func(*machine) error { panic("boom") },
		"stop":  func(m *machine) error { m.Proc().Self().Stop(errors.New("boom")); return nil },
	} {
		for _, isCast := range []bool{false, true} {
			t.Run(fmt.Sprint(name, isCast), func(t *testing.T) {
				lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
					var got []int
					queued, to := make(chan struct{}), proc.Named(p.Loop(), "m")
					lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "m", Spec: def{
						Init: inA,
						Enter: func(m *machine, _ string) error {
							if m.State() == "a" {
								return nil
							}
							return enter(m)
						},
						Handle: func(_ *machine, ev fsm.Event) error {
							n, reply, _ := fsm.Match(ev, double)
							got = append(got, n)
							return reply.Send(2*n, nil)
						},
					}}}})
					go svr.Inspect(p, to, func(m *machine) { <-queued; m.Goto("b") }) //nolint:errcheck // the Goto matters
					synctest.Wait()
					if isCast {
						lt.OK(t, double.Cast(p, to, 1))
					} else {
						double.Go(p, to, 1)
					}
					lt.OK(t, double.Cast(p, to, 2))
					close(queued)
					synctest.Wait()
					lt.Equal(t, fmt.Sprint(got), "[1 2]")
					lt.Equal(t, p.Loop().Stats().Dropped, 0)
				})
			})
		}
	}
}

func TestFuturesThatWaitedForAStartLockOutNoSender(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		ctx, cancel := context.WithTimeout(p, time.Hour)
		defer cancel()
		d := def{Handle: func(m *machine, ev fsm.Event) error {
			if ev.Kind == fsm.Info {
				m.Goto("b")
				return nil
			}
			return waitInA(m, ev)
		}, Init: func(m *machine) (string, int, error) { return "a", 0, m.Proc().Sleep(time.Second) }}
		to := sup.OnDemand(lt.Start(t, p, sup.Tree{}), "m", proc.SpecFunc(func(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
			return d.Start(ctx, append(opts, proc.WithMailboxCap(2))...)
		}))
		var last svr.Future[int]
		for i := range 10 {
			last = double.Go(ctx, to, i)
		}
		lt.OK(t, proc.SendWait(ctx, to, proc.Msg{Value: "open"}))
		n, err := last.Wait(ctx)
		lt.OK(t, err)
		lt.Equal(t, n, 18)
	})
}
