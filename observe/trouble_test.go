package observe_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/observe"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

type details struct {
	Name, State, Status, Reason string
	Restarts                    int
	NextTry                     time.Time
	Exit, Predecessor           struct{ PID, Reason string }
	Replacement, WaitsOn        struct{ PID string }
	History                     []struct{ Kind, Action, Call string }
}

func detailsOf(t *testing.T, h http.Handler, pid proc.PID) details {
	t.Helper()
	return getJSON[details](t, h, "/process.json?id="+serial(pid))
}

func rows(t *testing.T, h http.Handler, query string) []details {
	t.Helper()
	return getJSON[struct{ Rows []details }](t, h, "/processes.json?"+query).Rows
}

func holder(t *testing.T, p *proc.Proc, name string) proc.PID {
	t.Helper()
	pid, err := proc.Named(p.Loop(), name).Resolve(p)
	lt.OK(t, err)
	return pid
}

func fail(*proc.Proc) error { return errBoom }

func TestAChildThatCannotStartIsListed(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h, starts := observe.Handler(p.Loop()), 0
		flaky := sup.Child{Name: "zebra", Spec: proc.Init(func(*proc.Proc) (proc.Body, error) {
			if starts++; starts > 1 && starts < 5 {
				return nil, fmt.Errorf("try %d", starts)
			}
			return obey, nil
		})}
		inner := sup.Tree{MaxRestarts: 9, MinBackoff: time.Minute, Children: append(slices.Repeat([]sup.Child{{Spec: obey}}, 29), flaky)}
		// It is beyond the supervisors that the tree has room for.
		root := lt.Start(t, p, sup.Tree{Children: append(slices.Repeat([]sup.Child{{Spec: sup.Tree{}}}, 210), sup.Child{Name: "inner", Spec: inner})})
		first := holder(t, p, "zebra")
		lt.OK(t, first.SendValue(fail))
		time.Sleep(2*time.Minute + time.Second)

		row := rows(t, h, "limit=1")[0]
		lt.Equal(t, fmt.Sprintf("%s %s %d %s", row.Name, row.State, row.Restarts, row.Reason), "zebra restarting 2 try 3")
		lt.Equal(t, time.Until(row.NextTry), 59*time.Second)
		tree := getJSON[census](t, h, "/processes.json").Tree[0]
		lt.Equal(t, tree.Troubled && tree.Children[0].Troubled && !tree.Children[1].Troubled, true)
		lt.Equal(t, fmt.Sprint(tree.Children[0].Children[0].Reason, " ", tree.Children[0].More), "try 3 18")
		id := serial(holder(t, p, "inner"))
		lt.Equal(t, len(getJSON[census](t, h, "/processes.json?open="+id).Tree[0].Children[0].Children), 30)
		lt.Equal(t, len(rows(t, h, "under="+id)), 30)
		lt.Equal(t, detailsOf(t, h, first).Status, "restarting")
		lt.Equal(t, strings.Contains(get(h, "/dump.txt").Body.String(), `restarting after "try 3"; restarts 2, next try in 59s`), true)

		changes(t, h, series{"children_restarting": -1}, func() { time.Sleep(3 * time.Minute) })
		lt.Equal(t, rows(t, h, "q=zebra")[0].State, "idle")
		changes(t, h, series{"children_restarting": 0}, func() {
			lt.OK(t, holder(t, p, "zebra").SendValue(fail))
			synctest.Wait()
			root.Stop(nil)
			lt.OK(t, root.Wait(p))
		})
	})
}

func TestAnExitLeadsToItsReplacement(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h := observe.Handler(p.Loop())
		lt.Start(t, p, sup.Tree{Children: []sup.Child{{Name: "inner", Spec: sup.Tree{MaxRestarts: 1, Children: []sup.Child{{ID: "w", Spec: obey}}}}}})
		var line []proc.PID
		for range 3 { // the second failure ends its supervisor too
			children, err := sup.Children(p, holder(t, p, "inner"))
			lt.OK(t, err)
			if line = append(line, children[0].PID); len(line) == 2 {
				lt.Equal(t, detailsOf(t, h, line[1]).Predecessor.PID, line[0].String())
			}
			if len(line) < 3 {
				lt.OK(t, children[0].PID.SendValue(fail))
				synctest.Wait()
			}
		}
		d := detailsOf(t, h, line[0])
		lt.Equal(t, [4]string{d.Name, d.State, d.Exit.Reason, d.Replacement.PID}, [4]string{"w", "exited", "boom", line[2].String()})

		old := lt.Start(t, p, obey, proc.WithName("alone"))
		lt.OK(t, errors.Join(old.SendValue(fail), old.Wait(p)))
		next := lt.Start(t, p, obey, proc.WithName("alone"))
		lt.Equal(t, detailsOf(t, h, old).Replacement.PID, next.String())
	})
}

