// Package golden makes and checks the content of the stores' samples. A sample is made once, by the
// release that brings its format, and every later release must pass Check on it.
package golden

import (
	"context"
	"errors"
	"flag"
	"reflect"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// Record says to write the sample of the present format, which must not exist.
var Record = flag.Bool("record", false, "write the golden sample of a new format")

const kind durable.Kind = "sample"

type sample struct {
	Notes []string
	Born  time.Time
	Marks map[string]int
}

var (
	fill = svr.NewMethod[string, int]("fill")
	note = svr.NewMethod[string, []string]("note")
	show = svr.NewMethod[struct{}, sample]("show")

	first, second, erased = kind.ID("first"), kind.ID("\x00\xff second"), kind.ID("erased")
	born, far             = time.Unix(1_800_000_000, 5).UTC(), time.Unix(9_000_000_000, 0)
)

// def returns the Def. Until it is mended, a note fails.
func def(mended bool, attempts int) durable.AnyDef {
	return durable.Def[sample]{Kind: kind, Version: 3, Attempts: attempts, Routes: []svr.Route[*sample]{
		svr.Handle(show, func(s *sample, _ context.Context, _ struct{}) (sample, error) { return *s, nil }),
		svr.Handle(note, func(s *sample, ctx context.Context, text string) ([]string, error) {
			if !mended {
				return nil, errors.New("not yet")
			}
			s.Notes = append(s.Notes, text+" for "+svr.Metadata(ctx, "tenant"))
			return s.Notes, nil
		}),
		svr.Handle(fill, func(s *sample, ctx context.Context, what string) (int, error) {
			s.Born, s.Marks = born, map[string]int{"a": 1, what: len(s.Marks)}
			switch what {
			case "park":
				return 1, errors.Join(durable.Send(ctx, note, second, "parked"), durable.SetTimer(ctx, "parked", time.Time{}, note, "parked timer"))
			case "leave":
				return 2, errors.Join(durable.Send(ctx, note, second, "one"), durable.Send(ctx, note, second, "two"),
					durable.SetTimer(ctx, "overdue", time.Time{}, note, "overdue"), durable.SetTimer(ctx, "far", far, note, "far"))
			}
			durable.Delete(ctx)
			return 3, nil
		}),
	}}
}

// A session is one run of a System.
type session struct {
	*testing.T
	*durable.System
	ctx context.Context
}

func run(t *testing.T, store durable.Store, def durable.AnyDef, f func(session)) {
	t.Helper()
	s, err := durable.New(durable.Config{Store: store, Defs: []durable.AnyDef{def}, KeepRequests: 250 * 365 * 24 * time.Hour})
	if err == nil {
		err = proc.Run(t.Context(), func(p *proc.Proc) error {
			ctx, cancel := context.WithTimeout(svr.WithMetadata(p, "tenant", "t1"), time.Minute)
			defer cancel()
			if _, err := s.Start(p); err != nil {
				return err
			}
			f(session{t, s, ctx})
			return nil
		})
	}
	if err != nil {
		t.Fatal(err)
	}
}

func (s session) want(what string, got any, err error, want any) {
	if s.Helper(); err != nil || !reflect.DeepEqual(got, want) {
		s.Errorf("%s: got %+v, %v; want %+v", what, got, err, want)
	}
}

func (s session) fill(id durable.ID, what string, want int) {
	s.Helper()
	got, err := fill.Call(durable.WithRequestID(s.ctx, "id of "+what), s.Addr(id), what)
	s.want(what, got, err, want)
}

// until waits for count to give n.
func (s session) until(what string, n int, count func() (int, error)) {
	s.Helper()
	got, err := count()
	for ; err == nil && got != n; got, err = count() {
		time.Sleep(5 * time.Millisecond)
	}
	s.want(what, got, err, n)
}

func (s session) parked() (int, error) {
	all, err := s.Parked(s.ctx, kind, nil, 9)
	return len(all), err
}

// Fill gives an empty store one of everything.
func Fill(t *testing.T, store durable.Store) {
	run(t, store, def(false, 1), func(s session) {
		s.fill(first, "park", 1)
		s.fill(erased, "erase", 3)
		s.until("parked", 2, s.parked)
	})
	run(t, store, def(false, 1000), func(s session) { s.fill(first, "leave", 2) })
}

// Check wants what Fill left to be whole, and to go on working.
func Check(t *testing.T, store durable.Store) {
	run(t, store, def(true, 1), func(s session) {
		notes := func(id durable.ID) func() (int, error) {
			return func() (int, error) {
				state, err := show.Call(s.ctx, s.Addr(id), struct{}{})
				return len(state.Notes), err
			}
		}
		s.until("messages", 2, notes(second))
		s.until("overdue timers", 1, notes(first))
		parked, err := s.Parked(s.ctx, kind, nil, 9)
		s.want("parked", len(parked), err, 2)
		for _, task := range parked {
			s.want("a retry", task.Failure, s.Retry(s.ctx, task), "not yet")
		}
		s.until("messages", 3, notes(second))
		s.until("timers", 2, notes(first))

		s.fill(first, "park", 1) // repeats, which must have no effect
		s.fill(erased, "erase", 3)
		_, err = fill.Call(durable.WithRequestID(s.ctx, "id of erase"), s.Addr(erased), "other")
		s.want("another request under an old ID", errors.Is(err, durable.ErrRequestID), nil, true)

		state, err := show.Call(s.ctx, s.Addr(first), struct{}{})
		s.want("the time", state.Born.Equal(born), err, true)
		s.want("the map", state.Marks, nil, map[string]int{"a": 1, "leave": 2})
		s.want("the timers' notes", state.Notes, nil, []string{"overdue for t1", "parked timer for t1"})
		got, err := note.Call(s.ctx, s.Addr(second), "new")
		s.want("the messages' notes", got, err, []string{"one for t1", "two for t1", "parked for t1", "new for t1"})
		keys, err := s.Keys(s.ctx, kind, "", 9)
		s.want("keys", keys, err, []string{second.Key, first.Key})
		timers, err := s.Timers(s.ctx, kind, nil, 9)
		s.want("the far timer", len(timers) == 1 && timers[0].Due.Equal(far), err, true)
	})
}
