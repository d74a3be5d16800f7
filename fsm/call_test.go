package fsm_test

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goxtc/goxtc/fsm"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func started(err error) bool {
	e, ok := errors.AsType[*svr.CallError](err)
	return ok && e.Started
}

func TestUnmatchedCallFailsAndTheMachineLives(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{Handle: waitInA})
		r.send(goTo("b"))
		b := xtc.Clone([]byte("mine"))
		for _, name := range []string{"unknown", "double"} { // the second has other types
			_, err := svr.NewMethod[xtc.Buf, int](name).Call(p, r.pid, b)
			looptest.Is(t, err, svr.ErrUnhandled)
			looptest.Equal(t, started(err), false)
			looptest.Equal(t, string(b.Bytes()), "mine")
		}
		_, err := svr.NewMethod[int, int]("triple").Call(p, r.pid, 1)
		looptest.Is(t, err, svr.ErrUnhandled)
		looptest.OK(t, double.Cast(p, r.pid, 1))

		looptest.OK(t, p.SendValue(p.Self(), 7)) // unrelated mail is not taken for the reply
		n, err := svr.NewMethod[int, int]("double").Call(p, r.pid, 4)
		looptest.OK(t, err)
		looptest.Equal(t, n, 8)
		looptest.Equal(t, looptest.Recv[int](t, p), 7)
	})
}

func TestMatchedThenRefusedCallIsNotGivenBack(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var old fsm.Event
		r := start(t, p, def{Handle: func(m *machine, ev fsm.Event) error {
			if m.State() == "a" {
				fsm.Match(ev, echo)
				m.Postpone()
				m.Goto("b")
				old = ev
			}
			return nil
		}})
		_, err := echo.Call(p, r.pid, xtc.Alloc(1))
		looptest.Is(t, err, svr.ErrUnhandled)
		looptest.Equal(t, started(err), true)
		synctest.Wait()
		_, _, ok := fsm.Match(old, echo)
		looptest.Equal(t, ok, false)
		_, _, ok = fsm.Match(fsm.Event{}, echo)
		looptest.Equal(t, ok, false)
	})
}

func TestLateReplyIsDiscarded(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		replies := make(chan svr.Reply[int], 2)
		r := start(t, p, def{Handle: func(_ *machine, ev fsm.Event) error {
			_, reply, _ := fsm.Match(ev, double)
			replies <- reply
			return nil
		}})
		ctx, cancel := context.WithTimeout(p, time.Second)
		defer cancel()
		_, err := double.Call(ctx, r.pid, 1)
		looptest.Is(t, err, context.DeadlineExceeded)
		next := double.Go(p, r.pid, 2)
		looptest.Is(t, (<-replies).Send(2, nil), xtc.ErrClosed)
		looptest.OK(t, (<-replies).Send(4, nil))
		n, err := next.Wait(p)
		looptest.OK(t, err)
		looptest.Equal(t, n, 4)
		_, err = p.RecvTimeout(0)
		looptest.Is(t, err, xtc.ErrTimeout)
	})
}

func TestPostponedEventReplaysUnchanged(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var last proc.Msg
		r := start(t, p, def{Handle: func(m *machine, ev fsm.Event) error {
			defer ev.Msg.Release()
			if m.State() == "b" && ev.Kind == fsm.Info {
				last = ev.Msg
				last.Buf = last.Move()
			}
			return waitInA(m, ev)
		}})
		info, req := xtc.Clone([]byte("info")), xtc.Clone([]byte("request"))
		infoAt, reqAt := &info.Bytes()[0], &req.Bytes()[0]
		looptest.OK(t, proc.SendWait(p, r.pid, proc.Msg{Buf: info, Value: "v"}))
		answer := echo.Go(p, r.pid, req)
		r.send(func(m *machine) { m.SetNamedTimeout("n", 0); m.Insert("i") }, goTo("b"))
		r.saw("a:v a:echo a:i a:n b:v b:echo b:i b:n")
		looptest.Equal(t, last.From, p.Self())
		looptest.Equal(t, string(last.Bytes()), "info")
		looptest.Equal(t, &last.Bytes()[0], infoAt)
		resp, err := answer.Wait(p)
		looptest.OK(t, err)
		looptest.Equal(t, string(resp.Bytes()), "request")
		looptest.Equal(t, &resp.Bytes()[0], reqAt)
	})
}

func TestPostponedEventsTakeRoom(t *testing.T) {
	for name, bound := range map[string]proc.Option{"count": proc.WithMailboxCap(3), "bytes": proc.WithMailboxBytes(30)} {
		t.Run(name, func(t *testing.T) {
			looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
				r := start(t, p, def{Handle: func(m *machine, ev fsm.Event) error {
					if ev.Kind == fsm.StateTimeout {
						m.Goto("b")
						return nil
					}
					return waitInA(m, ev)
				}}, bound)
				r.send(func(m *machine) { m.SetStateTimeout(time.Second) })
				send := func() error { synctest.Wait(); return p.Send(r.pid, make([]byte, 10)) }
				for range 3 {
					looptest.OK(t, send())
				}
				looptest.Is(t, send(), xtc.ErrFull)
				time.Sleep(time.Second)
				synctest.Wait()
				r.send(goTo("a"))
				for range 3 {
					looptest.OK(t, send())
				}
				looptest.Is(t, send(), xtc.ErrFull)
			})
		})
	}
}

func TestAbandonedCallsGiveTheirRoomBack(t *testing.T) {
	looptest.Bubble(t, func(t *testing.T, p *proc.Proc) {
		r := start(t, p, def{Handle: waitInA}, proc.WithMailboxCap(3))
		ctx, cancel := context.WithCancel(p)
		double.Go(ctx, r.pid, 1)
		double.Go(ctx, r.pid, 2)
		patient := double.Go(p, r.pid, 3)
		r.saw("a:double a:double a:double")
		looptest.Is(t, p.SendValue(r.pid, 0), xtc.ErrFull)
		cancel()
		synctest.Wait()
		r.send(goTo("b"))
		r.saw("b:double")
		n, err := patient.Wait(p)
		looptest.OK(t, err)
		looptest.Equal(t, n, 6)
	})
}
