package pg_test

import (
	"bytes"
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var idle proc.Handler = func(_ *proc.Proc, m proc.Msg) error {
	m.Release()
	return nil
}

func join(t *testing.T, p *proc.Proc, g pg.Group, s proc.Spec, opts ...proc.Option) proc.PID {
	t.Helper()
	pid := lt.Start(t, p, s, opts...)
	lt.OK(t, g.Join(pid))
	return pid
}

func TestCopies(t *testing.T) {
	const members = 3
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		g, got := pg.Named(p.Loop(), "g"), make(chan proc.Msg, 2*members)
		for range members {
			lt.OK(t, g.Join(join(t, p, g, proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
				got <- m
				return nil
			}))))
		}
		// copies counts the deliveries of want that are not at its own address.
		copies := func(r pg.Report, from proc.PID, want []byte, original *byte) int {
			synctest.Wait()
			lt.Equal(t, r.Sent == members && len(got) == members && r.Failed == nil, true)
			places := map[*byte]bool{original: true}
			for range members {
				m := <-got
				data, ok := m.Value.([]byte)
				if !ok {
					data = m.Bytes()
				}
				lt.Equal(t, bytes.Equal(data, want) && m.From == from, true)
				places[&data[0]] = true
			}
			return len(places) - 1
		}
		for ctx, from := range map[context.Context]proc.PID{p: p.Self(), context.Background(): {}} {
			for _, n := range []int{1, 256, 257, 1 << 20} {
				data := bytes.Repeat([]byte{7}, n)
				lt.Equal(t, copies(g.Send(ctx, data), from, data, &data[0]), members)
				lt.Equal(t, copies(g.SendValue(ctx, data), from, data, &data[0]), 0)
				b := xtc.Clone(data)
				at := &b.Bytes()[0]
				lt.Equal(t, copies(g.SendOwned(ctx, b), from, data, at), members-1)
			}
		}
	})
}

// The mail of a large group shares one copy while it waits, and each member still gets its own.
func TestLargeGroup(t *testing.T) {
	const members, size = 64, 64 << 10
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		g, proceed, want := pg.Named(p.Loop(), "g"), make(chan struct{}), bytes.Repeat([]byte{7}, size)
		var right atomic.Int32
		isWanted := func(m proc.Msg) bool { return bytes.Equal(m.Bytes(), want) && m.Value == nil && m.From == p.Self() }
		use := func(_ *proc.Proc, m proc.Msg) error {
			defer m.Release()
			if isWanted(m) {
				right.Add(1)
			}
			clear(m.Bytes())
			return nil
		}
		for i := range members - 2 {
			join(t, p, g, proc.Func(func(p *proc.Proc) error {
				<-proceed
				m, err := p.RecvMatch(p, []func(proc.Msg) bool{nil, isWanted}[i%2])
				return errors.Join(err, use(p, m))
			}))
		}
		join(t, p, g, proc.Handler(use))
		join(t, p, g, proc.Func(func(*proc.Proc) error { <-proceed; return nil }))
		synctest.Wait()

		var before, after runtime.MemStats
		data := bytes.Clone(want)
		runtime.ReadMemStats(&before)
		lt.Equal(t, g.Send(p, data).Sent, members)
		runtime.ReadMemStats(&after)
		if n := after.TotalAlloc - before.TotalAlloc; n > members*size/4 {
			t.Errorf("the send allocated %d bytes", n)
		}
		clear(data)
		close(proceed)
		synctest.Wait()
		lt.Equal(t, right.Load(), members-1)
		lt.Equal(t, p.Loop().Stats().Dropped, 1)
	})
}

func TestReportNamesWhoMissedOut(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		g := pg.Named(p.Loop(), "g")
		lt.OK(t, g.Join(p.Self()))
		full := join(t, p, g, proc.Func(func(q *proc.Proc) error { return q.Sleep(xtc.Forever) }), proc.WithMailboxCap(1))
		lt.OK(t, full.Send(nil))
		b := xtc.Alloc(1)
		for _, r := range []pg.Report{g.Send(p, nil), g.SendValue(p, 1), g.SendOwned(p, b)} {
			lt.Equal(t, r.Sent, 1)
			lt.Equal(t, slices.Equal(r.Failed, []pg.Failure{{PID: full, Err: xtc.ErrFull}}), true)
		}
		lt.Panics(t, func() { b.Len() }) //xtcvet:ignore the use must panic
		forged := g.SendValue(p, proc.Down{})
		lt.Equal(t, len(forged.Failed), 2)
		lt.Is(t, forged.Failed[0].Err, xtc.ErrInvalid)
	})
}

