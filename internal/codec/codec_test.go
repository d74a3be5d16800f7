package codec_test

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"math"
	"math/big"
	"net"
	"net/netip"
	"net/url"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/internal/errs"
	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/xtc"
)

var negativeZero = math.Copysign(0, -1)

// wholeValues are of the families of types that reflection cannot make.
func wholeValues() map[string]any {
	type row struct {
		Audit
		Order
	}
	type line struct {
		Order
		ID string
	}
	type optional struct {
		*Audit
		*inner
		*time.Time
	}
	type omitting struct {
		L []int          `json:",omitempty"`
		M map[string]int `json:",omitempty"`
		P *int           `cbor:",omitempty"`
		T time.Time      `cbor:",omitzero"`
		U touchy         `cbor:",omitzero"`
	}
	type byPlace struct {
		_    struct{} `cbor:",toarray"`
		A, B int
	}
	return map[string]any{
		"embedded time":           reading{noon, 21.5},
		"embedded in a generic":   boxed[int]{sealed{[]byte("s")}, 1},
		"embedded and inlined":    counted{N: 1},
		"embedded twice over":     struct{ reading }{reading{noon, 1}},
		"one method promoted":     halfOwn{1, 2},
		"own methods over time's": stamp{noon.Truncate(time.Second), 7},
		"own methods of generic":  genericStamp[int]{2, 7},
		"clashing":                row{Audit{"a"}, Order{"o"}},
		"shadowed":                line{Order{"o"}, "l"},
		"embedded pointers":       []optional{{}, {&Audit{}, &inner{1}, &time.Time{}}},
		"embedded unexported":     struct{ inner }{inner{1}},
		"one method of two":       []any{secret("s"), logged{1, 2}, readOnly(3)},
		"omit options":            []omitting{{}, {L: []int{}, M: map[string]int{}, P: new(0), T: noon}},
		"toarray":                 byPlace{A: 1, B: 2},
		"json dash": struct {
			A int `json:"-"`
		}{1},
		"one tag twice": struct {
			A int `cbor:"x"`
			B int `cbor:"x"`
			C int `cbor:"1,keyasint"`
			D int `cbor:"1"`
		}{1, 2, 3, 4},
		"pointers to nil": []any{new((*int)(nil)), new(new((*int)(nil))), new([]int(nil)), new(map[int]int(nil)), new(labels(nil))},
		"zero time":       &time.Time{},
		"far times":       []time.Time{noon.AddDate(10000, 0, 0), noon.AddDate(-3000, 0, 0), time.Unix(math.MaxInt64, 1).UTC()},
		"bytes":           []any{"\xff", []octet{1}, [2]octet{1, 2}, []byte{}, []byte(nil), []colour{0, 1, 2}, sealed{[]byte{1}}},
		"big":             []any{new(big.Int).Lsh(big.NewInt(-1), 64), new(big.Int).Lsh(big.NewInt(-3), 99), *big.NewInt(5), big.NewRat(1, 3)},
		"addresses": []any{
			net.IP{10, 0, 0, 1}, net.IPv4(10, 0, 0, 1), netip.Addr{}, netip.MustParseAddr("fe80::1%eth0"),
			netip.MustParsePrefix("10.0.0.1/8"), netip.AddrPortFrom(netip.Addr{}, 80),
			url.URL{Host: "h", Path: "no/slash"}, must(url.Parse("https://a%40:p%2F@h/a%2Fb?q#f")), url.User(""), url.UserPassword("\xff", ""),
		},
		"raw":  []any{json.RawMessage(`{ "a": 1 }`), json.RawMessage(nil), cbor.RawMessage{0xf6}, &cbor.RawMessage{0xf6}, cbor.RawMessage(nil), slog.LevelWarn + 1},
		"keys": []any{map[Audit]int{{"a"}: 1, {"b"}: 2}, map[colour]int{0: 1, 1: 2}, map[time.Time]bool{noon: true}, map[anyCase]int{{"a"}: 1}},
	}
}

func TestValuesArriveWhole(t *testing.T) {
	for name, v := range wholeValues() {
		list, ok := v.([]any)
		if !ok {
			list = []any{v}
		}
		for _, v := range list {
			if got, err := convey(v, reflect.TypeOf(v)); err != nil || !reflect.DeepEqual(got, v) {
				t.Errorf("%s: sent %#v, got %#v, %v", name, v, got, err)
			}
		}
	}
}

func back[T any](v T) T { return must(convey(v, reflect.TypeFor[T]())).(T) }

