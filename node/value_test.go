package node_test

import (
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func holding(a, b proc.PID) parcel {
	return parcel{Who: a, Ptr: &b, List: []proc.PID{a, b, {}}, Index: map[proc.PID]proc.PID{a: b, b: a}}
}

func holds(t *testing.T, v parcel, a, b proc.PID) {
	t.Helper()
	if v.Who != a || *v.Ptr != b || !slices.Equal(v.List, []proc.PID{a, b, {}}) || len(v.Index) != 2 || v.Index[a] != b || v.Index[b] != a {
		t.Fatalf("got %+v, want %v and %v", v, a, b)
	}
}

func pidsCross(t *testing.T, p *proc.Proc, w pair) {
	look, seen := svr.NewMethod[parcel, struct{}]("look"), make(chan parcel, 1)
	s := w.start(t, server(nil, svr.Handle(look, func(_ struct{}, _ context.Context, v parcel) (struct{}, error) {
		seen <- v
		return struct{}{}, nil
	})))
	must(look.Call(p, s, holding(p.Self(), s)))
	there := <-seen
	holds(t, there, w.real(p.Self()), w.real(s))
	lt.Equal(t, there.Who == p.Self(), false)
	lt.OK(t, there.Who.SendValue("by way of the link"))
	lt.Recv[string](t, p)
	holds(t, must(mirror.Call(p, s, holding(p.Self(), s))), p.Self(), s)
	lt.OK(t, p.SendValue(s, holding(p.Self(), s)))
	holds(t, lt.Recv[parcel](t, p), p.Self(), s)
}

func TestPIDsInsideValues(t *testing.T) { bothWays(t, pidsCross) }

type jsonCodec struct{}

func (jsonCodec) Name() string                       { return "json" }
func (jsonCodec) Check(reflect.Type) error           { return nil }
func (jsonCodec) Marshal(v any) ([]byte, error)      { return json.Marshal(v) }
func (jsonCodec) Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v) }

func TestAnotherCodec(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		c := usual
		c.Encoding.Codec = jsonCodec{}
		w := newPair(t, p, c)
		pidsCross(t, p, w)
		var last []byte
		w.near.conn.onSend.Store(new(func(pieces [][]byte) { last = slices.Concat(pieces...) }))
		lt.Equal(t, must(double.Call(p, w.start(t, server(nil)), 1234)), 2468)
		lt.Equal(t, string(last[len(last)-4:]), "1234")

		x, y := tryJoin(w.near.site, siteOn(lt.New(t), usual))
		lt.Is(t, x.err, node.ErrRefused)
		says(t, x.err, "json")
		says(t, y.err, `codec "json" is not "cbor"`)
	})
}

func refusedAsRequest[T any](t *testing.T, p *proc.Proc, s proc.PID, v T, text string) {
	t.Helper()
	err := errOf(svr.NewMethod[T, int]("double").Call(p, s, v))
	lt.Is(t, err, node.ErrCannotCross)
	started(t, err, false)
	says(t, err, reflect.TypeFor[T]().String())
	says(t, err, text)
}

type (
	hidden   struct{ secret int }
	withBuf  struct{ B xtc.Buf }
	withChan struct{ Inner []struct{ C chan int } }
	chain    struct{ Next *chain }
	touchy   struct{}
)

func (touchy) MarshalText() ([]byte, error) { panic("marshal") }
func (*touchy) UnmarshalText([]byte) error  { panic("unmarshal") }

func chainOf(n int) (c *chain) {
	for range n {
		c = &chain{c}
	}
	return c
}

func TestWhatCannotCrossFailsAtTheSenderByName(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		w := newPair(t, p, usual)
		follow, bad := svr.NewMethod[*chain, *chain]("follow"), svr.NewMethod[int, *chain]("bad")
		ring := new(chain)
		ring.Next = ring
		s := w.start(t, server(nil,
			svr.Handle(follow, func(_ struct{}, _ context.Context, c *chain) (*chain, error) { return c, nil }),
			svr.Handle(bad, func(struct{}, context.Context, int) (*chain, error) { return ring, nil }),
		))
		refusedAsRequest(t, p, s, hidden{1}, "secret")
		refusedAsRequest(t, p, s, withBuf{}, "Buf")
		refusedAsRequest(t, p, s, withChan{}, "field Inner: field C")
		refusedAsRequest(t, p, s, map[string]any{}, "interface")
		refusedAsRequest(t, p, s, touchy{}, "panic: marshal")
		refusedAsRequest(t, p, s, ring, "cycle")
		refusedAsRequest(t, p, s, chainOf(101), "100")
		if !testenv.Race {
			refusedAsRequest(t, p, s, make([]bool, 1<<22+1), "4194304")
		}
		refusedAsRequest(t, p, s, make([]sparse, 5000), "decode to")
		refusedAsRequest(t, p, s, make([]proc.PID, 20000), "decode to")
		lt.Equal(t, reflect.DeepEqual(must(follow.Call(p, s, chainOf(100))), chainOf(100)), true)

		err := errOf(svr.NewMethod[int, func()]("double").Call(p, s, 1))
		says(t, err, "func()")
		started(t, err, false)
		err = errOf(bad.Call(p, s, 0))
		lt.Is(t, err, node.ErrCannotCross, xtc.ErrTooLarge)
		started(t, err, true)
		says(t, p.SendValue(s, hidden{}), "node_test.hidden is not in")
		lt.Is(t, svr.Inspect(p, s, func(struct{}) {}), node.ErrCannotCross)
		works(t, p, s)
	})
}

