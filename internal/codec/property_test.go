package codec_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"math/big"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fxamacker/cbor/v2"

	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/internal/testenv"
)

// A generator makes types, and values of them.
type generator struct {
	*rand.Rand
	leaves []any // each is a type to build on, and a value of it
	common bool  // make only what other CBOR libraries keep too
}

func pick[T any](g *generator, from ...T) T { return from[g.IntN(len(from))] }

var scalars = []any{false, 0, int8(0), int32(0), uint8(0), uint16(0), uint64(0), float32(0), 0.0, ""}

// eachSeed runs f with generators that also build on the hand-written families, unless common.
func eachSeed(t *testing.T, common bool, f func(g *generator) error) {
	leaves := slices.Repeat(scalars, 8)
	if !common {
		whole := wholeValues()
		for _, name := range slices.Sorted(maps.Keys(whole)) {
			if list, ok := whole[name].([]any); ok {
				leaves = append(leaves, list...)
			} else {
				leaves = append(leaves, whole[name])
			}
		}
	}
	seeds := uint64(1000)
	if testenv.Race {
		seeds = 200
	}
	for seed := range seeds {
		if err := f(&generator{rand.New(rand.NewPCG(seed, 0)), leaves, common}); err != nil {
			t.Fatalf("seed %d: %v", seed, err)
		}
	}
}

func (g *generator) anyType(depth int) reflect.Type {
	if depth == 0 {
		return reflect.TypeOf(pick(g, g.leaves...))
	}
	switch elem := g.anyType(g.IntN(depth)); g.IntN(6) {
	case 0:
		if g.common {
			return reflect.PointerTo(g.structType(depth - 1))
		}
		return reflect.PointerTo(elem)
	case 1:
		return reflect.SliceOf(elem)
	case 2:
		return reflect.ArrayOf(g.IntN(3), elem)
	case 3:
		return reflect.MapOf(reflect.TypeOf(pick[any](g, "", 0, uint8(0), false, [2]int8{}, Audit{})), elem)
	}
	return g.structType(depth - 1)
}

// structType draws on few names, so that fields often clash.
func (g *generator) structType(depth int) reflect.Type {
	var fields []reflect.StructField
	for i, name := range []string{"A", "B", "ID", "Id", "UserID"} {
		if g.IntN(2) == 0 {
			continue
		}
		f := reflect.StructField{Name: name, Type: g.anyType(g.IntN(depth + 1))}
		switch {
		case g.common:
			f.Tag = pick(g, "", reflect.StructTag(fmt.Sprintf(`cbor:"f%d"`, i)), reflect.StructTag(fmt.Sprintf(`cbor:"%d,keyasint"`, i-2)))
		case depth > 0 && g.IntN(4) == 0:
			f.Anonymous, f.Type = true, g.structType(depth-1)
			if g.IntN(3) == 0 {
				f.Type = reflect.PointerTo(f.Type)
			}
		default:
			f.Tag = pick[reflect.StructTag](g, "", "", `json:"-"`, `json:"id"`, `json:"B,omitempty"`, `cbor:"A"`, `cbor:",omitzero"`, `cbor:"1,keyasint"`)
		}
		fields = append(fields, f)
	}
	return reflect.StructOf(fields)
}

func (g *generator) value(t reflect.Type) reflect.Value {
	v := reflect.New(t).Elem()
	if g.IntN(6) == 0 {
		return v
	}
	var samples []any
	for _, leaf := range g.leaves[len(scalars)*8:] {
		if reflect.TypeOf(leaf) == t && (t.Kind() != reflect.String || t.PkgPath() != "") {
			samples = append(samples, leaf)
		}
	}
	bits := pick(g, 1, 23, 24, 255, 1<<16, 1<<53+1, 1<<63, math.MaxUint64, g.Uint64())
	switch kind := t.Kind(); {
	case samples != nil:
		v.Set(reflect.ValueOf(pick(g, samples...)))
	case t.PkgPath() != "" && t != reflect.TypeFor[Audit](): // a hand-written type with no sample
	case kind == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(bits))
	case v.CanUint():
		v.SetUint(bits)
	case v.CanFloat():
		v.SetFloat(pick(g, 1, -2, 0.1, 1e30, math.Inf(-1), g.NormFloat64()))
	case kind == reflect.String:
		if v.SetString(pick(g, "a", "é", "1", strings.Repeat("x", 300))); !g.common && g.IntN(4) == 0 {
			v.SetString("\xff")
		}
	case kind == reflect.Pointer:
		v.Set(g.value(t.Elem()).Addr())
	case kind == reflect.Slice || kind == reflect.Array:
		if n := g.IntN(3); kind == reflect.Slice {
			v.Set(reflect.MakeSlice(t, n, n))
		}
		for i := range v.Len() {
			v.Index(i).Set(g.value(t.Elem()))
		}
	case kind == reflect.Map:
		v.Set(reflect.MakeMap(t))
		for range g.IntN(4) {
			v.SetMapIndex(g.value(t.Key()), g.value(t.Elem()))
		}
	case kind == reflect.Struct:
		for f, field := range v.Fields() {
			if f.IsExported() {
				field.Set(g.value(f.Type))
			}
		}
	}
	return v
}

