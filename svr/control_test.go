package svr_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// borrowings has each way in which a process comes to hold another's error.
var borrowings = map[string]func(p *proc.Proc, s proc.PID, theirs error) error{
	"Call": func(p *proc.Proc, s proc.PID, theirs error) error {
		_, err := do.Call(p, s, give(0, theirs))
		return err
	},
	"two calls": func(p *proc.Proc, s proc.PID, theirs error) error {
		_, err := do.Call(p, s, func(ctx context.Context) (int, error) {
			inner, _ := def(true).Start(ctx)
			return do.Call(ctx, inner, give(0, theirs))
		})
		return err
	},
	"Future.Wait": func(p *proc.Proc, s proc.PID, theirs error) error {
		_, err := do.Go(p, s, give(0, theirs)).Wait(p)
		return err
	},
	"Future.Then": func(p *proc.Proc, s proc.PID, theirs error) error {
		do.Go(p, s, give(0, theirs)).Then(p, func(_ int, err error) error { return err })
		_, err := p.Recv()
		return err
	},
	"Start": func(p *proc.Proc, _ proc.PID, theirs error) error {
		_, err := svr.Def[int]{Init: func(*proc.Proc) (int, error) { return 0, theirs }}.Start(p)
		return err
	},
	"Resolve": func(p *proc.Proc, _ proc.PID, theirs error) error {
		return proc.SendWait(p, addrFunc(func(context.Context) (proc.PID, error) { return proc.PID{}, theirs }), proc.Msg{})
	},
}

type addrFunc func(context.Context) (proc.PID, error)

func (f addrFunc) Resolve(ctx context.Context) (proc.PID, error) { return f(ctx) }

func TestAnothersControlErrorIsAFailure(t *testing.T) {
	for name, borrow := range borrowings {
		for _, theirs := range []error{proc.ErrDone, xtc.ErrShutdown} {
			for _, wrap := range []func(error) error{
				func(err error) error { return err },
				func(err error) error { return fmt.Errorf("asking: %w", err) },
				func(err error) error { return errors.Join(errBoom, err) },
			} {
				t.Run(fmt.Sprint(name, ",", theirs), func(t *testing.T) {
					body := func(p *proc.Proc) error {
						s, _ := def(false).Start(p)
						return wrap(borrow(p, s, theirs))
					}
					Is(t, proc.Run(t.Context(), body, xtc.WithLogger(slog.New(slog.DiscardHandler))), theirs)
					Bubble(t, func(t *testing.T, p *proc.Proc) {
						pid, _, err := p.StartMonitor(proc.Func(body))
						OK(t, err)
						Is(t, Recv[proc.Down](t, p).Reason, theirs)
						Equal(t, len(records(p, "process failed", "pid="+pid.String()+" ")), 1)
					})
				})
			}
		}
	}
}

func TestAStopInAReplyEndsNoCaller(t *testing.T) {
	for _, reason := range []error{nil, errBoom, xtc.ErrShutdown} {
		Bubble(t, func(t *testing.T, p *proc.Proc) {
			refuse := svr.NewMethod[int, int]("refuse")
			d := def(false)
			d.Routes = append(d.Routes, svr.HandleDeferred(refuse, func(_ *int, _ context.Context, _ int, r svr.Reply[int]) error {
				return r.Send(0, svr.Stop(reason))
			}))
			caller, callee := Start(t, p, def(false)), Start(t, p, d)
			_, err := do.Call(p, caller, func(ctx context.Context) (int, error) { return refuse.Call(ctx, callee, 0) })
			failure(t, err, true)
			alive(t, p, caller)
			alive(t, p, callee)
		})
	}
}

func TestAnInitsStopEndsNoStarter(t *testing.T) {
	bothWays(t, func(t *testing.T, p *proc.Proc, s proc.PID) {
		_, err := do.Call(p, s, func(ctx context.Context) (int, error) {
			return 0, borrowings["Start"](proc.From(ctx), s, svr.Stop(nil))
		})
		failure(t, err, true)
		alive(t, p, s)
	})
}

// The cause of a handler's context is its caller's.
func TestACallersCauseEndsNoCallee(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		s, busy := Start(t, p, def(false)), Start(t, p, def(false))
		defer occupy(t, p, busy)()
		ctx, cancel := context.WithCancelCause(p)
		_, err := do.Call(ctx, s, func(ctx context.Context) (int, error) {
			cancel(svr.Stop(nil))
			return 0, busy.Wait(ctx)
		})
		failure(t, err, true)
		alive(t, p, s)
	})
}
