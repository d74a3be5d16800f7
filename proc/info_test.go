package proc_test

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	"github.com/goxtc/goxtc/fsm"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func infoOf(t *testing.T, pid proc.PID) proc.Info {
	t.Helper()
	synctest.Wait()
	info, ok := pid.Info()
	lt.Equal(t, ok, true)
	return info
}

func releasing(_ *proc.Proc, m proc.Msg) error {
	m.Release()
	return nil
}

func TestProcStaysSmall(t *testing.T) {
	if size := unsafe.Sizeof(proc.Proc{}); size > 224 {
		t.Errorf("%d bytes", size)
	}
}

func TestInfoCountsMail(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		gate := make(chan struct{})
		pid := lt.Start(t, p, proc.Handler(func(q *proc.Proc, m proc.Msg) error {
			<-gate
			return releasing(q, m)
		}), proc.WithMailboxCap(3), proc.WithName("slow"))
		p.Loop().Observe()
		i := infoOf(t, pid)
		lt.Equal(t, [4]string{i.Name, i.Kind, i.State, i.WaitsFor}, [4]string{"slow", "handler", "idle", "mail"})
		for range 4 {
			lt.OK(t, p.Send(pid, make([]byte, 10)))
			synctest.Wait()
		}
		lt.Is(t, p.Send(pid, nil), xtc.ErrFull)
		lt.Is(t, p.SendValue(pid, 1), xtc.ErrFull)
		i = infoOf(t, pid)
		lt.Equal(t, i.State, "running")
		lt.Equal(t, [5]int{i.Depth, i.Bytes, i.Peak, int(i.Handled), int(i.Refused)}, [5]int{3, 30, 3, 1, 2})
		close(gate)
		synctest.Wait()
		lt.OK(t, p.Send(pid, nil))
		i = infoOf(t, pid)
		lt.Equal(t, [5]int{i.Depth, i.Bytes, i.Peak, int(i.Handled), int(i.Refused)}, [5]int{0, 0, 3, 5, 2})
		pid.Kill()
		lt.OK(t, pid.Wait(p))
		for _, pid := range []proc.PID{pid, {}} {
			_, ok := pid.Info()
			lt.Equal(t, ok, false)
		}
	})
}

func TestInfoShowsWaits(t *testing.T) {
	eachKind(t, func(t *testing.T, p *proc.Proc, as kind) {
		p.Loop().Observe()
		get := svr.NewMethod[int, int]("kv.get")
		server := lt.Start(t, p, svr.Def[*proc.Proc]{
			Init: func(q *proc.Proc) (*proc.Proc, error) { return q, nil },
			Routes: []svr.Route[*proc.Proc]{svr.Handle(get, func(q *proc.Proc, _ context.Context, n int) (int, error) {
				return n, q.Sleep(time.Second)
			})},
		})
		caller := lt.Start(t, p, as(obey))
		lt.OK(t, caller.SendValue(func(q *proc.Proc) error {
			_, err := get.Call(q, server, 1)
			return err
		}))
		i := infoOf(t, caller)
		lt.Equal(t, [2]string{i.State, i.WaitsFor}, [2]string{"waiting", "the reply to kv.get"})
		lt.Equal(t, i.WaitsOn, server)
		i = infoOf(t, server)
		lt.Equal(t, [3]string{i.Kind, i.State, i.WaitsFor}, [3]string{"server", "waiting", "time to pass"})
		lt.Equal(t, i.Goroutine != 0, true)
		lt.OK(t, p.Sleep(2*time.Second))
		lt.Equal(t, infoOf(t, caller).WaitsFor, "mail")
		lt.Equal(t, infoOf(t, server).State, "idle")
	})
}

