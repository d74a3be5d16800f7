package codec_test

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/big"
	"net/netip"
	"net/url"
	"os"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/goxtc/goxtc/internal/codec"
	lt "github.com/goxtc/goxtc/internal/looptest"
)

// everything has each form of the format.
type everything struct {
	Audit
	Order
	inner
	Bool     bool
	Ints     []int64
	Uint     uint64 `json:"uint"`
	Float32  float32
	Floats   [3]float64 `json:"reals"`
	Text     string     `cbor:"t"`
	NotUTF8  string     `cbor:"-2,keyasint"`
	Bytes    []byte
	Nil      *everything
	ToNil    *[]int
	Omitted  Audit `json:",omitzero"`
	Map      map[string]int
	ByStruct map[Audit]bool
	Times    []time.Time
	Big      []*big.Int
	BigFloat *big.Float
	URL      *url.Userinfo
	Binary   netip.Addr
	Colour   colour
	Raw      cbor.RawMessage
}

func sample() *everything {
	return &everything{
		Audit{"a"}, Order{"o"}, inner{1}, true, []int64{0, 24, -1, 1 << 16, math.MinInt64}, math.MaxUint64, 0.1,
		[3]float64{1.5, negativeZero, math.Inf(1)}, "<é>", "\xff", []byte("hi"), nil, new([]int(nil)), Audit{},
		map[string]int{"bb": 2, "c": 3, "a": 1}, map[Audit]bool{{"k"}: true}, []time.Time{noon, noon.AddDate(10000, 0, 0)},
		[]*big.Int{big.NewInt(-7), new(big.Int).Lsh(big.NewInt(1), 64)}, big.NewFloat(0.5), url.UserPassword("u", "p"),
		netip.MustParseAddr("10.0.0.1"), 2, cbor.RawMessage{0xf9, 0xbe, 0x00},
	}
}

func golden(t testing.TB, ext string) string {
	text, err := os.ReadFile(fmt.Sprintf("testdata/v%d.%s", codec.Version, ext))
	lt.OK(t, err)
	return strings.Join(strings.Fields(string(text)), "")
}

// Users store these bytes, and compare them. The files never change: a new format gets a new
// Version, and still reads them.
func TestGoldenSample(t *testing.T) {
	data := must(hex.DecodeString(golden(t, "hex")))
	lt.Equal(t, hex.EncodeToString(must(plain.Marshal(sample()))), golden(t, "hex"))
	got := new(everything)
	lt.OK(t, plain.UnmarshalStrict(data, got))
	if !reflect.DeepEqual(got, sample()) {
		t.Errorf("got %#v", got)
	}
	lt.Equal(t, string(must(codec.JSON(data))), golden(t, "json"))
}

func TestEqualValuesGiveEqualBytes(t *testing.T) {
	up, down := map[int]map[string]bool{}, map[int]map[string]bool{}
	for i := range 300 {
		up[i], down[299-i] = map[string]bool{"a": true, "b": false}, map[string]bool{"b": false, "a": true}
	}
	lt.Equal(t, bytes.Equal(must(plain.Marshal(&up)), must(plain.Marshal(&down))), true)
	lt.Equal(t, bytes.Equal(must(plain.Marshal(pointerTo(ints("A; B", 1, 2)))), must(plain.Marshal(pointerTo(ints("B; A", 2, 1))))), true)
}

func FuzzUnmarshal(f *testing.F) {
	type heavy struct {
		Never *[8 << 20]byte `cbor:"a-key-that-is-hard-to-guess"`
		Kids  []heavy        `json:"k"`
		By    map[int8]**sparse
		F     []float32
		T     *time.Time
	}
	f.Add(must(plain.Marshal(sample())))
	f.Add(must(plain.Marshal(&heavy{Kids: []heavy{{T: &noon}}, By: map[int8]**sparse{1: new(new(sparse))}, F: []float32{1}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		shown, err := codec.JSON(data)
		if err == nil && !json.Valid(shown) {
			t.Fatalf("shown as %s", shown)
		}
		for _, v := range []any{new(everything), new(heavy)} {
			err := plain.Unmarshal(data, v)
			if errors.Is(err, codec.ErrMalformed) && library.Wellformed(data) == nil {
				t.Fatalf("the library accepts it: %v", err)
			}
			if err != nil {
				continue
			}
			// What was read is written again, and is stable from then on.
			once := must(plain.Marshal(v))
			lt.OK(t, plain.UnmarshalStrict(once, v))
			lt.Equal(t, bytes.Equal(must(plain.Marshal(v)), once), true)
		}
	})
}
