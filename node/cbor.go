package node

import (
	stdencoding "encoding"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/fxamacker/cbor/v2"

	"github.com/goxtc/goxtc/xtc"
)

// The limits of a value under CBOR.
const (
	maxDepth    = 100
	maxElements = 1 << 22 // of one slice or map

	freeMemory, memoryPerByte = 4 << 20, 64 // what decoding may allocate
)

// CBOR returns the default codec, which writes RFC 8949. A struct's fields go by name,
// so peers may add and drop them, and `cbor` tags, or else `json` tags, apply. A type with
// both binary or both text marshalling methods crosses by those.
//
// It refuses what would not come back as it was sent: channels, functions, interfaces,
// complex numbers, a Buf inside another value, and unexported fields that lack the tag
// `cbor:"-"`. A value has at most 100 levels, and 4,194,304 elements in one slice or map.
// Decoded, it may take 4 MiB and 64 times the length of its encoding.
func CBOR() Codec {
	enc, err := cbor.EncOptions{
		Time: cbor.TimeRFC3339Nano, NaNConvert: cbor.NaNConvertNone, InfConvert: cbor.InfConvertNone,
		TextMarshaler: cbor.TextMarshalerTextString, IndefLength: cbor.IndefLengthForbidden,
	}.EncMode()
	dec, err2 := cbor.DecOptions{
		MaxNestedLevels: maxDepth, MaxArrayElements: maxElements, MaxMapPairs: maxElements,
		UTF8: cbor.UTF8DecodeInvalid, FieldNameMatching: cbor.FieldNameMatchingCaseSensitive,
		TextUnmarshaler: cbor.TextUnmarshalerTextString, IndefLength: cbor.IndefLengthForbidden,
	}.DecMode()
	if err = errors.Join(err, err2); err != nil {
		panic(err) // the options are constant
	}
	return &cborCodec{enc: enc, dec: dec}
}

type cborCodec struct {
	enc   cbor.EncMode
	dec   cbor.DecMode
	types sync.Map // *traits by reflect.Type
}

// traits are what the codec needs to know of a type.
type traits struct {
	recursive bool
	shape     *shape
	heaviest  uint64 // no byte of its encoding costs more memory
}

func (*cborCodec) Name() string { return "cbor" }

func (*cborCodec) Check(t reflect.Type) error {
	return (&survey{open: map[reflect.Type]bool{}}).walk(t)
}

func (c *cborCodec) Marshal(v any) ([]byte, error) {
	// The library would follow a cycle until the stack ran out.
	t := c.traits(v)
	if t.recursive && !within(reflect.ValueOf(v), 2*maxDepth+2) {
		return nil, fmt.Errorf("%w: it has a cycle, or over %d levels", xtc.ErrTooLarge, maxDepth)
	}
	data, err := c.enc.Marshal(v)
	if err == nil && len(data) > maxDepth { // what the peer would refuse must fail here
		if over := c.dec.Wellformed(data); over != nil {
			return nil, fmt.Errorf("%w: %w", xtc.ErrTooLarge, over)
		}
	}
	if err == nil {
		err = c.afford(t, data)
	}
	return data, err
}

func (c *cborCodec) Unmarshal(data []byte, v any) error {
	err := c.afford(c.traits(v), data)
	if err == nil {
		err = c.dec.Unmarshal(data, v)
	}
	if err != nil && c.dec.Wellformed(data) != nil {
		return fmt.Errorf("%w: %w", ErrProtocol, err)
	}
	return err
}

// afford refuses data that would take too much memory. The library allocates a whole
// element for a single byte.
func (c *cborCodec) afford(t *traits, data []byte) error {
	n := uint64(len(data))
	limit := freeMemory + memoryPerByte*n
	if t.heaviest <= limit/(n+1) {
		return nil
	}
	if err := c.dec.Wellformed(data); err != nil {
		return err
	}
	s := scale{rest: data}
	if s.weigh(t.shape); s.total > limit {
		return fmt.Errorf("%w: %d bytes decode to %d, limit %d", xtc.ErrTooLarge, n, s.total, limit)
	}
	return nil
}

func (c *cborCodec) traits(v any) *traits {
	t := reflect.TypeOf(v)
	known, ok := c.types.Load(t)
	if !ok {
		s, all := survey{open: map[reflect.Type]bool{}}, shapes{}
		made := &traits{recursive: s.walk(t) != nil || s.recursive}
		if t.Kind() == reflect.Pointer {
			made.shape = all.of(t.Elem())
		}
		for _, s := range all {
			made.heaviest += s.each + s.once
		}
		known, _ = c.types.LoadOrStore(t, made)
	}
	return known.(*traits)
}

// A survey walks a type as the library would.
type survey struct {
	open      map[reflect.Type]bool // false once a type has been walked
	recursive bool
}

func (s *survey) walk(t reflect.Type) error {
	if open, seen := s.open[t]; seen || marshalsItself(t) {
		s.recursive = s.recursive || open
		return nil
	}
	s.open[t] = true
	defer func() { s.open[t] = false }()
	switch t.Kind() {
	case reflect.Chan, reflect.Func, reflect.Interface, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer, reflect.Uintptr:
		return fmt.Errorf("%v is a kind that cannot be encoded", t)
	case reflect.Map:
		return errors.Join(s.walk(t.Key()), s.walk(t.Elem()))
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return s.walk(t.Elem())
	case reflect.Struct:
		if t == reflect.TypeFor[xtc.Buf]() {
			return errors.New("a Buf crosses only as a message's, or as a whole request or response")
		}
		for f := range t.Fields() {
			if skipped(f) {
				continue
			}
			if !f.IsExported() && (!f.Anonymous || f.Type.Kind() != reflect.Struct) {
				return fmt.Errorf("field %s is not exported; tag it `cbor:\"-\"` to leave it behind", f.Name)
			}
			if err := s.walk(f.Type); err != nil {
				return fmt.Errorf("field %s: %w", f.Name, err)
			}
		}
	}
	return nil
}

func skipped(f reflect.StructField) bool {
	tag := f.Tag.Get("cbor")
	return f.Name == "_" || tag == "-" || tag == "" && f.Tag.Get("json") == "-"
}

func marshalsItself(t reflect.Type) bool {
	return has[cbor.Marshaler, cbor.Unmarshaler](t) ||
		has[stdencoding.BinaryMarshaler, stdencoding.BinaryUnmarshaler](t) ||
		has[stdencoding.TextMarshaler, stdencoding.TextUnmarshaler](t)
}

func has[A, B any](t reflect.Type) bool {
	p := reflect.PointerTo(t)
	return p.Implements(reflect.TypeFor[A]()) && p.Implements(reflect.TypeFor[B]())
}

// within reports whether v nests no deeper than depth, counting pointers.
func within(v reflect.Value, depth int) bool {
	if !v.IsValid() || scalar(v.Type()) {
		return true
	}
	if depth--; depth < 0 {
		return false
	}
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		return within(v.Elem(), depth)
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && !scalar(v.Type().Elem()); i++ {
			if !within(v.Index(i), depth) {
				return false
			}
		}
	case reflect.Map:
		for key, elem := range v.Seq2() {
			if !within(key, depth) || !within(elem, depth) {
				return false
			}
		}
	case reflect.Struct:
		if marshalsItself(v.Type()) {
			return true
		}
		for f, field := range v.Fields() {
			if !skipped(f) && !within(field, depth) {
				return false
			}
		}
	}
	return true
}
