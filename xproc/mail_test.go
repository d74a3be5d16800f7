package xproc_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xproc"
	"github.com/goxtc/goxtc/xtc"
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

var note = svr.NewMethod[int, int]("note")

// teller passes each note on to its argument, and fails after every hundredth.
var teller = xproc.NewEntry("teller", func(to proc.PID) proc.Spec {
	tell := func(p *proc.Proc, n int) (int, error) {
		if must(proc.SendWait(p, to, proc.Msg{Value: n})); n%100 == 99 {
			return 0, svr.Stop(errOurs)
		}
		return 0, nil
	}
	return svr.Def[*proc.Proc]{
		Init: func(p *proc.Proc) (*proc.Proc, error) { return p, nil },
		Routes: []svr.Route[*proc.Proc]{
			svr.Handle(note, func(p *proc.Proc, _ context.Context, n int) (int, error) { return tell(p, n) }),
			svr.Handle(echo, func(p *proc.Proc, _ context.Context, b xtc.Buf) (xtc.Buf, error) {
				defer b.Release()
				_, err := tell(p, b.Len())
				return xtc.Buf{}, err
			}),
		},
	}
})

func TestCastsFollowASupervisedChildsNameInOrder(t *testing.T) {
	run(t, func(p *proc.Proc) {
		const n = 550
		for name, room := range map[string]int{"small": 8, "large": 4096} {
			lt.Start(t, p, sup.Tree{MaxRestarts: n, Children: []sup.Child{
				{Name: name, Spec: teller.Spec(p.Self(), quiet), Options: []proc.Option{proc.WithMailboxCap(room)}},
			}})
			w := proc.Named(p.Loop(), name)
			for i := range n {
				switch i % 7 {
				case 0:
					note.Go(p, w, i)
				case 1:
					lt.OK(t, echo.Cast(p, w, xtc.Alloc(i)))
				default:
					lt.OK(t, note.Cast(p, w, i))
				}
			}
			for i := range n {
				lt.Equal(t, lt.Recv[int](t, p), i)
			}
			lt.Equal(t, p.Loop().Stats().Dropped, 0)
		}
	})
}

func TestCastsThatASupervisedChildLeavesToNobodyAreReported(t *testing.T) {
	run(t, func(p *proc.Proc) {
		lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "w", Spec: teller.Spec(p.Self(), quiet), Restart: sup.Temporary}}})
		accepted := uint64(0)
		for i := 99; i < 150; i++ {
			if note.Cast(p, proc.Named(p.Loop(), "w"), i) == nil {
				accepted++
			}
		}
		lt.Equal(t, lt.Recv[int](t, p), 99)
		for accepted > 1 && !strings.Contains(strings.Join(lt.Log(p.Loop()), ""), fmt.Sprintf(" methods=note:%d", accepted-1)) {
			lt.OK(t, p.Sleep(time.Millisecond))
		}
		lt.Equal(t, p.Loop().Stats().Dropped, accepted-1)
	})
}
