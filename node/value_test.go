package node_test

import (
	"context"
	"encoding/json"
	"reflect"
	"runtime"
	"slices"
	"testing"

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
		type newer struct{ Text, Added string }
		lt.Equal(t, must(svr.NewMethod[newer, newer]("mirror").Call(p, s, newer{"a", "b"})), newer{Text: "a"})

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

// A sparse is 4 KiB in memory, and a byte when encoded.
type sparse struct {
	Big [512]int64 `cbor:",omitzero"`
}

type (
	embedded struct{ List []sparse }
	byName   struct {
		Small []int
		List  []sparse `json:"l"`
	}
	byNumber struct {
		List []sparse `cbor:"-3,keyasint"`
	}
	byPlace struct {
		_    struct{} `cbor:",toarray"`
		N    int
		List []sparse
	}
	Promoted  struct{ embedded }
	byPointer struct{ *Promoted }
)

func TestASmallValueCannotDecodeToMuchMemory(t *testing.T) {
	const n = 20000
	many := func(head []byte, item ...byte) []byte { return append(head, slices.Repeat(item, n)...) }
	list := many([]byte{0x99, n >> 8, n & 255}, 0xa0)
	pairs := []byte{0xb9, n >> 8, n & 255}
	for i := range n {
		pairs = append(pairs, 0x19, byte(i>>8), byte(i), 0xa0)
	}
	codec := node.CBOR()
	for into, data := range map[any][]byte{
		new([]sparse):       list,
		new([]*sparse):      list,
		new(*[]sparse):      append([]byte{0xd8, 99}, list...),
		new([1][]sparse):    append([]byte{0x81}, list...),
		new(map[int]sparse): pairs,
		new(byName):         append([]byte("\xa1\x61l"), list...),
		new(byNumber):       append([]byte{0xa1, 0x22}, list...),
		new(byPlace):        append([]byte{0x82, 0}, list...),
		new(byPointer):      append([]byte("\xa1\x64List"), list...),
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := codec.Unmarshal(data, into)
		runtime.ReadMemStats(&after)
		lt.Is(t, err, xtc.ErrTooLarge)
		if used := after.TotalAlloc - before.TotalAlloc; used > 1<<20 {
			t.Errorf("%T allocated %d", into, used)
		}
	}

	// What is large for good reason crosses, even beside a heavy type.
	sent, got := byName{Small: make([]int, 100000), List: make([]sparse, 1000)}, byName{}
	lt.OK(t, codec.Unmarshal(must(codec.Marshal(&sent)), &got))
	lt.Equal(t, [2]int{len(got.Small), len(got.List)}, [2]int{100000, 1000})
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
