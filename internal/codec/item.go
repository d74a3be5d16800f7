package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"reflect"
	"unicode/utf8"

	"github.com/goxtc/goxtc/internal/errs"
)

// An item is one value in CBOR. It starts with a head: a major type in the top three bits,
// and a number, which is the value itself, a length, or a tag for the item that follows.
const (
	majorUint = iota << 5
	majorNegative
	majorBytes
	majorText
	majorArray
	majorMap
	majorTag
	majorSimple
)

// The first bytes of the items of majorSimple.
const (
	itemFalse   = 0xf4
	itemTrue    = 0xf5
	itemNull    = 0xf6
	itemZero    = 0xf7 // CBOR's "undefined", for the zero value of any type that is not short
	itemSimple  = 0xf8
	itemFloat16 = 0xf9
	itemFloat32 = 0xfa
	itemFloat64 = 0xfb
)

const (
	tagTime        = 0
	tagBig         = 2
	tagBigNegative = 3
	tagMap         = 259 // a Go map, so that it is never taken for a struct

	// These are this format's own.
	tagPointer = 61001 // a pointer that is not nil, to something that is
	tagBinary  = 61002 // the output of MarshalBinary, so that it is never taken for a string
	tagFarTime = 61003 // a time that RFC 3339 cannot say
)

var (
	errTooDeep = fmt.Errorf("%w: it has a cycle, or is nested over %d levels", errs.TooLarge, MaxDepth)
	errTooMany = fmt.Errorf("%w: the number of elements is over %d", errs.TooLarge, MaxElements)
	errTooLong = fmt.Errorf("%w: its encoding has over %d bytes", errs.TooLarge, MaxBytes)
)

func appendHead(b []byte, major byte, n uint64) []byte {
	switch {
	case n < 24:
		return append(b, major|byte(n))
	case n <= math.MaxUint8:
		return append(b, major|24, byte(n))
	case n <= math.MaxUint16:
		return binary.BigEndian.AppendUint16(append(b, major|25), uint16(n))
	case n <= math.MaxUint32:
		return binary.BigEndian.AppendUint32(append(b, major|26), uint32(n))
	}
	return binary.BigEndian.AppendUint64(append(b, major|27), n)
}

func appendInt(b []byte, n int64) []byte {
	if n < 0 {
		return appendHead(b, majorNegative, uint64(^n))
	}
	return appendHead(b, majorUint, uint64(n))
}

func appendBytes(b, data []byte) []byte {
	return append(appendHead(b, majorBytes, uint64(len(data))), data...)
}

// appendString writes s as bytes if it is not UTF-8, which CBOR's text must be.
func appendString(b []byte, s string) []byte {
	major := byte(majorText)
	if !utf8.ValidString(s) {
		major = majorBytes
	}
	return append(appendHead(b, major, uint64(len(s))), s...)
}

func (e *encoder) tag(n uint64) { e.buf = appendHead(e.buf, majorTag, n) }

// open starts an array or a map. The caller lowers depth after the elements.
func (e *encoder) open(major byte, n int) error {
	e.depth++
	switch {
	case e.depth > MaxDepth:
		return errTooDeep
	case n > MaxElements:
		return errTooMany
	case len(e.buf) > MaxBytes: // shared pointers can make a small value endless
		return errTooLong
	}
	e.buf = appendHead(e.buf, major, uint64(n))
	return nil
}

// A head is the start of an item.
type head struct {
	first byte
	n     uint64
}

func (h head) major() byte { return h.first & 0xe0 }

func (h head) isTag(n uint64) bool { return h.major() == majorTag && h.n == n }

func (h head) isString() bool { return h.major() == majorText || h.major() == majorBytes }

// float returns the number that h is, if that is a float.
func (h head) float() (f float64, ok bool) {
	switch h.first {
	case itemFloat64:
		return math.Float64frombits(h.n), true
	case itemFloat32:
		return float64(math.Float32frombits(uint32(h.n))), true
	case itemFloat16: // which only a type's own MarshalCBOR writes
		switch exponent, fraction := int(h.n>>10&31), float64(h.n&1023); {
		case exponent == 0:
			f = math.Ldexp(fraction, -24)
		case exponent < 31:
			f = math.Ldexp(1024+fraction, exponent-25)
		case fraction == 0:
			f = math.Inf(1)
		default:
			f = math.NaN()
		}
		return math.Copysign(f, float64(int16(h.n))), true
	}
	return 0, false
}

