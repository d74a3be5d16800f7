package durable_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/panel"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func numbers(n int) (all []string) {
	for i := range n {
		all = append(all, fmt.Sprint(i))
	}
	return all
}

func TestMessagesArriveAtOnceAndInOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["send"] = sending("b", numbers(300)...)
		r.start()
		r.sleep(time.Hour + 300*time.Millisecond)
		r.do("a", "send")
		r.stored("b", numbers(300)...)
	})
}

func TestMessagesAndTimersNeedNoCallerAfterACrash(t *testing.T) {
	bubble(t, func(r *rig) {
		var crashed atomic.Bool
		r.scripts["start"] = all(sending("b", "slow", "next"), setting("t", time.Second, "fired"))
		r.scripts["slow"] = just(func(ctx context.Context) {
			if !crashed.Load() {
				<-ctx.Done()
			}
		})
		r.start()
		r.do("a", "start")
		r.sleep(time.Millisecond)
		r.kill()
		crashed.Store(true)
		r.sleep(48 * time.Hour)
		r.stored("b")
		r.start()
		r.stored("b", "slow", "next")
		r.sleep(time.Hour)
		r.stored("a", "start", "fired")
	})
}

func TestCastIsStoredBeforeItReturns(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["slow"] = just(func(context.Context) { time.Sleep(time.Second) })
		r.start()
		began := time.Now()
		for _, text := range []string{"slow", "1", "2"} {
			r.store.loseNext.Store(text == "1")
			ok(r, run.Cast(r.p, r.at("a"), text))
		}
		backlogs, err := r.Backlogs(r.p, notes, "", 9)
		ok(r, err)
		looptest.Equal(r, fmt.Sprint(backlogs[0].Messages, time.Since(began)), "3 0s")
		r.has("a", "slow,1,2")
	})
}

func TestTimers(t *testing.T) {
	bubble(t, func(r *rig) {
		const month = 30 * 24 * time.Hour
		r.scripts["far"] = setting("far", month, "fired")
		r.scripts["tick"] = func(ctx context.Context, b *book) error {
			if len(b.Lines) < 3 {
				return setting("tick", time.Second, "tick")(ctx, b)
			}
			return nil
		}
		r.scripts["three"] = all(setting("a", time.Second, "first"), setting("b", time.Second, "stopped"), setting("c", time.Second, "replaced"))
		r.scripts["first"] = all(just(func(ctx context.Context) { durable.StopTimer(ctx, "b") }), setting("c", time.Second, "last"))
		r.start()
		r.do("a", "far")
		r.do("b", "tick")
		r.do("c", "three")
		r.sleep(2*time.Second - time.Microsecond)
		r.stored("b", "tick", "tick")
		r.sleep(month - 2*time.Second)
		r.stored("a", "far")
		r.sleep(time.Microsecond)
		r.stored("a", "far", "fired")
		r.stored("b", "tick", "tick", "tick")
		r.stored("c", "three", "first", "last")
	})
}

func TestStuckServersDelayNoTimer(t *testing.T) {
	bubble(t, func(r *rig) {
		r.def.Idle = time.Nanosecond
		r.scripts["stuck"] = all(setting("t", 0, "sleep"), sending("z", "sleep"))
		r.scripts["sleep"], r.scripts["set"] = just(func(context.Context) { time.Sleep(20 * time.Second) }), setting("t", 3300*time.Millisecond, "fired")
		r.start()
		r.do("y", "stuck")
		for _, key := range numbers(5) {
			r.do(key, "set")
			r.sleep(3300 * time.Millisecond)
			r.stored(key, "set", "fired")
		}
	})
}

func TestManyOverdueTimersFireOnce(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["one"] = setting("t", time.Minute, "fired")
		r.scripts["many"] = func(ctx context.Context, b *book) (err error) {
			for i, text := range numbers(100) {
				err = errors.Join(err, setting(text, time.Minute+time.Duration(i)*time.Millisecond, text)(ctx, b))
			}
			return err
		}
		r.start()
		r.do("many", "many")
		for _, key := range numbers(1500) {
			r.do(key, "one")
		}
		r.stop()
		r.sleep(time.Hour)
		r.start()
		r.sleep(time.Millisecond)
		looptest.Equal(r, r.runs.Load(), 1+100+2*1500)
		r.has("many", "many,"+strings.Join(numbers(100), ","))
	})
}

