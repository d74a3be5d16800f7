package fsm_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

type nextFunc = func(context.Context) error

func TestInterceptorsRunAroundEachHandlingOfARequest(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		var trace []string
		named := func(name string) svr.Interceptor {
			return func(ctx context.Context, in svr.Invocation, next nextFunc) error {
				err := next(svr.WithMetadata(ctx, "via", svr.Metadata(ctx, "via")+name))
				trace = append(trace, fmt.Sprint(name, " ", in.Method, in.Req, in.Cast, in.From == p.Self(), errors.Is(err, svr.ErrUnhandled)))
				return err
			}
		}
		pid := lt.Start(t, p, def{Init: inA, Interceptors: []svr.Interceptor{named("x"), named("y")}, Handle: func(m *machine, ev fsm.Event) error {
			switch n, reply, ok := fsm.Match(ev, double); {
			case ev.Kind == fsm.Info && ev.Context() == m.Proc():
				m.Goto("b")
			case m.State() == "a":
				m.Postpone()
			case ok:
				trace = append(trace, svr.Metadata(ev.Context(), "via"))
				return reply.Send(2*n, nil)
			}
			return nil
		}})
		f := double.Go(svr.WithMetadata(p, "via", "p"), pid, 2)
		lt.OK(t, p.SendValue(pid, "open"))
		n, err := f.Wait(p)
		lt.OK(t, err)
		lt.Equal(t, n, 4)
		lt.OK(t, svr.NewMethod[int, int]("other").Cast(p, pid, 3))
		synctest.Wait()
		lt.Equal(t, strings.Join(trace, ", "), "y double2 false true false, x double2 false true false, pxy, "+
			"y double2 false true false, x double2 false true false, y other3 true true true, x other3 true true true")
	})
}

func TestWhatAnInterceptorReturns(t *testing.T) {
	denied, fatal := errors.New("denied"), errors.New("fatal")
	after := func(err error) svr.Interceptor {
		return func(ctx context.Context, _ svr.Invocation, next nextFunc) (result error) {
			defer func() { _, result = recover(), err }()
			return next(ctx)
		}
	}
	instead := func(err error) svr.Interceptor {
		return func(context.Context, svr.Invocation, nextFunc) error { return err }
	}
	for name, c := range map[string]struct {
		interceptor svr.Interceptor
		handle      func(*machine) error
		want        error
	}{
		"refusal":          {instead(denied), nil, denied},
		"nil, but no next": {instead(nil), nil, svr.ErrUnhandled},
		"stop":             {instead(svr.Stop(fatal)), nil, xtc.ErrNoProc},
		"recovered panic":  {after(denied), func(*machine) error { panic("oops") }, denied},
		"after a postpone": {after(denied), func(m *machine) error { m.Postpone(); m.Goto("b"); return nil }, denied},
		"Handle's error":   {after(nil), func(*machine) error { return fatal }, xtc.ErrNoProc},
	} {
		t.Run(name, func(t *testing.T) {
			lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
				runs := 0
				pid := lt.Start(t, p, def{Init: inA, Interceptors: []svr.Interceptor{c.interceptor}, Handle: func(m *machine, _ fsm.Event) error {
					runs++
					return c.handle(m)
				}})
				before := p.Loop().Stats().Procs
				_, err := echo.Call(p, pid, xtc.Clone([]byte("x")))
				lt.Is(t, err, c.want)
				synctest.Wait()
				lt.Equal(t, runs == 1, c.handle != nil)
				lt.Equal(t, p.Loop().Stats().Procs < before, c.want == xtc.ErrNoProc)
			})
		})
	}
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		_, err := def{Init: inA, Handle: func(*machine, fsm.Event) error { return nil }, Interceptors: []svr.Interceptor{nil}}.Start(p)
		lt.Is(t, err, xtc.ErrInvalid)
	})
}
