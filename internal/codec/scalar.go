package codec

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/bits"
	"reflect"
)

// A number is read into any type that holds it exactly, and is an error for the others.

func inexact(t reflect.Type) error { return fmt.Errorf("the number does not fit %v exactly", t) }

func encodeBool(e *encoder, v reflect.Value) error {
	if v.Bool() {
		e.buf = append(e.buf, itemTrue)
	} else {
		e.buf = append(e.buf, itemFalse)
	}
	return nil
}

func decodeBool(d *decoder, v reflect.Value) error {
	h, err := d.head()
	if err != nil {
		return err
	}
	if h.first != itemTrue && h.first != itemFalse {
		return mismatch(h, v.Type())
	}
	v.SetBool(h.first == itemTrue)
	return nil
}

func encodeInt(e *encoder, v reflect.Value) error {
	e.buf = appendInt(e.buf, v.Int())
	return nil
}

func encodeUint(e *encoder, v reflect.Value) error {
	e.buf = appendHead(e.buf, majorUint, v.Uint())
	return nil
}

// integer reads a whole number for a value of type t. It is n, or if negative -1-n.
func (r *reader) integer(t reflect.Type) (n uint64, negative bool, err error) {
	h, err := r.head()
	if err != nil || h.major() <= majorNegative {
		return h.n, h.major() == majorNegative, err
	}
	switch f, ok := h.float(); {
	case !ok:
		return 0, false, mismatch(h, t)
	case f != math.Trunc(f) || math.Abs(f) >= 1<<64:
		return 0, false, inexact(t)
	case f < 0:
		return uint64(-f) - 1, true, nil
	default:
		return uint64(f), false, nil
	}
}

func (r *reader) int64(t reflect.Type) (int64, error) {
	n, negative, err := r.integer(t)
	switch {
	case err != nil:
		return 0, err
	case n > math.MaxInt64:
		return 0, inexact(t)
	case negative:
		return ^int64(n), nil
	}
	return int64(n), nil
}

func decodeInt(d *decoder, v reflect.Value) error {
	n, err := d.int64(v.Type())
	if err != nil {
		return err
	}
	if v.OverflowInt(n) {
		return inexact(v.Type())
	}
	v.SetInt(n)
	return nil
}

func decodeUint(d *decoder, v reflect.Value) error {
	n, negative, err := d.integer(v.Type())
	if err != nil {
		return err
	}
	if negative || v.OverflowUint(n) {
		return inexact(v.Type())
	}
	v.SetUint(n)
	return nil
}

func encodeFloat32(e *encoder, v reflect.Value) error {
	e.buf = binary.BigEndian.AppendUint32(append(e.buf, itemFloat32), math.Float32bits(float32(v.Float())))
	return nil
}

func encodeFloat64(e *encoder, v reflect.Value) error {
	e.buf = binary.BigEndian.AppendUint64(append(e.buf, itemFloat64), math.Float64bits(v.Float()))
	return nil
}

func decodeFloat(d *decoder, v reflect.Value) error {
	h, err := d.head()
	if err != nil {
		return err
	}
	f, exact := h.float()
	switch {
	case exact:
	case h.major() == majorUint:
		f, exact = float64(h.n), fitsFloat64(h.n)
	case h.major() == majorNegative:
		f, exact = -float64(h.n+1), h.n < math.MaxUint64 && fitsFloat64(h.n+1)
	default:
		return mismatch(h, v.Type())
	}
	if !exact || v.Kind() == reflect.Float32 && float64(float32(f)) != f && !math.IsNaN(f) {
		return inexact(v.Type())
	}
	v.SetFloat(f)
	return nil
}

func fitsFloat64(n uint64) bool { return bits.Len64(n)-bits.TrailingZeros64(n) <= 53 }

// hasNegativeZero looks through a value that is zero.
func hasNegativeZero(v reflect.Value) bool {
	switch v.Kind() {
	case reflect.Float32, reflect.Float64:
		return math.Signbit(v.Float())
	case reflect.Array:
		for i := range v.Len() {
			if hasNegativeZero(v.Index(i)) {
				return true
			}
		}
	case reflect.Struct:
		for i := range v.NumField() {
			if hasNegativeZero(v.Field(i)) {
				return true
			}
		}
	}
	return false
}

func encodeString(e *encoder, v reflect.Value) error {
	e.buf = appendString(e.buf, v.String())
	return nil
}

func decodeString(d *decoder, v reflect.Value) error {
	text, err := d.text(v.Type())
	v.SetString(string(text))
	return err
}
