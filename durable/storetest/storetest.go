// Package storetest holds a [durable.Store] to its contract.
package storetest

import (
	"context"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/goxtc/goxtc/durable"
)

// Run runs the contract as subtests of t. Each calls open for an empty store of its own, which
// open arranges to close. Run it under the race detector too.
//
// It cannot see whether a commit would outlast a crash.
func Run(t *testing.T, open func(t *testing.T) durable.Store) {
	for _, c := range []struct {
		name string
		run  func(*check)
	}{
		{"State", state}, {"AnyBytes", anyBytes}, {"Fencing", fencing}, {"Messages", messages}, {"Timers", timers},
		{"Parked", parked}, {"Sweep", sweep}, {"Large", large}, {"EndedContext", endedContext},
		{"RacingOwners", racingOwners}, {"RacingSenders", racingSenders},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(&check{t, t.Context(), open(t)}) })
	}
	t.Run("ID", func(t *testing.T) {
		if a, b := open(t), open(t); a.ID() == b.ID() {
			t.Errorf("two stores have the ID %q", a.ID())
		}
	})
}

const kind, otherKind durable.Kind = "kind", "kind2"

// at returns the nth of some times that are a microsecond apart.
func at(n int) time.Time { return time.UnixMicro(1_800_000_000_000_000 + int64(n)) }

// never is later than every other time in the tests.
var never = at(1 << 40)

// A check is one subtest. Its methods fail it on an error.
type check struct {
	t     *testing.T
	ctx   context.Context
	store durable.Store
}

func must[T any](v T, err error) func(*check) T {
	return func(c *check) T {
		if c.t.Helper(); err != nil {
			c.t.Fatal(err)
		}
		return v
	}
}

func (c *check) load(id durable.ID) durable.Record {
	c.t.Helper()
	return must(c.store.Load(c.ctx, []durable.ID{id}, never))(c)[0]
}

// commit loads each write's server for it.
func (c *check) commit(writes ...durable.Write) {
	c.t.Helper()
	for i := range writes {
		w := &writes[i]
		if w.Epoch = c.load(w.ID).Epoch; w.State == nil && w.Expires.IsZero() {
			w.Expires = never
		}
	}
	c.equal("fenced", must(c.store.Commit(c.ctx, writes))(c), make([]bool, len(writes)))
}

func (c *check) read(q durable.Query) durable.Result {
	c.t.Helper()
	return must(c.store.Read(c.ctx, []durable.Query{q}))(c)[0]
}

// all asks for everything that id has.
func all(id durable.ID, requests ...string) durable.Query {
	return durable.Query{ID: id, State: true, Requests: requests, Messages: 1000, Timers: 1000, Now: never}
}

func (c *check) equal(what string, got, want any) {
	c.t.Helper()
	if g, w := show(reflect.ValueOf(got)), show(reflect.ValueOf(want)); g != w {
		c.t.Fatalf("%s:\n got %.2000s\nwant %.2000s", what, g, w)
	}
}

// show prints v so that a time's zone does not count, nor whether an empty list is nil. Nil
// bytes differ from empty ones.
func show(v reflect.Value) (s string) {
	switch x := v.Interface().(type) {
	case time.Time:
		return x.UTC().Format(time.RFC3339Nano)
	case []byte:
		if x == nil {
			return "nil"
		}
		return fmt.Sprintf("%q", x)
	}
	switch v.Kind() {
	case reflect.Slice:
		for i := range v.Len() {
			s += show(v.Index(i)) + " "
		}
		return "[" + s + "]"
	case reflect.Struct:
		for field, value := range v.Fields() {
			s += field.Name + ":" + show(value) + " "
		}
		return "{" + s + "}"
	case reflect.String:
		return fmt.Sprintf("%q", v.String())
	}
	return fmt.Sprint(v.Interface())
}

func message(from, to durable.ID, data string, sent int) durable.Task {
	return durable.Task{To: to, From: from, Method: "method", Data: []byte(data), Sent: at(sent)}
}

func timer(of durable.ID, name string, due int) durable.Task {
	return durable.Task{To: of, Timer: name, Method: "method", Data: []byte("for " + name), Sent: at(0), Due: at(due)}
}

// numbered returns want with the Seq that got has, which must be positive.
func (c *check) numbered(got []durable.Task, want ...durable.Task) []durable.Task {
	c.t.Helper()
	for i := range min(len(got), len(want)) {
		if want[i].Seq = got[i].Seq; got[i].Seq <= 0 {
			c.t.Fatalf("a message has the Seq %d", got[i].Seq)
		}
	}
	c.equal("messages", got, want)
	return want
}