func TestTypesThatDifferLeaveTheLinkUp(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var w pair
		w.near, w.far = join(t, siteOn(p.Loop(), usual), siteOn(lt.New(t), node.Config{}))
		s := w.start(t, server(nil, svr.Handle(svr.NewMethod[touchy, int]("touchy"), func(struct{}, context.Context, touchy) (int, error) { return 0, nil })))
		for _, name := range []string{"double", "touchy"} {
			err := errOf(svr.NewMethod[string, int](name).Call(p, s, "x"))
			lt.Is(t, err, svr.ErrUnhandled)
			started(t, err, false)
		}
		err := errOf(svr.NewMethod[int, string]("double").Call(p, s, 1))
		says(t, err, "decoding string")
		started(t, err, true)
		type older struct{ Text string }
		type newer struct {
			parcel
			Added string
		}
		lt.Equal(t, must(svr.NewMethod[older, older]("mirror").Call(p, s, older{"a"})), older{"a"})
		got := must(svr.NewMethod[newer, newer]("mirror").Call(p, s, newer{parcel{Text: "a"}, "b"}))
		lt.Equal(t, [2]string{got.Text, got.Added}, [2]string{"a", ""})

		seen := make(chan any, 1)
		lt.OK(t, p.SendValue(w.start(t, proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			seen <- m.Value
			return p.SendValue(m.From, m.Value)
		})), parcel{Text: "x"}))
		u := (<-seen).(node.Undecoded)
		lt.Equal(t, u.Type, "parcel")
		lt.Is(t, u.Err, node.ErrCannotCross)
		lt.Equal(t, lt.Recv[parcel](t, p).Text, "x")
	})
}

// A sparse is 4 KiB in memory, and a few bytes when encoded.
type sparse struct {
	Big [512]int64 `cbor:",omitzero"`
}

func TestEmbeddedPIDsCrossWithTheFieldsBesideThem(t *testing.T) {
	type who struct{ Of proc.PID }
	type subscribe struct {
		proc.PID
		*who
		Topic string
	}
	bothWays(t, func(t *testing.T, p *proc.Proc, w pair) {
		m, seen := svr.NewMethod[subscribe, int]("subscribe"), make(chan subscribe, 1)
		s := w.start(t, server(nil, svr.Handle(m, func(_ struct{}, _ context.Context, v subscribe) (int, error) {
			seen <- v
			return 0, nil
		})))
		must(m.Call(p, s, subscribe{p.Self(), &who{p.Self()}, "news"}))
		got, me := <-seen, w.real(p.Self())
		lt.Equal(t, got.PID == me && got.Of == me && got.Topic == "news", true)
	})
}

// These are releases of one type.
type (
	credit       struct{ Lines []struct{ Amount int } }
	taggedCredit struct {
		Lines []struct {
			Amount int `json:"sum"`
		} `json:"lines"`
	}
	emptyCredit   struct{}
	renamedCredit struct{ Lines []struct{ Total int } }
	retypedCredit struct{ Lines []struct{ Amount string } }
)

func knowing[T any]() node.Config {
	return node.Config{Encoding: node.Encoding{Types: []node.Type{node.NewType[T]("credit")}}}
}

func logged(l *xtc.Loop, texts ...string) (n int) {
	for _, line := range lt.Log(l) {
		if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(line, text) }) {
			n++
		}
	}
	return n
}

