package svr_test

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"

	. "github.com/goxtc/goxtc/internal/looptest" //nolint:revive,staticcheck // assertions
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func startPool(t *testing.T, p *proc.Proc, n int) (*svr.Pool, []proc.PID) {
	var pids []proc.PID
	var names []proc.Addr
	for i := range n {
		pids = append(pids, Start(t, p, def(false), proc.WithName(fmt.Sprint(i))))
		names = append(names, proc.Named(p.Loop(), fmt.Sprint(i)))
	}
	synctest.Wait()
	return svr.NewPool(names...), pids
}

// spread counts which member each of n addresses resolves to.
func spread(t *testing.T, p *proc.Proc, pids []proc.PID, n int, addr func(i int) proc.Addr) []int {
	counts := make([]int, len(pids))
	for i := range n {
		pid, err := addr(i).Resolve(p)
		OK(t, err)
		counts[slices.Index(pids, pid)]++
	}
	return counts
}

func TestRoundRobinPassesOverTheDead(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		pool, pids := startPool(t, p, 3)
		next := func(int) proc.Addr { return pool }
		Equal(t, fmt.Sprint(spread(t, p, pids, 6, next)), "[2 2 2]")
		pids[1].Stop(nil)
		Equal(t, fmt.Sprint(spread(t, p, pids, 6, next)), "[3 0 3]")
		alive(t, p, pool)
		pids[0].Stop(nil)
		pids[2].Stop(nil)
		empty := svr.NewPool()
		for _, to := range []proc.Addr{pool, pool.LeastLoaded(), empty, empty.LeastLoaded(), empty.Key("k"), svr.NewPool(nil)} {
			_, err := do.Call(p, to, give(0, nil))
			failure(t, err, false, xtc.ErrNoProc)
		}
	})
}

func TestLeastLoaded(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		pool, pids := startPool(t, p, 3)
		next := func(int) proc.Addr { return pool.LeastLoaded() }
		Equal(t, fmt.Sprint(spread(t, p, pids, 6, next)), "[2 2 2]")
		defer occupy(t, p, pids[0])()
		defer occupy(t, p, pids[1])()
		Equal(t, fmt.Sprint(spread(t, p, pids, 6, next)), "[0 0 6]")
		defer occupy(t, p, pids[2])()
		OK(t, do.Cast(p, pids[0], give(0, nil)))
		OK(t, do.Cast(p, pids[2], give(0, nil)))
		Equal(t, fmt.Sprint(spread(t, p, pids, 6, next)), "[0 6 0]")
	})
}

func TestKeysSpreadEvenlyAndStayPut(t *testing.T) {
	Bubble(t, func(t *testing.T, p *proc.Proc) {
		pool, pids := startPool(t, p, 8)
		counts := spread(t, p, pids, 8000, func(i int) proc.Addr { return pool.Key(fmt.Sprint("user:", i)) })
		if slices.Min(counts) < 850 || slices.Max(counts) > 1150 {
			t.Error(counts)
		}
		// Users may keep data by member, so these must never change.
		Equal(t, fmt.Sprint(pool.Key(""), pool.Key("a"), pool.Key("user:1")), "1 3 7")
	})
}