func TestFilterFindsWhatTheTableShows(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h, server := observe.Handler(p.Loop()), lt.Start(t, p, sleeper, proc.WithName("db"))
		caller := lt.Start(t, p, obey, proc.WithName("first"))
		lt.OK(t, errors.Join(proc.Register(p.Loop(), "Second", caller), caller.SendValue(func(*proc.Proc) error {
			_, err := nap.Call(context.Background(), server, time.Second)
			return err
		})))
		time.Sleep(10 * time.Millisecond)
		d := detailsOf(t, h, caller)
		lt.Equal(t, [2]string{d.Status, d.WaitsOn.PID}, [2]string{"calls nap", server.String()})
		for filter, want := range map[string]string{
			"secon": "first", bare(caller): "first", caller.String(): "first", "calls nap": "first", "waits for time": "db", "waiting serv": "db",
		} {
			found := rows(t, h, "q="+url.QueryEscape(filter))
			if len(found) != 1 || found[0].Name != want {
				t.Errorf("%q finds %v", filter, found)
			}
		}

		small, large := lt.Start(t, p, deaf, proc.WithMailboxCap(2), proc.WithName("small")), lt.Start(t, p, deaf, proc.WithName("large"))
		lt.OK(t, errors.Join(small.Send(nil), large.Send(nil), large.Send(nil)))
		lt.Equal(t, rows(t, h, "sort=fill")[0].Name+" "+rows(t, h, "sort=depth")[0].Name, "small large")
	})
}

func TestCallsHaveAnOutcome(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h, run := observe.Handler(p.Loop()), svr.NewMethod[func(context.Context) error, int]("run")
		def := svr.Def[int]{
			Init:   func(*proc.Proc) (int, error) { return 0, nil },
			Routes: []svr.Route[int]{svr.Handle(run, func(_ int, ctx context.Context, f func(context.Context) error) (int, error) { return 0, f(ctx) })},
		}
		slow := lt.Start(t, p, sleeper)
		wait := func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }
		for _, c := range []struct {
			outcome string
			handle  func(context.Context) error
		}{
			{"ok", func(context.Context) error { return nil }},
			{"error", func(context.Context) error { return errBoom }},
			{"error", func(context.Context) error { return xtc.ErrNoProc }},
			{"error", func(ctx context.Context) error { // the timeout is another call's
				ctx, cancel := context.WithTimeout(ctx, time.Millisecond)
				defer cancel()
				_, err := nap.Call(ctx, slow, time.Second/2)
				return err
			}},
			{"timeout", wait},
			{"canceled", wait},
			{"gone", func(context.Context) error { panic("x") }},
		} {
			pid := lt.Start(t, p, def)
			for _, call := range []func(context.Context){
				func(ctx context.Context) { _, _ = run.Call(ctx, pid, c.handle) },
				func(ctx context.Context) { _, _ = run.Go(ctx, pid, c.handle).Wait(p) },
			} {
				changes(t, h, series{`calls_total{method="run",outcome="` + c.outcome + `"}`: 1}, func() {
					ctx, cancel := context.WithTimeout(p, time.Second)
					if timer := time.AfterFunc(time.Second/2, cancel); c.outcome != "canceled" {
						timer.Stop()
					}
					call(ctx)
					cancel()
					synctest.Wait()
				})
			}
		}

		// No failure is lost to the sampling, and one that found no server counts.
		changes(t, h, series{`calls_total{method="nap",outcome="gone"}`: 1000, `calls_total{method="nap",outcome="deadlock"}`: 1}, func() {
			for range 1000 {
				_, _ = nap.Call(p, proc.Named(p.Loop(), "nobody"), 0)
			}
			_, _ = run.Call(p, lt.Start(t, p, def), func(ctx context.Context) error {
				_, err := nap.Call(ctx, proc.From(ctx).Self(), 0)
				return err
			})
		})

		other := lt.New(t)
		far := connect(t, p.Loop(), other)(lt.Start(t, p, sleeper, proc.WithLoop(other)))
		lt.OK(t, other.Shutdown(p))
		synctest.Wait()
		changes(t, h, series{`calls_total{method="nap",outcome="node_down"}`: 1}, func() { _, _ = nap.Call(p, far, 0) })
	})
}

func TestPanelsAreBounded(t *testing.T) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		h, long := observe.Handler(p.Loop()), strings.Repeat("é", 200)
		remove := p.Loop().AddPanel("slow", func(ctx context.Context) ([]xtc.Table, error) { <-ctx.Done(); return nil, ctx.Err() })
		p.Loop().AddPanel("large", func(context.Context) ([]xtc.Table, error) {
			return []xtc.Table{{Rows: slices.Repeat([][]string{slices.Repeat([]string{long}, 20)}, 250)}}, nil
		})
		type answer struct {
			Panels []struct {
				Error  string
				Tables []struct {
					Rows [][]string
					More int
				}
			}
		}
		all := getJSON[answer](t, h, "/panels.json").Panels
		table := all[1].Tables[0]
		lt.Equal(t, all[0].Error, context.DeadlineExceeded.Error())
		lt.Equal(t, [3]int{len(table.Rows), table.More, len(table.Rows[0])}, [3]int{200, 50, 16})
		lt.Equal(t, table.Rows[0][0], long[:256]+"…")
		remove()
		lt.Equal(t, len(getJSON[answer](t, h, "/panels.json").Panels), 1)
	})
}
