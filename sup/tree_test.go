package sup_test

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
	"github.com/goxtc/goxtc/xtc"
)

func TestBadInputNamesTheField(t *testing.T) {
	ok := server(nil)
	of := func(c ...sup.Child) sup.Tree { return sup.Tree{Children: c} }
	endless := of(sup.Child{})
	endless.Children[0].Spec = endless
	bubble(t, func(r *rig) {
		for field, tree := range map[string]sup.Tree{
			"Tree.Strategy":               {Strategy: 3},
			"Tree.MaxRestarts":            {MaxRestarts: -2},
			"Tree.Within":                 {Within: -1},
			"Tree.MinBackoff":             {MinBackoff: -1},
			"Tree.MaxBackoff is below":    {MinBackoff: 2, MaxBackoff: 1},
			"Tree.MaxBackoff needs":       {MaxBackoff: 1},
			"Children[1].Spec":            of(r.child("a", nil), sup.Child{}),
			"Children[0].Spec is":         of(sup.Child{Spec: (*sup.Tree)(nil)}),
			"Children[0].Restart":         of(sup.Child{Spec: ok, Restart: -1}),
			"Children[0].Shutdown":        of(sup.Child{Spec: ok, Shutdown: -1}),
			"Children[0].Name":            of(sup.Child{Spec: ok, Name: strings.Repeat("x", 1025)}),
			"Children[0].Options":         of(sup.Child{Spec: ok, Options: []proc.Option{proc.WithMailboxCap(0)}}),
			"Children[1].ID":              of(sup.Child{Spec: ok, Name: "x"}, sup.Child{Spec: ok, ID: "x"}),
			"Children[1].Name":            of(sup.Child{Spec: ok, Name: "x"}, sup.Child{Spec: ok, ID: "y", Name: "x"}),
			"Children[0].Spec.Within":     of(sup.Child{Spec: sup.Tree{Within: -1}}),
			"Children nest too deeply":    endless,
			"Def.Init":                    of(sup.Child{Spec: svr.Def[int]{}}),
			"Spec must pass its options ": of(sup.Child{Spec: proc.SpecFunc(func(context.Context, ...proc.Option) (proc.PID, error) { return proc.PID{}, nil })}),
		} {
			_, err := tree.Start(r.p)
			lt.Is(r, err, xtc.ErrInvalid)
			contains(r, err.Error(), field)
		}
		r.expect("")
		lt.Equal(r, r.p.Loop().Stats().Procs, 1)
	})
}

func TestAFailedStartStopsThoseBefore(t *testing.T) {
	bubble(t, func(r *rig) {
		children := r.children("a", "b", "c", "d")
		children[2] = r.child("c", func(*proc.Proc) error { return errBoom })
		_, err := sup.Tree{Children: children}.Start(r.p)
		lt.Is(r, err, errBoom)
		contains(r, err.Error(), `"c"`)
		r.expect("+a +b +c -c -b -a")
		lt.OK(r, proc.Register(r.p.Loop(), "c", r.p.Self()))
	})
}

func TestAnInitThatIsDoneIsSkipped(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Children: []sup.Child{r.child("a", func(*proc.Proc) error { return proc.ErrDone }), r.child("b", nil)}})
		r.expect("+a -a +b")
		lt.Equal(r, r.list(tree)[0].PID, proc.PID{})
	})
}

func TestSpecsAreCopied(t *testing.T) {
	bubble(t, func(r *rig) {
		inner := r.children("a", "b")
		outer := []sup.Child{{Name: "inner", Spec: sup.Tree{Children: inner}}}
		r.start(sup.Tree{Children: outer})
		lt.OK(r, sup.StopChild(r.p, r.named("inner"), "a"))
		lt.Equal(r, inner[0].Name+inner[1].Name+inner[0].ID, "ab")
		clear(inner)
		clear(outer)
		pid, _ := proc.Whereis(r.p.Loop(), "inner")
		pid.Stop(errBoom)
		r.expect("+a +b -a -b +a +b")
	})
}

func TestGeneratedIDsAvoidGivenOnes(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Children: []sup.Child{{Spec: server(nil)}, {ID: "#1", Spec: server(nil)}}})
		lt.Equal(r, r.list(tree)[0].ID, "#2")
	})
}

func TestChildrenStopOnEveryExitPath(t *testing.T) {
	for _, end := range []func(proc.PID){
		func(pid proc.PID) { pid.Stop(nil) },
		func(pid proc.PID) { pid.Stop(errBoom) },
		proc.PID.Kill,
	} {
		bubble(t, func(r *rig) {
			end(r.start(sup.Tree{Children: []sup.Child{r.child("a", slowCleanup), {Spec: sup.Tree{Children: r.children("b")}}}}))
			lt.Equal(r, r.reason() == nil, false)
			lt.Equal(r, r.p.Loop().Stats().Procs, 1)
			r.expect("+a +b -b -a")
		})
	}
}