func TestGroupsWithoutMembers(t *testing.T) {
	closed := lt.New(t)
	lt.OK(t, closed.Shutdown(t.Context()))
	for g, want := range map[pg.Group]error{
		{}: xtc.ErrInvalid, pg.Named(closed, "g"): xtc.ErrClosed, pg.Named(lt.New(t), "g"): xtc.ErrNoProc,
	} {
		lt.Is(t, g.Join(proc.PID{}), want)
		g.Leave(proc.PID{})
		b := xtc.Alloc(1)
		r := g.SendOwned(t.Context(), b)
		lt.Equal(t, r.Sent+len(r.Failed)+len(g.Members()), 0)
		lt.Panics(t, func() { b.Len() }) //xtcvet:ignore the use must panic
	}
}

func TestMemberLeavesBetweenCleanupAndDown(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		g := pg.Named(p.Loop(), "g")
		member := func(err error) proc.Init {
			return func(q *proc.Proc) (proc.Body, error) {
				q.AtExit(func(error) { lt.Equal(t, len(g.Members()), 1) })
				return idle, errors.Join(g.Join(q.Self()), err)
			}
		}
		_, err := member(xtc.ErrLimit).Start(p)
		lt.Is(t, err, xtc.ErrLimit)
		lt.Equal(t, len(g.Members()), 0)

		pid, _, err := p.StartMonitor(member(nil))
		lt.OK(t, err)
		lt.Equal(t, len(pg.Named(lt.New(t), "g").Members()), 0)
		pid.Kill()
		lt.Recv[proc.Down](t, p)
		lt.Is(t, g.Join(pid), xtc.ErrNoProc)
		lt.Equal(t, len(g.Members()), 0)
	})
}

func TestMembersAgainstModel(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		r := rand.New(rand.NewPCG(1, 0))
		pids, model := make([]proc.PID, 100), []map[proc.PID]bool{{}, {}}
		for i := range pids {
			pids[i] = lt.Start(t, p, idle)
		}
		for step := range 6000 {
			i, n := r.IntN(len(pids)), r.IntN(len(model))
			g := pg.Named(p.Loop(), strconv.Itoa(n))
			switch growing := step/1500%2 == 0; {
			case growing == (r.IntN(20) > 0):
				lt.OK(t, g.Join(pids[i]))
				model[n][pids[i]] = true
			case r.IntN(4) > 0:
				g.Leave(pids[i])
				delete(model[n], pids[i])
			default:
				pids[i].Stop(nil)
				lt.OK(t, pids[i].Wait(p))
				delete(model[0], pids[i])
				delete(model[1], pids[i])
				pids[i] = lt.Start(t, p, idle)
			}
			members, seen := g.Members(), map[proc.PID]bool{}
			lt.Equal(t, len(members), len(model[n]))
			for _, pid := range members {
				lt.Equal(t, model[n][pid] && !seen[pid], true)
				seen[pid] = true
			}
			clear(members) // it is the caller's
		}
	})
}

func TestOneDeliveryDespiteChurn(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		g := pg.Named(p.Loop(), "g")
		var churn sync.WaitGroup
		for range 3 {
			churn.Go(func() {
				for i := range 1000 {
					pid := join(t, p, g, idle)
					if pid.Stop(nil); i%2 == 0 {
						g.Leave(pid)
					}
					_ = g.Join(pid) // races with the exit
					lt.OK(t, pid.Wait(p))
				}
			})
		}
		for i := range 5000 {
			lt.OK(t, g.Join(p.Self()))
			_ = g.SendValue(p, i)
			lt.Equal(t, lt.Recv[int](t, p), i)
			g.Leave(p.Self())
		}
		churn.Wait()
		lt.Equal(t, len(g.Members()), 0)
	})
}

func TestEmptyGroupsHoldNoMemory(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		before, pid := lt.Heap(), lt.Start(t, p, idle)
		for i := range 20_000 {
			lt.OK(t, pg.Named(p.Loop(), strconv.Itoa(i)).Join(pid))
			lt.OK(t, pg.Named(p.Loop(), strconv.Itoa(i)).Join(p.Self()))
		}
		lt.OK(t, pg.Named(p.Loop(), "kept").Join(p.Self()))
		for i := range 20_000 {
			pg.Named(p.Loop(), strconv.Itoa(i)).Leave(p.Self())
		}
		pid.Stop(nil)
		lt.OK(t, pid.Wait(p))
		if kept := lt.Heap() - before; kept > 200e3 {
			t.Errorf("%d bytes are kept", kept)
		}
	})
}
