package xproc_test

import (
	"context"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

func TestAChildsErrDoneFailsWhoeverReturnsIt(t *testing.T) {
	run(t, func(p *proc.Proc) {
		child := lt.Start(t, p, worker.Spec(proc.PID{}, quiet))
		for _, ask := range []proc.Func{
			func(p *proc.Proc) error { _, err := do.Call(p, child, "done"); return err },
			func(p *proc.Proc) error { _, err := script.Spec("done", quiet).Start(p); return err },
		} {
			watch(t, p, ask)
			lt.Is(t, down(t, p), proc.ErrDone)
		}
		lt.Equal(t, strings.Count(strings.Join(lt.Log(p.Loop()), ""), "process failed"), 2)
	})
}

func TestACycleThroughAChildEnds(t *testing.T) {
	run(t, func(p *proc.Proc) {
		child := lt.Start(t, p, worker.Spec(proc.PID{}, quiet))
		parent := lt.Start(t, p, svr.Def[*proc.Proc]{
			Init: func(p *proc.Proc) (*proc.Proc, error) { return p, nil },
			Routes: []svr.Route[*proc.Proc]{svr.Handle(osPID, func(p *proc.Proc, ctx context.Context, _ struct{}) (int, error) {
				return ask.Call(ctx, child, p.Self())
			})},
		})
		_, err := osPID.Call(p, parent, struct{}{})
		lt.Is(t, err, svr.ErrDeadlock)
		pidOf(t, p, child)
	})
}

func TestTheParentReportsCastsThatAChildLeft(t *testing.T) {
	run(t, func(p *proc.Proc) {
		child := watch(t, p, worker.Spec(proc.PID{}, quiet))
		accepted := uint64(0)
		lt.OK(t, do.Cast(p, child, "sleep"))
		lt.OK(t, do.Cast(p, child, "panic"))
		for range 3 {
			if osPID.Cast(p, child, struct{}{}) == nil {
				accepted++
			}
		}
		contains(t, down(t, p), "boom")
		for p.Loop().Stats().Dropped < accepted {
			lt.OK(t, p.Sleep(time.Millisecond))
		}
		lt.Equal(t, p.Loop().Stats().Dropped, accepted)
	})
}
