package sup_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestChildOperations(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Children: r.children("a")})
		lt.OK(r, r.p.Self().SendValue("unrelated"))
		b, err := sup.StartChild(r.p, tree, r.child("b", nil))
		lt.OK(r, err)
		same, err := sup.StartChild(r.p, tree, r.child("b", nil))
		lt.Is(r, err, xtc.ErrNameTaken)
		lt.Equal(r, same, b)
		_, err = sup.StartChild(r.p, tree, sup.Child{ID: "other", Name: "b", Spec: server(nil)})
		lt.Is(r, err, xtc.ErrNameTaken)
		r.end("b", errBoom)
		r.expect("+a +b -b +b")

		_, err = sup.RestartChild(r.p, tree, "a")
		lt.Is(r, err, xtc.ErrInvalid)
		lt.OK(r, sup.StopChild(r.p, tree, "a"))
		lt.OK(r, sup.StopChild(r.p, tree, "b"))
		lt.Is(r, sup.StopChild(r.p, tree, "b"), xtc.ErrNoProc)
		a, err := sup.RestartChild(r.p, tree, "a")
		lt.OK(r, err)
		r.expect("-a -b +a")
		lt.Equal(r, fmt.Sprint(r.list(tree)), fmt.Sprint([]sup.ChildInfo{{ID: "a", PID: a}}))
		lt.Equal(r, lt.Recv[string](r, r.p), "unrelated")

		_, err = do.Call(r.p, a, func(ctx context.Context) error { return sup.StopChild(ctx, tree, "a") })
		lt.Is(r, err, svr.ErrDeadlock)
		_, err = sup.Children(r.p, a)
		lt.Is(r, err, svr.ErrUnhandled)
	})
}

func TestAFailedStartChildLeavesTheTreeAsItWas(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{MaxRestarts: sup.NoRestarts})
		_, err := sup.StartChild(r.p, tree, sup.Child{})
		lt.Is(r, err, xtc.ErrInvalid)
		_, err = sup.StartChild(r.p, tree, r.child("a", func(*proc.Proc) error { return errBoom }))
		lt.Is(r, err, errBoom)
		_, err = sup.StartChild(r.p, tree, sup.Child{Name: "a", Spec: proc.SpecFunc(func(context.Context, ...proc.Option) (proc.PID, error) { panic("bang") })})
		_, panicked := errors.AsType[*proc.PanicError](err)
		lt.Equal(r, panicked, true)
		ctx, cancel := context.WithTimeout(r.p, time.Second)
		defer cancel()
		_, err = sup.StartChild(ctx, tree, r.child("a", func(p *proc.Proc) error { return p.Sleep(xtc.Forever) }))
		lt.Is(r, err, xtc.ErrTimeout)
		r.expect("+a -a +a -a")
		lt.Equal(r, len(r.list(tree)), 0)
	})
}

var finisher = proc.Handler(func(*proc.Proc, proc.Msg) error { return proc.ErrDone })

func TestManyChildrenLeaveNothing(t *testing.T) {
	n := 100_000
	if testenv.Race {
		n = 3000 // each has a goroutine
	}
	lt.Run(t, func(p *proc.Proc) {
		tree := lt.Start(t, p, sup.Tree{})
		before := lt.Heap()
		for i := range n {
			_, err := sup.StartChild(p, tree, sup.Child{Name: strconv.Itoa(i), Spec: finisher, Restart: sup.Transient})
			lt.OK(t, err)
		}
		infos, err := sup.Children(p, tree)
		lt.OK(t, err)
		lt.Equal(t, len(infos), n)
		for i, c := range infos {
			if i%2 == 0 {
				lt.OK(t, sup.StopChild(p, tree, c.ID))
			} else {
				lt.OK(t, c.PID.Send(nil))
				lt.OK(t, c.PID.Wait(p))
			}
		}
		infos, err = sup.Children(p, tree)
		lt.OK(t, err)
		lt.Equal(t, len(infos), 0)
		if left := lt.Heap() - before; left > 256<<10 && !testenv.Race { // Go keeps each goroutine's descriptor
			t.Fatalf("%d children left %d bytes", n, left)
		}
	})
}

// BenchmarkChild starts and stops one child beside few or many others.
func BenchmarkChild(b *testing.B) {
	for _, others := range []int{100, 100_000} {
		b.Run(strconv.Itoa(others), func(b *testing.B) {
			lt.Run(b, func(p *proc.Proc) {
				children := make([]sup.Child, others)
				for i := range children {
					children[i].Spec = finisher
				}
				tree := lt.Start(b, p, sup.Tree{Children: children})
				for b.Loop() {
					_, err := sup.StartChild(p, tree, sup.Child{Name: "x", Spec: finisher})
					lt.OK(b, err)
					lt.OK(b, sup.StopChild(p, tree, "x"))
				}
			})
		})
	}
}