func TestLoopShutdownLeavesChildrenToTheirTree(t *testing.T) {
	bubble(t, func(r *rig) {
		l := lt.New(r)
		inner := sup.Tree{MaxRestarts: sup.NoRestarts, Children: r.children("a", "b")}
		lt.Start(r, r.p, sup.Tree{Children: []sup.Child{{Spec: inner}, r.child("c", func(p *proc.Proc) error {
			p.AtExit(func(error) {
				b, _ := proc.Whereis(l, "b")
				b.Stop(nil) // which its tree can no longer restart
				time.Sleep(time.Second)
				_, err := do.Call(context.WithoutCancel(p), proc.Named(l, "a"), nil)
				lt.OK(r, err)
			})
			return nil
		})}}, proc.WithLoop(l))
		lt.OK(r, l.Shutdown(r.p))
		r.expect("+a +b +c -b -c -a")
		lt.Equal(r, strings.Join(lt.Log(l), ""), "")
	})
}

func TestShutdownTimeThenKill(t *testing.T) {
	bubble(t, func(r *rig) {
		deaf := proc.Func(func(p *proc.Proc) error {
			_, err := p.RecvMatch(context.WithoutCancel(p), nil)
			return err
		})
		tree := r.start(sup.Tree{Children: []sup.Child{{ID: "a", Spec: deaf, Shutdown: time.Second}, {ID: "b", Spec: deaf}}})
		for i, want := range []time.Duration{5 * time.Second, time.Second} {
			c, began := r.list(tree)[1-i], time.Now()
			r.p.Monitor(c.PID)
			lt.OK(r, sup.StopChild(r.p, tree, c.ID))
			lt.Is(r, r.reason(), xtc.ErrKilled)
			lt.Equal(r, time.Since(began), want)
		}
	})
}

func TestAChildThatFailsAsItIsStoppedKeepsItsReason(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Children: []sup.Child{{ID: "a", Spec: proc.Func(func(p *proc.Proc) error {
			<-p.Done()
			return errBoom
		})}}})
		r.p.Monitor(r.list(tree)[0].PID)
		lt.OK(r, sup.StopChild(r.p, tree, "a"))
		lt.Equal(r, r.reason(), errBoom)
		lt.Equal(r, len(r.logged("child=a")), 1)
		contains(r, r.logged("child=a")[0], "reason=boom")
	})
}

func TestAStuckChildIsNeverStartedTwice(t *testing.T) {
	for _, end := range []func(*rig, proc.PID){
		func(r *rig, _ proc.PID) { r.end("a", errBoom) },
		func(_ *rig, inner proc.PID) { inner.Kill() },
		func(r *rig, inner proc.PID) { lt.Is(r, sup.StopChild(r.p, inner, "stuck"), sup.ErrStuck) },
	} {
		bubble(t, func(r *rig) {
			free, starts := make(chan struct{}), make(chan struct{}, 9)
			defer close(free)
			stuck := sup.Child{ID: "stuck", Spec: proc.Func(func(*proc.Proc) error {
				starts <- struct{}{}
				<-free
				return nil
			})}
			inner := sup.Tree{Strategy: sup.OneForAll, Children: []sup.Child{r.child("a", nil), stuck}}
			tree := r.start(sup.Tree{Children: []sup.Child{{Spec: inner}}})
			r.expect("+a")
			end(r, r.list(tree)[0].PID)
			reason := r.reason()
			lt.Is(r, reason, sup.ErrStuck)
			contains(r, reason.Error(), `"stuck"`)
			r.expect("-a")
			lt.Equal(r, len(starts), 1)
		})
	}
}

func TestAChildsInitThatCallsItsTree(t *testing.T) {
	bubble(t, func(r *rig) {
		c := r.child("a", func(p *proc.Proc) error {
			_, err := sup.Children(p, r.named("tree"))
			lt.Is(r, err, svr.ErrDeadlock)
			return nil
		})
		lt.Start(r, r.p, sup.Tree{Children: []sup.Child{c}}, proc.WithName("tree"))
		r.end("a", errBoom)
		time.Sleep(10 * time.Millisecond) // for the cycle to be found
		r.expect("+a -a +a")
	})
}

func TestConstantsHaveNames(t *testing.T) {
	lt.Equal(t, fmt.Sprint(sup.OneForOne, sup.OneForAll, sup.RestForOne, sup.Strategy(3)), "OneForOne OneForAll RestForOne Strategy(3)")
	lt.Equal(t, fmt.Sprint(sup.Permanent, sup.Transient, sup.Temporary, sup.Restart(-1)), "Permanent Transient Temporary Restart(-1)")
}