func TestGeneratedValuesArriveWhole(t *testing.T) {
	eachSeed(t, false, func(g *generator) error {
		typ := g.structType(4)
		for range 3 {
			sent, got := g.value(typ), reflect.New(typ)
			data, err := plain.Marshal(sent.Addr().Interface())
			if err == nil {
				err = plain.UnmarshalStrict(data, got.Interface())
			}
			switch {
			case err != nil:
				return fmt.Errorf("%#v: %w", sent, err)
			case !reflect.DeepEqual(got.Elem().Interface(), sent.Interface()):
				return fmt.Errorf("sent %#v\n got %#v", sent, got.Elem())
			case !bytes.Equal(must(plain.Marshal(got.Interface())), data):
				return fmt.Errorf("%#v has two encodings", sent)
			case !json.Valid(must(codec.JSON(data))):
				return fmt.Errorf("%x is shown as %s", data, must(codec.JSON(data)))
			}
			if err := library.Wellformed(data); err != nil {
				return fmt.Errorf("%x: %w", data, err)
			}
		}
		return nil
	})
}

var library = must(cbor.DecOptions{
	MaxNestedLevels: codec.MaxDepth, MaxArrayElements: codec.MaxElements, MaxMapPairs: codec.MaxElements,
	IndefLength: cbor.IndefLengthForbidden, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
}.DecMode())

func TestAgainstAnotherImplementation(t *testing.T) {
	shortest := must(cbor.CoreDetEncOptions().EncMode())
	eachSeed(t, true, func(g *generator) error {
		typ := g.structType(4)
		sent, theirs, ours := g.value(typ).Addr().Interface(), reflect.New(typ).Interface(), reflect.New(typ).Interface()
		if err := library.Unmarshal(must(plain.Marshal(sent)), theirs); err != nil || !reflect.DeepEqual(theirs, sent) {
			return fmt.Errorf("the library reads %#v as %#v, %v", sent, theirs, err) //nolint:errorlint // it may be nil
		}
		if err := plain.UnmarshalStrict(must(shortest.Marshal(sent)), ours); err != nil || !reflect.DeepEqual(ours, sent) {
			return fmt.Errorf("the library's %#v is read as %#v, %v", sent, ours, err) //nolint:errorlint // it may be nil
		}
		return nil
	})
}

// A release is a struct with a field that may differ from another's, within other types.
type release struct {
	typ    reflect.Type
	wrap   func(reflect.Value) reflect.Value
	unwrap func(reflect.Value) reflect.Value
}

func nested(ways []int, fields ...reflect.StructField) release {
	same := func(v reflect.Value) reflect.Value { return v }
	r := release{reflect.StructOf(fields), same, same}
	for _, way := range ways {
		in, key := r, reflect.ValueOf("k")
		var outer func(reflect.Value) reflect.Value
		switch way {
		case 0:
			outer = func(v reflect.Value) reflect.Value { return reflect.Append(reflect.Zero(reflect.SliceOf(v.Type())), v) }
			r.unwrap = func(v reflect.Value) reflect.Value { return in.unwrap(v.Index(0)) }
		case 1:
			outer = func(v reflect.Value) reflect.Value {
				m := reflect.MakeMap(reflect.MapOf(key.Type(), v.Type()))
				m.SetMapIndex(key, v)
				return m
			}
			r.unwrap = func(v reflect.Value) reflect.Value { return in.unwrap(v.MapIndex(key)) }
		case 2:
			outer = func(v reflect.Value) reflect.Value { return reflect.ValueOf(pointerTo(v.Interface())) }
			r.unwrap = func(v reflect.Value) reflect.Value { return in.unwrap(v.Elem()) }
		default:
			outer = func(v reflect.Value) reflect.Value {
				f := reflect.StructField{Name: "In", Type: v.Type(), Anonymous: way == 4 && v.Kind() == reflect.Struct}
				s := reflect.New(reflect.StructOf([]reflect.StructField{f})).Elem()
				s.Field(0).Set(v)
				return s
			}
			r.unwrap = func(v reflect.Value) reflect.Value { return in.unwrap(v.Field(0)) }
		}
		r.wrap = func(v reflect.Value) reflect.Value { return outer(in.wrap(v)) }
	}
	return r
}

