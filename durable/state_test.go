package durable_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/durable/memory"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func handling[Req any](name string) []svr.Route[*book] {
	return []svr.Route[*book]{svr.Handle(svr.NewMethod[Req, int](name), func(*book, context.Context, Req) (int, error) { return 0, nil })}
}

func TestNewNamesTheFault(t *testing.T) {
	type hidden struct{ Outer struct{ secret int } } //nolint:unused // it is there to be refused
	good := durable.Def[book]{Kind: notes}
	for want, defs := range map[string][]durable.AnyDef{
		"secret":    {durable.Def[hidden]{Kind: notes}},
		"Owner":     {durable.Def[struct{ Owner proc.PID }]{Kind: notes}},
		"Callback":  {durable.Def[book]{Kind: notes, Routes: handling[struct{ Callback func() }]("m")}},
		"Buf":       {durable.Def[book]{Kind: notes, Routes: handling[xtc.Buf]("m")}},
		"reserved":  {durable.Def[book]{Kind: notes, Routes: handling[int]("$m")}},
		"method":    {durable.Def[book]{Kind: notes, Routes: slices.Repeat(handling[int]("m"), 2)}},
		"no method": {durable.Def[book]{Kind: notes, Routes: make([]svr.Route[*book], 1)}},
		"defers": {durable.Def[book]{Kind: notes, Routes: []svr.Route[*book]{
			svr.HandleDeferred(run, func(*book, context.Context, string, svr.Reply[string]) error { return nil }),
		}}},
		"a/b":      {durable.Def[book]{Kind: "a/b"}},
		"negative": {durable.Def[book]{Kind: notes, Idle: -1}},
		"repeats":  {good, &good},
		"nil":      {good, (*durable.Def[book])(nil)},
	} {
		_, err := durable.New(durable.Config{Store: memory.New(), Defs: defs})
		if is(t, err, xtc.ErrInvalid); !strings.Contains(err.Error(), want) {
			t.Errorf("%q does not say %q", err, want)
		}
	}
	_, err := durable.New(durable.Config{})
	is(t, err, xtc.ErrInvalid)
}

// release returns a Def whose read shows its state, and whose run changes it.
func release[S any](version int, change func(*S), migrate func(int, func(any) error) (S, error)) durable.Def[S] {
	return durable.Def[S]{Kind: notes, Version: version, Migrate: migrate, Routes: []svr.Route[*S]{
		svr.Handle(read, func(s *S, _ context.Context, _ struct{}) (string, error) { return fmt.Sprint(*s), nil }),
		svr.Handle(run, func(s *S, _ context.Context, _ string) (string, error) {
			change(s)
			return "", nil
		}),
	}}
}

func TestStateOfAnotherRelease(t *testing.T) {
	type count struct{ N int }
	type wider struct {
		Lines []string
		N     int
	}
	bump := func(c *count) { c.N++ }
	migrate := func(from int, decode func(any) error) (count, error) {
		var old book
		err := decode(&old)
		return count{100*from + len(old.Lines)}, err
	}
	bubble(t, func(r *rig) {
		r.def.Version = 1
		r.start()
		r.do("a", "x")
		for want, def := range map[string]durable.AnyDef{
			"knows only 0": release(0, bump, nil),
			"Lines":        release(1, bump, nil),
			"no Migrate":   release(2, bump, nil),
			"migrating":    release(2, bump, func(int, func(any) error) (count, error) { return count{}, errTest }),
			"broken":       release(2, bump, func(int, func(any) error) (count, error) { panic("broken") }),
		} {
			r.stop()
			r.start(def)
			ok(r, run.Cast(r.p, r.at("b"), "another key works"))
			if err := r.fails("a", "x", durable.ErrState); !strings.Contains(err.Error(), want) {
				r.Errorf("%q does not say %q", err, want)
			}
			r.stored("a", "x")
		}
		r.stop()
		r.start(release(1, func(*wider) {}, nil))
		r.has("a", "{[x] 0}")
		r.stop()
		r.start(release(2, bump, migrate))
		r.has("a", "{101}")
		r.stored("a", "x")
		r.do("a", "")
		r.sleep(time.Hour)
		r.has("a", "{102}")
	})
}

func TestDamagedStateIsKept(t *testing.T) {
	bubble(t, func(r *rig) {
		r.start()
		r.do("a", "x")
		id := []durable.ID{notes.ID("a")}
		swap := func(state []byte) []byte {
			records, err := r.store.Load(r.p, id, time.Now())
			ok(r, err)
			_, err = r.store.Commit(r.p, []durable.Write{{ID: id[0], Epoch: records[0].Epoch, State: state}})
			ok(r, err)
			return records[0].State
		}
		good := swap([]byte{})
		_ = r.fails("a", "y", durable.ErrState)
		ok(r, run.Cast(r.p, r.at("a"), "waiting"))
		for i := range good {
			bad := slices.Clone(good)
			bad[i] ^= 1
			swap(bad)
			_ = r.fails("a", "y", durable.ErrState)
			_, err := r.State(r.p, id[0])
			is(r, err, durable.ErrState)
			r.sleep(time.Second)
			looptest.Equal(r, string(swap(good[:i])), string(bad))
			_ = r.fails("a", "y", durable.ErrState)
		}
		looptest.Equal(r, r.logged("state cannot be used"), 1)
		swap(good)
		r.sleep(time.Minute)
		r.stored("a", "x", "waiting")
	})
}

func TestListing(t *testing.T) {
	bubble(t, func(r *rig) {
		r.scripts["set"], r.scripts["delete"] = setting("t", time.Hour*1000, "x"), just(durable.Delete)
		r.start()
		r.do("c", "set")
		r.do("a", "x")
		r.do("deleted", "delete")
		r.has("unused", "")
		r.sleep(27 * time.Hour)
		r.stop()
		keys, err := r.Keys(r.p, notes, "", 9)
		ok(r, err)
		timers, err := r.Timers(r.p, notes, nil, 9)
		ok(r, err)
		looptest.Equal(r, fmt.Sprint(r.Kinds(), keys, len(timers), timers[0].To), `[notes] [a c] 1 notes/"c"`)
		swept, err := r.store.Read(r.p, []durable.Query{{ID: notes.ID("deleted")}, {ID: notes.ID("unused")}})
		ok(r, err)
		looptest.Equal(r, swept[0].Epoch+swept[1].Epoch, 0)
		_, err = r.Keys(r.p, notes, "", 0)
		is(r, err, xtc.ErrInvalid)
	})
}
