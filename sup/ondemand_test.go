package sup_test

import (
	"context"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestRacingCallersShareAStartAndNamesDoNot(t *testing.T) {
	for _, result := range []error{nil, errBoom} {
		bubble(t, func(r *rig) {
			tree, began := r.start(sup.Tree{}), time.Now()
			var starts atomic.Int32
			slow := server(func(*proc.Proc) error {
				starts.Add(1)
				time.Sleep(time.Second)
				return result
			})
			var wg sync.WaitGroup
			pids, errs := make([]proc.PID, 100), make([]error, 100)
			for i := range pids {
				wg.Go(func() { pids[i], errs[i] = sup.OnDemand(tree, strconv.Itoa(i%10), slow).Resolve(r.Context()) })
			}
			synctest.Wait()
			lt.Equal(r, len(r.list(tree)), 10)
			lt.Equal(r, time.Since(began), 0)
			wg.Wait()
			lt.Equal(r, time.Since(began), time.Second)
			lt.Equal(r, starts.Load(), 10)
			for i, pid := range pids {
				holder, _ := proc.Whereis(r.p.Loop(), strconv.Itoa(i%10))
				lt.Is(r, errs[i], result)
				lt.Equal(r, pid, holder)
			}
			lt.Equal(r, len(r.list(tree)) == 0, result != nil)
		})
	}
}

func TestACallAsTheServerExitsIdle(t *testing.T) {
	bubble(t, func(r *rig) {
		var live, starts, calls atomic.Int32
		def := server(func(*proc.Proc) error {
			starts.Add(1)
			lt.Equal(r, live.Add(1), 1)
			return nil
		})
		def.Idle = time.Second
		def.Terminate = func(*proc.Proc, *proc.Proc, error) {
			time.Sleep(time.Duration(starts.Load() % 2))
			live.Add(-1)
		}
		tree := r.start(sup.Tree{})
		a := sup.OnDemand(tree, "a", def)
		for i := range 600 {
			_, err := do.Call(r.p, a, func(context.Context) error { calls.Add(1); return nil })
			lt.OK(r, err)
			time.Sleep(time.Second + time.Duration(i%3/2)) // to the very instant, or just after
		}
		lt.Equal(r, calls.Load(), 600)
		lt.Equal(r, starts.Load() >= 200, true)
		time.Sleep(time.Minute)
		lt.Equal(r, len(r.list(tree)), 0)
		lt.Equal(r, r.p.Loop().Stats().Procs, 2)
	})
}

func TestOnDemandInitMayUseTheTreeButNotACycle(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{})
		var a, b proc.Addr
		needs := func(other *proc.Addr) proc.Spec {
			return server(func(p *proc.Proc) error {
				_, err := do.Call(p, *other, nil)
				return err
			})
		}
		a, b = sup.OnDemand(tree, "a", needs(&b)), sup.OnDemand(tree, "b", needs(&a))
		_, err := a.Resolve(r.p)
		lt.Is(r, err, svr.ErrDeadlock)
		synctest.Wait() // if a saw the cycle, b's start goes on, and a new caller would share its error
		b = sup.OnDemand(tree, "b", server(nil))
		r.pid(a)
		lt.Equal(r, len(r.list(tree)), 2)
	})
}

func TestOnDemandChildrenStopSideBySide(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{})
		for i := range 10 {
			r.pid(sup.OnDemand(tree, strconv.Itoa(i), server(slowCleanup)))
		}
		starting := make(chan error)
		go func() {
			_, err := sup.OnDemand(tree, "late", server(func(p *proc.Proc) error { return p.Sleep(time.Hour) })).Resolve(r.Context())
			starting <- err
		}()
		synctest.Wait()
		began := time.Now()
		tree.Stop(nil)
		lt.Is(r, <-starting, xtc.ErrNoProc)
		lt.Is(r, r.reason(), xtc.ErrShutdown)
		lt.Equal(r, time.Since(began), time.Second)
		lt.Equal(r, r.p.Loop().Stats().Procs, 1)
	})
}

func TestOnDemandRefusals(t *testing.T) {
	bubble(t, func(r *rig) {
		tree := r.start(sup.Tree{Children: []sup.Child{{ID: "id", Spec: server(nil)}}})
		for _, c := range []struct {
			to   proc.Addr
			want error
		}{
			{sup.OnDemand(tree, "", server(nil)), xtc.ErrInvalid},
			{sup.OnDemand(tree, "a", nil), xtc.ErrInvalid},
			{sup.OnDemand(nil, "a", server(nil)), xtc.ErrInvalid},
			{sup.OnDemand(proc.PID{}, "a", server(nil)), xtc.ErrNoProc},
			{sup.OnDemand(tree, "id", server(nil)), xtc.ErrNameTaken},
			{sup.OnDemand(tree, "a", server(func(*proc.Proc) error { return proc.ErrDone })), xtc.ErrNoProc},
			{sup.OnDemand(tree, "a", server(func(p *proc.Proc) error { p.Self().Stop(nil); return nil })), xtc.ErrNoProc},
			{sup.OnDemand(tree, "a", server(func(p *proc.Proc) error { p.Self().Stop(errBoom); return nil })), xtc.ErrNoProc},
		} {
			_, err := do.Call(r.p, c.to, nil)
			lt.Is(r, err, c.want)
		}
	})
}