// meaning is what a value says, whatever its type.
func meaning(v reflect.Value) string {
	switch kind := v.Kind(); {
	case (kind == reflect.Pointer || kind == reflect.Slice) && v.IsNil():
		return "nil"
	case kind == reflect.Pointer:
		return meaning(v.Elem())
	case v.CanInt():
		return new(big.Float).SetInt64(v.Int()).Text('p', 0)
	case v.CanUint():
		return new(big.Float).SetUint64(v.Uint()).Text('p', 0)
	case v.CanFloat():
		return big.NewFloat(v.Float()).Text('p', 0)
	case kind == reflect.String, kind == reflect.Slice && v.Type().Elem().Kind() == reflect.Uint8:
		return fmt.Sprintf("%q", v)
	case kind == reflect.Slice || kind == reflect.Array:
		all := "list"
		for _, elem := range v.Seq2() {
			all += " " + meaning(elem)
		}
		return all
	}
	return fmt.Sprintf("%#v", v)
}

func TestGeneratedChanges(t *testing.T) {
	types := append([]any{new(0), new(""), []byte{}, []int{}, []float32{}, [1]int{}, [2]int{}, time.Time{}, Audit{}}, scalars...)
	tags := []reflect.StructTag{"", `json:"-"`, `json:"amount"`, `json:"sum,omitempty"`, `json:",omitzero"`, `cbor:"a"`, `cbor:"7,keyasint"`}
	outcomes := map[string]int{}
	eachSeed(t, false, func(g *generator) error {
		kept := reflect.StructField{Name: "Kept", Type: g.anyType(2)}
		old := reflect.StructField{Name: "Amount", Type: reflect.TypeOf(pick(g, types...)), Tag: pick(g, tags...)}
		changed := old
		change := pick(g, "add", "drop", "rename", "retag", "retype", "all")
		if change == "rename" || change == "all" {
			changed.Name = "Total"
		}
		if change == "retag" || change == "all" {
			changed.Tag = pick(g, tags...)
		}
		if change == "retype" || change == "all" {
			changed.Type = reflect.TypeOf(pick(g, types...))
		}
		ways := g.Perm(5)[:g.IntN(4)]
		from, to := nested(ways, kept, old), nested(ways, kept, changed)
		switch change {
		case "add":
			from = nested(ways, kept)
		case "drop":
			to = nested(ways, kept)
		}

		sent := g.value(from.typ)
		whole, err := convey(from.wrap(sent).Interface(), to.wrap(reflect.Zero(to.typ)).Type())
		outcomes[fmt.Sprint(change, " ", err == nil)]++
		if err != nil {
			if change == "add" || change == "drop" || !strings.Contains(err.Error(), changed.Name) {
				return fmt.Errorf("%s: %#v as %v: %w", change, sent, to.typ, err)
			}
			return nil
		}
		got := to.unwrap(reflect.ValueOf(whole))
		right := reflect.DeepEqual(got.Field(0).Interface(), sent.Field(0).Interface())
		switch change {
		case "add":
			right = right && got.Field(1).IsZero()
		case "drop":
		default:
			omitted := strings.Contains(string(old.Tag), "omit") && sent.Field(1).IsZero() && got.Field(1).IsZero()
			right = right && (omitted || meaning(got.Field(1)) == meaning(sent.Field(1)))
		}
		if !right {
			return fmt.Errorf("%s: %#v arrived as %#v", change, sent, got)
		}
		return nil
	})
	if len(outcomes) != 10 && !testenv.Race { // each change but the first two both works and fails
		t.Errorf("the outcomes were %v", outcomes)
	}
}
