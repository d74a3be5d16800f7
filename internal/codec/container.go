package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
)

// nullable makes p write and read nil.
func nullable(p plan) *plan {
	return &plan{
		encode: func(e *encoder, v reflect.Value) error {
			if v.IsNil() {
				e.buf = append(e.buf, itemNull)
				return nil
			}
			return p.encode(e, v)
		},
		decode: func(d *decoder, v reflect.Value) error {
			if d.accept(itemNull) {
				return nil
			}
			return p.decode(d, v)
		},
	}
}

// pointerPlan writes a pointer as its target, so that a field may change between T and *T.
// Only a target that would pass for a nil pointer gets a tag.
func (c *compiler) pointerPlan(t reflect.Type) (*plan, error) {
	for u, n := t, 0; u.Kind() == reflect.Pointer; u, n = u.Elem(), n+1 {
		if n == MaxDepth {
			return nil, fmt.Errorf("%v points only to pointers", t)
		}
	}
	target, err := c.compile(t.Elem())
	size, tag := uint64(t.Elem().Size()), appendHead(nil, majorTag, tagPointer)
	return nullable(plan{
		encode: func(e *encoder, v reflect.Value) error {
			e.memory += size
			start := len(e.buf)
			if err := target.encode(e, v.Elem()); err != nil {
				return err
			}
			if r := (reader{data: e.buf, pos: start}); r.accept(itemNull) || r.acceptTag(tagPointer) {
				e.buf = slices.Insert(e.buf, start, tag...)
			}
			return nil
		},
		decode: func(d *decoder, v reflect.Value) error {
			if err := d.reserve(1, size); err != nil {
				return err
			}
			d.acceptTag(tagPointer)
			v.Set(reflect.New(t.Elem()))
			return target.decode(d, v.Elem())
		},
	}), err
}

// listPlan is for slices and arrays.
func (c *compiler) listPlan(t reflect.Type) (*plan, error) {
	elem, err := c.compile(t.Elem())
	if err != nil {
		return nil, err
	}
	l := list{elem: elem}
	if t.Kind() == reflect.Slice {
		l.size = uint64(t.Elem().Size())
	}
	p := plan{encode: l.encode, decode: l.decode}
	if t.Elem().Kind() == reflect.Uint8 && !elem.marshals {
		p = plan{encode: encodeBytes, decode: decodeBytes}
	}
	if t.Kind() == reflect.Slice {
		return nullable(p), nil
	}
	return withZero(p), nil
}

type list struct {
	elem *plan
	size uint64 // what an element adds to memory
}

func (l list) encode(e *encoder, v reflect.Value) error {
	n := v.Len()
	err := e.open(majorArray, n)
	e.memory += uint64(n) * l.size
	for i := 0; i < n && err == nil; i++ {
		err = l.elem.encode(e, v.Index(i))
	}
	e.depth--
	return err
}

func (l list) decode(d *decoder, v reflect.Value) error {
	n, err := d.open(majorArray, v.Type())
	if err == nil {
		err = d.reserve(n, l.size)
	}
	switch {
	case err != nil:
	case v.Kind() == reflect.Array:
		err = checkLength(n, v)
	case n == 0:
		v.Set(reflect.MakeSlice(v.Type(), 0, 0))
	default:
		v.Grow(n)
		v.SetLen(n)
	}
	for i := 0; i < n && err == nil; i++ {
		err = l.elem.decode(d, v.Index(i))
	}
	d.depth--
	return err
}

func checkLength(n int, array reflect.Value) error {
	if n != array.Len() {
		return fmt.Errorf("cannot read %d elements as %v", n, array.Type())
	}
	return nil
}

func encodeBytes(e *encoder, v reflect.Value) error {
	e.buf = appendBytes(e.buf, v.Bytes())
	return nil
}

func decodeBytes(d *decoder, v reflect.Value) error {
	data, err := d.text(v.Type())
	switch {
	case err != nil:
		return err
	case v.Kind() == reflect.Array:
		copy(v.Bytes(), data)
		return checkLength(len(data), v)
	}
	v.SetBytes(bytes.Clone(data))
	return nil
}

