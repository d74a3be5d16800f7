package codec

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"time"
	"unsafe"
)

var errChanged = errors.New("the value would arrive changed")

// A comparison finds what a type's own marshalling methods lose. Unexported fields are the type's
// own affair, as they may be a cache. So is how exactly it keeps a time or an interface's value.
type comparison struct {
	exact   bool                        // it looks at unexported fields too, but not behind them
	entered map[unsafe.Pointer]struct{} // pointers and maps, which may form a cycle
}

func compared(f reflect.StructField, exact bool) bool {
	promotes := f.Anonymous && f.Type.Kind() == reflect.Struct // fields that may be exported
	return !leftBehind(f) && (exact || f.IsExported() || promotes)
}

// compare says where a value that was decoded again differs from the one sent.
func (c *comparison) compare(sent, back reflect.Value) error {
	same, exported := true, sent.CanInterface()
	switch kind := sent.Kind(); {
	case sent.CanFloat():
		same = sent.Float() == back.Float() || math.IsNaN(sent.Float()) && math.IsNaN(back.Float())
	case isPlain(sent):
		same = sent.Equal(back)
	case kind == reflect.Map:
		if same = sent.Len() == back.Len(); same && exported && sent.Len() > 0 && c.enter(sent) {
			return c.compareMaps(sent, back)
		}
	case kind == reflect.Slice && sent.Type().Elem().Kind() == reflect.Uint8:
		same = bytes.Equal(sent.Bytes(), back.Bytes())
	case kind == reflect.Slice || kind == reflect.Array:
		same = sent.Len() == back.Len()
		for i := 0; same && i < sent.Len(); i++ {
			if err := c.compare(sent.Index(i), back.Index(i)); err != nil {
				return err
			}
		}
	case sent.Type() == timeType:
		same = !exported || isZeroTime(sent) || !isZeroTime(back)
	case kind == reflect.Struct:
		return c.compareFields(sent, back)
	case exported && (kind == reflect.Pointer || kind == reflect.Interface) && !sent.IsNil():
		if same = !back.IsNil(); same && kind == reflect.Pointer && c.enter(sent) {
			return c.compare(sent.Elem(), back.Elem())
		}
	}
	if !same {
		return errChanged
	}
	return nil
}

func (c *comparison) compareFields(sent, back reflect.Value) error {
	for i := range sent.NumField() {
		if f := sent.Type().Field(i); compared(f, c.exact) {
			if err := c.compare(sent.Field(i), back.Field(i)); err != nil {
				return inField(f.Name, err)
			}
		}
	}
	return nil
}

func (c *comparison) compareMaps(sent, back reflect.Value) error {
	for it := sent.MapRange(); it.Next(); {
		key := it.Key()
		if !isPlain(key) { // its copy need not be equal to it
			return nil
		}
		elem := back.MapIndex(key)
		if !elem.IsValid() {
			return errChanged
		}
		if err := c.compare(it.Value(), elem); err != nil {
			return err
		}
	}
	return nil
}

// enter reports whether the pointer or map v is new to c.
func (c *comparison) enter(v reflect.Value) bool {
	_, seen := c.entered[v.UnsafePointer()]
	add(&c.entered, v.UnsafePointer())
	return !seen
}

func isPlain(v reflect.Value) bool {
	return v.CanInt() || v.CanUint() || v.Kind() == reflect.Bool || v.Kind() == reflect.String
}

func isZeroTime(v reflect.Value) bool {
	t, _ := reflect.TypeAssert[time.Time](v)
	return t.IsZero()
}