func TestWhatDeepEqualCannotTell(t *testing.T) {
	type signed struct {
		F float64    `json:",omitempty"`
		A [1]float32 `json:",omitzero"`
	}
	got := back(signed{negativeZero, [1]float32{float32(negativeZero)}})
	lt.Equal(t, math.Signbit(got.F) && math.Signbit(float64(got.A[0])), true)
	lt.Equal(t, math.Float64bits(back(math.Float64frombits(0x7ff8000000000123))), 0x7ff8000000000123)

	third := new(big.Float).SetPrec(200).SetRat(big.NewRat(1, 3))
	lt.Equal(t, back(third).Cmp(third), 0)
	lt.Equal(t, back(third).Prec(), 200)

	for _, offset := range []int{3600, -1800, 1172, -1, 24 * 3600, -100 * 3600} {
		for _, at := range []time.Time{noon, {}, time.Date(9999, 12, 31, 23, 59, 59, 0, time.UTC), time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC)} {
			got := back(at.In(time.FixedZone("odd", offset)))
			if _, kept := got.Zone(); !got.Equal(at) || kept != offset {
				t.Errorf("%v at offset %d arrived as %v", at, offset, got)
			}
		}
	}
}

func chainOf(n int) (c *chain) {
	for range n {
		c = &chain{c}
	}
	return c
}

func TestTypesAreRefusedByField(t *testing.T) {
	type loop *loop
	type hidden struct {
		time.Time
		secret int
	}
	for text, v := range map[string]any{
		"field secret is not exported":     hidden{secret: 1},
		"field Mutex: field mu is not":     struct{ sync.Mutex }{},
		"field L: field C: chan int":       struct{ L []struct{ C chan int } }{},
		"field M: interface {} is a kind":  struct{ M map[string]any }{},
		"field Z: complex128":              struct{ Z *complex128 }{},
		"field Buf: a Buf crosses only":    struct{ xtc.Buf }{},
		"field P: codec_test.loop points":  struct{ P loop }{},
		"field octet is not exported; tag": struct{ octet }{},
		"`json:\"-\"` has no effect": struct {
			F func() `json:"-"`
		}{},
	} {
		says(t, plain.Check(reflect.TypeOf(v)), text)
		says(t, errOf(plain.Marshal(pointerTo(v))), text)
	}
	type leaving struct {
		N  int
		F  func() `cbor:"-"`
		mu int    `cbor:"-"`
	}
	lt.Equal(t, reflect.DeepEqual(back(leaving{1, func() {}, 2}), leaving{N: 1}), true)
	lt.Is(t, errOf(plain.Marshal(1)), errs.Invalid)
}

type in[T any] struct{ F T }

func TestValuesAreRefusedByField(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		v    any
		text string
	}{
		{in[price]{price{1, "EUR"}}, "field Currency: the value would arrive changed"},
		{in[onlyID[*int]]{onlyID[*int]{"a", new(0)}}, "field Rest: the value would arrive changed"},
		{in[onlyID[any]]{onlyID[any]{"a", 1}}, "field Rest: the value would arrive changed"},
		{in[onlyID[time.Time]]{onlyID[time.Time]{"a", now}}, "field Rest: the value would arrive changed"},
		{in[viaJSON[*secretive]]{viaJSON[*secretive]{&secretive{1}}}, "field Secret: the value would arrive changed"},
		{in[viaJSON[map[int]secretive]]{viaJSON[map[int]secretive]{map[int]secretive{1: {1}}}}, "field Secret: the value would arrive changed"},
		{in[shell]{shell{secretive{1}}}, "field Secret: the value would arrive changed"},
		{in[colour]{9}, "would arrive changed"},
		{in[labels]{labels{"a,b"}}, "would arrive changed"},
		{in[map[anyCase]int]{map[anyCase]int{{"A"}: 1}}, "would arrive changed"},
		{in[map[*int]int]{map[*int]int{new(1): 1, new(1): 2}}, "two keys"},
		{in[map[float64]int]{map[float64]int{math.NaN(): 1, math.NaN(): 2}}, "two keys"},
		{in[map[time.Time]int]{map[time.Time]int{now: 1, now.Round(0): 2}}, "two keys"},
		{in[touchy]{}, "panic: marshal"},
		{in[cbor.RawMessage]{cbor.RawMessage{0x82, 0}}, "unexpected EOF"},
		{in[cbor.RawMessage]{cbor.RawMessage{0xf7}}, "undefined"},
		{in[[]struct{}]{make([]struct{}, codec.MaxElements+1)}, "4194304"},
	} {
		says(t, errOf(plain.Marshal(pointerTo(c.v))), "field F: ", c.text)
		says(t, errOf((&codec.Codec{Unsorted: true}).Marshal(pointerTo(c.v))), "field F: ", c.text)
	}
}

func TestMethodsThatKeepTheirValueAreNotRefused(t *testing.T) {
	loop := new(circle)
	loop.Next = loop
	for _, v := range []any{
		onlyID[*int]{ID: "a"}, onlyID[time.Time]{"a", time.Time{}.Local()}, loop,
		viaJSON[*time.Time]{new(time.Now())}, viaJSON[map[string]any]{map[string]any{"n": 1, "none": nil}},
		viaJSON[map[time.Time]int]{map[time.Time]int{time.Now(): 1}},
	} {
		lt.OK(t, errOf(plain.Marshal(pointerTo(v))))
	}
}