// mapMemory is about what an empty map takes.
const mapMemory = 48

var errSameKeys = errors.New("two keys of the map would arrive as one")

func (c *compiler) mapPlan(t reflect.Type) (*plan, error) {
	key, err := c.compile(t.Key())
	if err != nil {
		return nil, err
	}
	if _, known := standardPlan(t.Key()); !known && c.rule(t.Key()) == nil {
		if exact := methodPlan(t.Key(), true); exact != nil {
			key = exact
		}
	}
	elem, err := c.compile(t.Elem())
	m := mapping{key: key, elem: elem, size: 2 * uint64(t.Key().Size()+t.Elem().Size())}
	// Sorting also finds keys with the same bytes, which plain strings and integers never are.
	zero := reflect.Zero(t.Key())
	m.unsorted = c.unsorted && !key.marshals && (zero.Kind() == reflect.String || zero.CanInt() || zero.CanUint())
	return nullable(plan{encode: m.encode, decode: m.decode}), err
}

type mapping struct {
	key, elem *plan
	size      uint64 // what a pair adds to memory
	unsorted  bool
}

// encode writes the pairs as the map gives them, and then sorts them by their keys' bytes.
func (m mapping) encode(e *encoder, v reflect.Value) error {
	e.tag(tagMap)
	if err := e.open(majorMap, v.Len()); err != nil {
		return err
	}
	defer func() { e.depth-- }()
	e.memory += mapMemory + uint64(v.Len())*m.size
	if v.Len() == 0 {
		return nil
	}

	type span struct{ key, elem, end int }
	var spans []span
	if !m.unsorted && v.Len() > 1 {
		spans = make([]span, 0, v.Len())
	}
	start := len(e.buf)
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for it := v.MapRange(); it.Next(); {
		key.SetIterKey(it)
		elem.SetIterValue(it)
		s := span{key: len(e.buf)}
		if err := m.key.encode(e, key); err != nil {
			return err
		}
		s.elem = len(e.buf)
		if err := m.elem.encode(e, elem); err != nil {
			return err
		}
		if spans != nil {
			spans = append(spans, span{s.key, s.elem, len(e.buf)})
		}
	}
	if spans == nil {
		return nil
	}

	compare := func(a, b span) int { return bytes.Compare(e.buf[a.key:a.elem], e.buf[b.key:b.elem]) }
	slices.SortFunc(spans, compare)
	end := len(e.buf) // the sorted pairs go after it, and then back
	for i, s := range spans {
		if i > 0 && compare(spans[i-1], s) == 0 {
			return errSameKeys
		}
		e.buf = append(e.buf, e.buf[s.key:s.end]...)
	}
	e.buf = append(e.buf[:start], e.buf[end:]...)
	return nil
}

func (m mapping) decode(d *decoder, v reflect.Value) error {
	wasMap := d.acceptTag(tagMap)
	n, err := d.open(majorMap, v.Type())
	if err != nil {
		return err
	}
	defer func() { d.depth-- }()
	if err := d.reserve(1, mapMemory); err != nil {
		return err
	}
	if err := d.reserve(n, m.size); err != nil {
		return err
	}
	v.Set(reflect.MakeMapWithSize(v.Type(), n))
	if n == 0 {
		return nil
	}
	key, elem := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
	for range n {
		key.SetZero()
		elem.SetZero()
		if err := m.key.decode(d, key); err != nil {
			return err
		}
		if !wasMap && key.Kind() == reflect.String && strings.Contains(key.String(), ",") { // see assignKeys
			return fmt.Errorf("cannot read a struct whose field has two names as %v", v.Type())
		}
		if err := m.elem.decode(d, elem); err != nil {
			return err
		}
		v.SetMapIndex(key, elem)
	}
	if v.Len() != n {
		return errSameKeys
	}
	return nil
}