// changedTo gives a credit in each way to a node that has it as a T, which is to read it as
// want, or to fail if that is nil.
func changedTo[T any](t *testing.T, want *T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		var w pair
		w.near, w.far = join(t, siteOn(p.Loop(), knowing[credit]()), siteOn(lt.New(t), knowing[T]()))
		sent, seen := credit{[]struct{ Amount int }{{7}}}, make(chan any, 8)
		def := server(nil, svr.Handle(svr.NewMethod[T, int]("pay"), func(_ struct{}, _ context.Context, v T) (int, error) {
			seen <- v
			return 0, nil
		}))
		def.Info = func(_ struct{}, _ *proc.Proc, m proc.Msg) error { seen <- m.Value; return nil }
		s := w.start(t, def)
		teller := w.near.start(t, server(nil, svr.Handle(svr.NewMethod[int, credit]("ask"), func(struct{}, context.Context, int) (credit, error) {
			return sent, nil
		})))

		pay := svr.NewMethod[credit, int]("pay")
		request := errOf(pay.Call(p, s, sent))
		answer, response := svr.NewMethod[int, T]("ask").Call(p, w.real(teller), 0)
		lt.OK(t, errors.Join(pay.Cast(p, s, sent), p.SendValue(s, sent), p.SendValue(s, sent)))
		works(t, p, s)
		if want != nil {
			lt.OK(t, errors.Join(request, response))
			lt.Equal(t, reflect.DeepEqual([]any{answer, <-seen, <-seen, <-seen}, []any{*want, *want, *want, *want}), true)
			return
		}
		for _, err := range []error{request, response, (<-seen).(node.Undecoded).Err, (<-seen).(node.Undecoded).Err} {
			lt.Is(t, err, node.ErrCannotCross)
			says(t, err, "Amount")
		}
		started(t, request, false)
		lt.Equal(t, logged(w.far.loop, "pay", "Amount"), 1)
		lt.Equal(t, logged(w.far.loop, "message undecoded", "Amount"), 1)
		time.Sleep(time.Minute)
		lt.OK(t, p.SendValue(s, sent))
		<-seen
		lt.Equal(t, logged(w.far.loop, "message undecoded", "Amount"), 2)
	})
}

func TestAChangedFieldArrivesRightOrFailsByName(t *testing.T) {
	var tagged taggedCredit
	lt.OK(t, json.Unmarshal([]byte(`{"lines": [{"sum": 7}]}`), &tagged))
	changedTo(t, &tagged)
	changedTo[renamedCredit](t, nil)
	changedTo[retypedCredit](t, nil)
}

func TestAnOlderRelayDropsNoField(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		mid := siteOn(lt.New(t), knowing[emptyCredit]())
		c := knowing[credit]()
		c.Via = mid.ID()
		var w pair
		w.near, _ = join(t, siteOn(p.Loop(), c), mid)
		w.far, _ = join(t, siteOn(lt.New(t), c), mid)
		sent := credit{[]struct{ Amount int }{{7}}}
		lt.OK(t, p.SendValue(w.start(t, server(nil)), sent))
		lt.Equal(t, reflect.DeepEqual(lt.Recv[credit](t, p), sent), true)
		lt.Equal(t, logged(mid.loop, "undecoded"), 0)
	})
}

// A wrapper holds an encoded value, which it decodes with the default codec.
type wrapper struct{}

func (*wrapper) MarshalText() ([]byte, error) { return []byte{0xff}, nil }
func (*wrapper) UnmarshalText(data []byte) error {
	return node.CBOR().Unmarshal(data, new(int))
}

func TestATypesOwnErrorDoesNotEndTheLink(t *testing.T) {
	bubble(t, func(t *testing.T, p *proc.Proc) {
		m := svr.NewMethod[wrapper, int]("wrapped")
		s := newPair(t, p, usual).start(t, server(nil, svr.Handle(m, func(struct{}, context.Context, wrapper) (int, error) { return 0, nil })))
		lt.Is(t, errOf(m.Call(p, s, wrapper{})), node.ErrCannotCross)
		works(t, p, s)
	})
}

func TestBadConfigs(t *testing.T) {
	l := lt.New(t)
	types := func(ts ...node.Type) node.Config { return node.Config{Encoding: node.Encoding{Types: ts}} }
	for text, c := range map[string]node.Config{
		"Name":      {Name: string(make([]byte, 256))},
		"Timeout":   {Timeout: -1},
		"MaxFrame":  {MaxFrame: 1000},
		"Via":       {Via: 1, Dial: func(context.Context, node.ID) (node.Conn, error) { return nil, errBoom }},
		"Types[0]":  types(node.Type{}),
		"repeats":   types(node.NewType[parcel]("int")),
		"Errors[0]": {Encoding: node.Encoding{Errors: []error{nil}}},
	} {
		err := errOf(node.New(l, c))
		lt.Is(t, err, xtc.ErrInvalid)
		says(t, err, text)
	}
	lt.Is(t, errOf(node.New(l, types(node.NewType[hidden]("h")))), node.ErrCannotCross)
	lt.Is(t, errOf(node.New(nil, node.Config{})), xtc.ErrInvalid)
	lt.Is(t, errOf(siteOn(l, usual).Connect(context.Background(), nil)), xtc.ErrInvalid)
}