func TestFailingTasksAreRetriedAndParked(t *testing.T) {
	bubble(t, func(r *rig) {
		var mended atomic.Bool
		r.def.Attempts = 4
		r.scripts["bad"] = func(context.Context, *book) error {
			if !mended.Load() {
				panic("bad")
			}
			return nil
		}
		r.scripts["send"] = sending("z", append([]string{"bad message"}, numbers(40)...)...)
		r.scripts["set"], r.scripts["other"] = setting("t", 0, "bad timer"), sending("z", "from b")
		r.start()
		r.do("t", "set")
		r.do("a", "send")
		r.do("b", "other")
		r.sleep(700*time.Millisecond - time.Microsecond) // 100, 200 and 400 ms
		r.has("z", "from b")
		looptest.Equal(r, len(r.parked()), 0)
		r.sleep(time.Microsecond)
		r.has("z", "from b,"+strings.Join(numbers(40), ","))

		parked := r.parked()
		looptest.Equal(r, fmt.Sprint(len(parked), r.Stats().Parked, r.logged("durable task parked")), "2 2 2")
		request, err := parked[1].Request()
		ok(r, err)
		looptest.Equal(r, fmt.Sprint(parked[1].From, parked[1].Attempts, " ", string(request)), `notes/"a" 4 "bad message"`)
		looptest.Equal(r, parked[0].Timer == "t" && strings.Contains(parked[0].Failure, "bad"), true)

		tables, err := panel.All[xtc.Table]((*core.Loop)(r.p.Loop()))[0].Read(r.p)
		ok(r, err)
		looptest.Equal(r, fmt.Sprint(tables[2].Rows[0][:4]), `[notes/"t" t run 4]`)

		r.sleep(time.Hour)
		mended.Store(true)
		ok(r, errors.Join(r.Retry(r.p, parked[0]), r.Discard(r.p, parked[1])))
		is(r, r.Retry(r.p, parked[1]), durable.ErrNotParked)
		r.sleep(3 * time.Second)
		r.stored("t", "set", "bad timer")
		r.has("z", "from b,"+strings.Join(numbers(40), ","))
		looptest.Equal(r, len(r.parked()), 0)
	})
}

func TestAttemptsOutliveRestarts(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["bad"] = failing
		r.start()
		ok(r, run.Cast(r.p, r.at("a"), "bad"))
		for range 60 {
			r.sleep(time.Second)
			r.kill()
			r.start()
		}
		looptest.Equal(r, fmt.Sprint(len(r.parked()), r.runs.Load()), "1 10")
	})
}

func TestBacklogIsBounded(t *testing.T) {
	bubble(t, func(r *rig) {
		stuck := make(chan struct{})
		unstick := sync.OnceFunc(func() { close(stuck) })
		defer unstick()
		r.cfg.MaxBacklog = 160
		r.scripts["stuck"], r.scripts["send"] = just(func(context.Context) { <-stuck }), sending("z", "x")
		r.start()
		ok(r, run.Cast(r.p, r.at("z"), "stuck"))
		for i := range 159 {
			if r.do("a", "send"); i == 3 || i == 157 { // scans see it far from the limit, and near that
				r.sleep(time.Second)
			}
		}
		_ = r.fails("a", "send", xtc.ErrFull)
		r.sleep(time.Minute)
		is(r, run.Cast(r.p, r.at("z"), "x"), xtc.ErrFull)
		st := r.Stats().Kinds[notes]
		looptest.Equal(r, fmt.Sprint(st.Backlog, time.Since(st.Oldest)), "160 1m2s")
		unstick()
		r.sleep(3 * time.Second)
		r.do("a", "send")
	})
}

func TestCallsWaitOnlyForTheTasksBeforeThem(t *testing.T) {
	const chains = 3000
	for name, again := range map[string]func(ctx context.Context, n int) error{
		"messages": func(ctx context.Context, n int) error { return durable.Send(ctx, spin, durable.Self(ctx), n) },
		"timers": func(ctx context.Context, n int) error {
			return durable.SetTimer(ctx, fmt.Sprint(n), time.Now(), spin, n)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.def.Routes = append(r.def.Routes, svr.Handle(spin, func(_ *book, ctx context.Context, n int) (int, error) {
					time.Sleep(time.Millisecond)
					r.runs.Add(1)
					return 0, again(ctx, n)
				}))
				r.scripts["start"] = func(ctx context.Context, _ *book) (err error) {
					for n := range chains {
						err = errors.Join(err, again(ctx, n))
					}
					return err
				}
				r.start()
				r.do("a", "start")
				r.sleep(time.Second)
				ok(r, run.Cast(r.p, r.at("a"), "cast"))
				r.has("a", "start,cast")
				if runs := r.runs.Load(); runs > 8*chains {
					r.Errorf("the call waited for %d turns", runs)
				}
			})
		})
	}
}

var spin = svr.NewMethod[int, int]("spin")
