package codec_test

import (
	"errors"
	"math"
	"math/big"
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/codec"
	lt "github.com/goxtc/goxtc/internal/looptest"
)

// ints returns a struct of int fields, each given as a name and perhaps a tag, with values.
func ints(fields string, values ...int) any {
	var all []reflect.StructField
	for f := range strings.SplitSeq(fields, ";") {
		name, tag, _ := strings.Cut(strings.TrimSpace(f), " ")
		all = append(all, reflect.StructField{Name: name, Type: reflect.TypeFor[int](), Tag: reflect.StructTag(tag)})
	}
	v := reflect.New(reflect.StructOf(all)).Elem()
	for i, n := range values {
		v.Field(i).SetInt(int64(n))
	}
	return v.Interface()
}

func TestChangesThatArriveRight(t *testing.T) {
	type row struct {
		Audit
		Order
	}
	for _, c := range [][2]any{
		{ints("A", 1), ints("A; B", 1, 0)},
		{ints("A; B", 1, 2), ints("B", 2)},
		{ints("A; B", 1, 2), ints("B; A", 2, 1)},
		{ints(`A json:",omitempty"; B; C`, 0, 2, 3), ints(`A json:",omitempty"; B`, 0, 2)},
		{ints("ID; Id", 1, 2), ints("ID", 1)},
		{ints("UserID", 1), ints(`UserID json:"user_id"`, 1)},
		{ints(`UserID json:"user_id"`, 1), ints("UserID", 1)},
		{ints(`Amount json:"sum"; New`, 1, 2), ints(`Amount json:"total"`, 1)},
		{ints(`Amount json:"sum"`, 1), ints(`Total json:"sum"`, 1)},
		{ints("Amount", 1), ints(`Total cbor:"Amount"`, 1)},
		{ints(`Total cbor:"Amount"`, 1), ints("Amount", 1)},
		{ints("Amount", 1), ints(`Amount cbor:"1,keyasint"`, 1)},
		{ints(`A cbor:"-1,keyasint"`, 1), ints(`B cbor:"-1,keyasint"`, 1)},
		{Audit{"a"}, struct{ Audit }{Audit{"a"}}},
		{row{Audit{"a"}, Order{"o"}}, struct{ Order }{Order{"o"}}},
		{int64(-128), int8(-128)},
		{-3, -3.0},
		{-3.0, -3},
		{uint64(1 << 63), float32(1 << 63)},
		{0.5, float32(0.5)},
		{int64(math.MinInt64), big.NewInt(math.MinInt64)},
		{big.NewInt(7), 7},
		{0, new(0)},
		{new(7), 7},
		{"ab", []byte("ab")},
		{[]byte("\xff"), "\xff"},
		{[]int{1, 2}, [2]int{1, 2}},
		{"green", colour(2)},
		{noon.Format(time.RFC3339Nano), noon},
	} {
		if got, err := convey(c[0], reflect.TypeOf(c[1])); err != nil || !reflect.DeepEqual(got, c[1]) {
			t.Errorf("%#v arrived as %#v, %v; want %#v", c[0], got, err, c[1])
		}
	}
}

func TestChangedNamesThatFail(t *testing.T) {
	type before struct {
		Amount int
		Sub    struct{}
	}
	type after struct{ Sub struct{ Amount int } }
	for _, c := range []struct {
		a, b any
		name string
	}{
		{ints("Amount"), ints("Total"), "Amount"},
		{ints(`Amount json:",omitempty"`), ints(`Total json:",omitempty"`), "Total"},
		{ints(`Amount cbor:"a"`), ints(`Amount cbor:"b"`), "Amount"},
		{ints(`Amount cbor:"1,keyasint"`), ints(`Amount cbor:"-1,keyasint"`), "Amount"},
		{ints(`Net json:"x"; Gross json:"y"`), ints(`Net json:"y"; Gross json:"x"`), "Gross"},
		{ints(`Price json:"price"`), ints(`Price json:"net"; Gross json:"price"`), "Price"},
		{ints("Amount"), struct{ Text string }{}, "Amount"},
		{before{}, after{}, "Amount"},
		{[]map[int]*Audit{{1: {}}}, []map[int]*inner{{1: {}}}, "ID"},
	} {
		for _, way := range [][2]any{{c.a, c.b}, {c.b, c.a}} {
			got, err := convey(way[0], reflect.TypeOf(way[1]))
			says(t, err, c.name)
			lt.Equal(t, reflect.ValueOf(got).IsZero() && !errors.Is(err, codec.ErrMalformed), true)
		}
	}
}

func TestANewFieldThatShadowsAnotherFails(t *testing.T) {
	type line struct {
		Order
		ID string
	}
	says(t, errOf(convey(struct{ Order }{Order{"o"}}, reflect.TypeFor[line]())), "field Order.ID")
}

func TestChangedTypesThatFail(t *testing.T) {
	within := func(v any) reflect.Value {
		s := reflect.New(reflect.StructOf([]reflect.StructField{{Name: "Amount", Type: reflect.TypeOf(v)}})).Elem()
		s.Field(0).Set(reflect.ValueOf(v))
		return s
	}
	for _, c := range [][2]any{
		{128, int8(0)}, {-1, uint(0)}, {uint64(1 << 63), 0}, {0.5, 0}, {math.NaN(), 0}, {math.Inf(1), uint64(0)}, {1e19, 0},
		{int64(1<<53 + 1), 0.0}, {int64(-1<<53 - 1), 0.0}, {1<<24 + 1, float32(0)}, {0.1, float32(0)}, {1e300, float32(0)},
		{new(big.Int).Lsh(big.NewInt(1), 64), uint64(0)}, {1, true}, {true, 0}, {1, ""}, {"1", 0}, {1, colour(0)}, {"blue", colour(0)},
		{(*int)(nil), 0}, {(*string)(nil), ""}, {(*Audit)(nil), Audit{}}, {(*time.Time)(nil), noon}, {new([]int(nil)), []int{}},
		{[2]int{}, [3]int{}}, {[3]int{}, [2]int{}}, {[2]byte{}, [3]byte{}}, {[]byte("abc"), [2]byte{}}, {[]int(nil), [0]int{}},
		{1, noon}, {noon, ""}, {noon, 0}, {netip.MustParseAddr("1.2.3.4"), ""}, {"1.2.", netip.Addr{}},
		{map[string]string{"ID": "a", "B": "b"}, Audit{}}, {[]int{1}, inner{}},
		{struct {
			Amount int `json:"sum"`
		}{1}, map[string]int{}},
		{map[string]int{"A": 1, "a": 2}, map[anyCase]int{}},
	} {
		_, err := convey(within(c[0]).Interface(), within(c[1]).Type())
		if err == nil || !strings.HasPrefix(err.Error(), "field Amount: ") {
			t.Errorf("%#v as %T: got error %v", c[0], c[1], err)
		}
	}
}

func TestStrictDropsNothing(t *testing.T) {
	type wide struct{ A, UserID int }
	data := must(plain.Marshal(&in[[]wide]{[]wide{{1, 0}}}))
	var narrow in[[]struct{ A int }]
	lt.OK(t, plain.Unmarshal(data, &narrow))
	says(t, plain.UnmarshalStrict(data, &narrow), "field F: ", `"UserID"`, "would drop")
	lt.Equal(t, narrow.F == nil, true)

	var wider in[[]struct {
		A      int `json:"a"`
		UserID int `json:"user"`
		Added  int
	}]
	lt.OK(t, plain.UnmarshalStrict(data, &wider))
	lt.Equal(t, wider.F[0].A, 1)
}