// String says what kind of item h starts. It never shows the value, as errors are logged.
func (h head) String() string {
	switch _, float := h.float(); {
	case float:
		return "a float"
	case h.first == itemFalse || h.first == itemTrue:
		return "a bool"
	case h.first == itemNull:
		return "nil"
	case h.first == itemZero:
		return "an omitted value"
	case h.isTag(tagTime) || h.isTag(tagFarTime):
		return "a time"
	case h.isTag(tagBig) || h.isTag(tagBigNegative):
		return "a big integer"
	case h.isTag(tagMap):
		return "a map"
	case h.isTag(tagPointer):
		return "a pointer to nil"
	case h.isTag(tagBinary):
		return "a type's binary form"
	}
	return [...]string{"an integer", "an integer", "bytes", "a string", "a list", "a struct", "a tagged item", "a simple item"}[h.first>>5]
}

func mismatch(h head, t reflect.Type) error { return fmt.Errorf("cannot read %v as %v", h, t) }

// A reader takes items from data, which it does not trust.
type reader struct {
	data  []byte
	pos   int
	depth int
}

// head reads a head. If that has a length, the data is long enough for it.
func (r *reader) head() (head, error) {
	if r.pos >= len(r.data) {
		return head{}, io.ErrUnexpectedEOF
	}
	h := head{first: r.data[r.pos], n: uint64(r.data[r.pos] & 31)}
	r.pos++
	if h.n >= 24 {
		if h.n > 27 {
			return h, errors.New("an item of indefinite length, or of a reserved kind")
		}
		size := 1 << (h.n - 24)
		if size > len(r.data)-r.pos {
			return h, io.ErrUnexpectedEOF
		}
		h.n = 0
		for _, b := range r.take(uint64(size)) {
			h.n = h.n<<8 | uint64(b)
		}
		if h.first == itemSimple && h.n < 32 {
			return h, errors.New("an item of a reserved kind")
		}
	}
	if major := h.major(); major >= majorBytes && major <= majorMap {
		if major >= majorArray && h.n > MaxElements {
			return h, errTooMany
		}
		if h.n > uint64(len(r.data)-r.pos) {
			return h, io.ErrUnexpectedEOF
		}
	}
	return h, nil
}

func (r *reader) take(n uint64) []byte {
	r.pos += int(n)
	return r.data[r.pos-int(n) : r.pos]
}

// accept reads an item of one byte, if that is next.
func (r *reader) accept(item byte) bool {
	if r.pos < len(r.data) && r.data[r.pos] == item {
		r.pos++
		return true
	}
	return false
}

// acceptTag reads the tag n, if that is next.
func (r *reader) acceptTag(n uint64) bool {
	if r.pos >= len(r.data) || r.data[r.pos]&0xe0 != majorTag {
		return false
	}
	start := r.pos
	if h, err := r.head(); err == nil && h.n == n {
		return true
	}
	r.pos = start
	return false
}

// text reads a string or bytes, for a value of type t. The result is a part of the data.
func (r *reader) text(t reflect.Type) ([]byte, error) {
	h, err := r.head()
	if err != nil {
		return nil, err
	}
	if !h.isString() {
		return nil, mismatch(h, t)
	}
	return r.take(h.n), nil
}

// open reads the head of an array or a map, for a value of type t, and returns its length.
// The caller lowers depth after the elements.
func (r *reader) open(major byte, t reflect.Type) (int, error) {
	h, err := r.head()
	if err != nil {
		return 0, err
	}
	if h.major() != major {
		return 0, mismatch(h, t)
	}
	return int(h.n), r.descend()
}

func (r *reader) descend() error {
	if r.depth++; r.depth > MaxDepth {
		return errTooDeep
	}
	return nil
}

// skip passes over one item.
func (r *reader) skip() error {
	h, err := r.head()
	for err == nil && h.major() == majorTag {
		h, err = r.head()
	}
	if err != nil {
		return err
	}
	switch h.major() {
	case majorBytes, majorText:
		r.take(h.n)
	case majorArray, majorMap:
		if h.major() == majorMap {
			h.n *= 2
		}
		for err = r.descend(); err == nil && h.n > 0; h.n-- {
			err = r.skip()
		}
		r.depth--
	}
	return err
}

// wellFormed says why data is not one item, which lies within depth levels of others.
func wellFormed(data []byte, depth int) error {
	r := reader{data: data, depth: depth}
	err := r.skip()
	if err == nil && r.pos < len(data) {
		err = fmt.Errorf("%d bytes follow the value", len(data)-r.pos)
	}
	return err
}