func TestLimits(t *testing.T) {
	type nest []nest
	ring, knot := new(chain), make(nest, 1)
	ring.Next, knot[0] = ring, knot
	deepRaw := in[cbor.RawMessage]{append(bytes.Repeat([]byte{0x81}, codec.MaxDepth), 0)}
	for _, v := range []any{ring, knot, chainOf(codec.MaxDepth + 1), make([]sparse, 5000), deepRaw} {
		lt.Is(t, errOf(plain.Marshal(pointerTo(v))), errs.TooLarge)
	}
	lt.Equal(t, reflect.DeepEqual(back(chainOf(codec.MaxDepth)), chainOf(codec.MaxDepth)), true)

	// The sender refuses just where the receiver would.
	most := 0
	for step := 4096; step > 0; step /= 2 {
		if errOf(plain.Marshal(new(make([]sparse, most+step)))) == nil {
			most += step
		}
	}
	data := must(plain.Marshal(new(make([]sparse, most))))
	lt.OK(t, plain.Unmarshal(data, new([]sparse)))
	one := must(plain.Marshal(new(sparse)))
	data = slices.Concat([]byte{0x99, byte((most + 1) >> 8), byte(most + 1)}, data[3:], one)
	lt.Is(t, plain.Unmarshal(data, new([]sparse)), errs.TooLarge)
}

func TestASmallValueCannotDecodeToMuchMemory(t *testing.T) {
	const n = 20000
	list := append([]byte{0x99, n >> 8, n & 255}, bytes.Repeat([]byte{0xa0}, n)...)
	pairs := []byte{0xb9, n >> 8, n & 255}
	for i := range n {
		pairs = append(pairs, 0x19, byte(i>>8), byte(i), 0xa0)
	}
	for into, data := range map[any][]byte{
		new([]sparse):        list,
		new([]*sparse):       list,
		new([1][]sparse):     append([]byte{0x81}, list...),
		new(map[int]sparse):  pairs,
		new(in[[]sparse]):    append([]byte("\xa1\x61F"), list...),
		new(in[*[]sparse]):   append([]byte("\xa1\x61f"), list...),
		new(*[64 << 20]byte): {0xf7},
	} {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		err := plain.Unmarshal(data, into)
		runtime.ReadMemStats(&after)
		lt.Is(t, err, errs.TooLarge)
		if used := after.TotalAlloc - before.TotalAlloc; used > 6<<20 || errors.Is(err, codec.ErrMalformed) {
			t.Errorf("%T allocated %d: %v", into, used, err)
		}
	}
}

func TestMalformedData(t *testing.T) {
	for data, text := range map[string]string{
		"":                                     "unexpected EOF",
		"\x82\x00":                             "unexpected EOF",
		"\x5b\xff\xff\xff\xff\xff\xff\xff\xff": "unexpected EOF",
		"\x80\x00":                             "1 bytes follow",
		"\x9f\xff":                             "indefinite",
		"\x9a\x7f\xff\xff\xff":                 "number of elements",
		strings.Repeat("\x81", 101) + "\x00":   "nested",
	} {
		v := []int{1}
		for _, err := range []error{plain.Unmarshal([]byte(data), &v), errOf(codec.JSON([]byte(data)))} {
			lt.Is(t, err, codec.ErrMalformed)
			says(t, err, text)
		}
		lt.Equal(t, v == nil, true)
	}
	says(t, plain.Unmarshal([]byte("\xa2\x61F\x01\x61F\x02"), new(in[int])), "field F: the value has it twice")
	says(t, plain.Unmarshal([]byte("\x61x"), new(touchy)), "panic: unmarshal")
}

func TestNothingKeepsTheData(t *testing.T) {
	type keeping struct {
		S sealed
		B []byte
		T string
	}
	sent, got := keeping{sealed{[]byte("s")}, []byte("b"), "t"}, keeping{}
	data := must(plain.Marshal(&sent))
	lt.OK(t, plain.Unmarshal(data, &got))
	clear(data)
	lt.Equal(t, reflect.DeepEqual(got, sent), true)
}

func TestRules(t *testing.T) {
	type generated struct{ state string } // as a protobuf message has unexported fields
	refusal := errors.New("not here")
	c := codec.Codec{Rules: func(t reflect.Type) *codec.Rule {
		switch t {
		case reflect.TypeFor[generated]():
			return new(codec.RuleOf(
				func(g *generated) ([]byte, error) { return []byte(g.state), nil },
				func(g *generated, data []byte) error { g.state = string(data); return nil },
			))
		case reflect.TypeFor[colour]():
			return &codec.Rule{Refuse: refusal}
		}
		return nil
	}}
	type message struct {
		generated
		List []*generated
	}
	sent, got := message{generated{"a"}, []*generated{nil, {"b"}}}, message{}
	lt.OK(t, c.Unmarshal(must(c.Marshal(&sent)), &got))
	lt.Equal(t, reflect.DeepEqual(got, sent), true)
	says(t, plain.Check(reflect.TypeFor[message]()), "field state")

	err := c.Check(reflect.TypeFor[in[map[colour]int]]())
	lt.Is(t, err, refusal)
	says(t, err, "field F")
}