func TestInfoShowsTiesAndRestarts(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		tree := lt.Start(t, p, sup.Tree{Children: []sup.Child{{ID: "door", Name: "d", Spec: fsm.Def[int, int]{
			Init:   func(*fsm.Machine[int, int]) (int, int, error) { return 0, 0, nil },
			Handle: func(*fsm.Machine[int, int], fsm.Event) error { return errBoom },
		}}}})
		first := proc.List(p.Loop(), tree, 1)[0].PID
		lt.OK(t, first.SendValue(1))
		synctest.Wait()
		door := proc.List(p.Loop(), tree, 1)[0].PID
		lt.OK(t, p.Link(door))
		i := infoOf(t, door)
		lt.Equal(t, [2]string{i.Kind, i.ID}, [2]string{"fsm", "door"})
		lt.Equal(t, i.Restarts, 1)
		lt.Equal(t, i.Supervisor, tree)
		lt.Equal(t, slices.Equal(i.Links, []proc.PID{p.Self()}) && slices.Equal(i.MonitoredBy, []proc.PID{tree}), true)
		i = infoOf(t, tree)
		lt.Equal(t, i.Kind, "supervisor")
		lt.Equal(t, slices.Equal(i.Monitors, []proc.PID{door}), true)
		p.Unlink(door)

		hub := lt.Start(t, p, proc.Handler(releasing))
		for range 150 {
			linkTo(t, lt.Start(t, p, obey), hub)
			p.Monitor(hub)
		}
		i = infoOf(t, hub)
		lt.Equal(t, [2]int{len(i.Links), len(i.MonitoredBy)}, [2]int{100, 100})
	}, xtc.WithWorkers(1))
}

// Each page's last process exits before the next page, and others come and go meanwhile.
func TestListGivesEachProcessOnce(t *testing.T) {
	lt.Run(t, func(p *proc.Proc) {
		left := map[proc.PID]int{}
		spawned := make(chan proc.PID)
		for range 1000 {
			left[lt.Start(t, p, proc.Handler(releasing))] = 0
			lt.OK(t, lt.Start(t, p, proc.Handler(func(q *proc.Proc, _ proc.Msg) error { // into a worker's shard
				pid, err := proc.Handler(releasing).Start(q)
				spawned <- pid
				return cmp.Or(err, proc.ErrDone)
			})).SendValue(1))
			left[<-spawned] = 0
		}
		churn := lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
			for q.Err() == nil {
				if pid, err := proc.Spawn(q, returning(nil)); err == nil {
					_ = pid.Wait(q)
				}
			}
			return nil
		}))
		defer churn.Stop(nil)
		for after, n := (proc.PID{}), 1; ; n = n*3%700 + 1 {
			page := proc.List(p.Loop(), after, n)
			if len(page) == 0 {
				break
			}
			lt.Equal(t, len(page) <= n, true)
			for _, i := range page {
				if _, ok := left[i.PID]; ok {
					left[i.PID]++
				}
			}
			after = page[len(page)-1].PID
			if _, ok := left[after]; ok && n%2 == 0 {
				after.Kill()
				lt.OK(t, after.Wait(p))
			}
		}
		for pid, n := range left {
			if n != 1 {
				t.Fatalf("%v was listed %d times", pid, n)
			}
		}
		lt.Equal(t, len(proc.List(lt.New(t), p.Self(), 1))+len(proc.List(p.Loop(), proc.PID{}, 0)), 0)
	}, xtc.WithWorkers(3))
}

func TestHighWaterFiresOncePerRise(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		take, fired := make(chan int), 0
		pid := lt.Start(t, p, proc.Func(func(q *proc.Proc) error {
			for n := range take {
				for range n {
					if _, err := q.Recv(); err != nil {
						return err
					}
				}
			}
			return nil
		}), proc.WithHighWater(4, func(pid proc.PID) {
			i, _ := pid.Info()
			lt.Equal(t, i.Depth, 4)
			fired++
			panic("not the sender's fault")
		}))
		defer close(take)
		for _, step := range [][3]int{{0, 3, 0}, {0, 1, 1}, {0, 2, 1}, {3, 1, 1}, {2, 1, 1}, {0, 1, 2}, {4, 4, 3}} {
			take <- step[0]
			synctest.Wait()
			for range step[1] {
				lt.OK(t, proc.SendWait(p, pid, proc.Msg{Value: 1}))
			}
			lt.Equal(t, fired, step[2])
		}
		for _, bad := range []proc.Option{proc.WithHighWater(0, func(proc.PID) {}), proc.WithHighWater(1, nil)} {
			_, err := obey.Start(p, bad)
			lt.Is(t, err, xtc.ErrInvalid)
		}
	})
}
