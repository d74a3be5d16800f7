// Package codec turns Go values into CBOR (RFC 8949) and back. A value comes back whole,
// or the error names the field that would not. docs/wire.md has the format, and
// docs/node.md the rules as users meet them.
//
// Each type is compiled once into a plan: a function that encodes it and one that decodes
// it. A type that cannot be compiled is refused. Equal values give equal bytes, since map
// keys and struct fields are sorted, as long as types' own marshalling methods do too.
package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/goxtc/goxtc/internal/errs"
)

// Version is that of the format. The bytes do not hold it, so whoever stores them does.
const Version = 1

// The limits of a value. Past them, Marshal gives errs.TooLarge.
const (
	MaxDepth    = 100     // levels of structs, maps, slices and arrays
	MaxElements = 1 << 22 // of one slice or map
	MaxBytes    = 1<<31 - 1

	// Decoding may allocate freeMemory, and memoryPerByte for each byte of input.
	freeMemory, memoryPerByte = 4 << 20, 64
)

// ErrMalformed means that no Marshal gave the data, for any type.
var ErrMalformed = errors.New("malformed CBOR")

// A Rule says how one type is encoded, in place of its fields and methods.
type Rule struct {
	// Refuse, if set, is why the type cannot be encoded.
	Refuse error

	// In Marshal and Unmarshal, v points to the value. Unmarshal may keep data.
	Marshal   func(v any) ([]byte, error)
	Unmarshal func(data []byte, v any) error

	// Text says that the bytes are for people to read.
	Text bool

	// Memory is what decoding one value allocates, besides its bytes.
	Memory int
}

// A Codec encodes and decodes values. The zero Codec works, and any goroutine may use it.
type Codec struct {
	// Rules, if set, is asked about each type within a value, and returns nil for those
	// that it leaves to the codec. It is not asked about pointers, only their targets.
	Rules func(reflect.Type) *Rule

	// Unsorted spares maps the cost of sorting, for a user that never compares bytes.
	Unsorted bool

	plans sync.Map // compiled by reflect.Type
}

// AddRules asks rules about the types that Rules leaves to the codec. It comes before any use of c.
func (c *Codec) AddRules(rules func(reflect.Type) *Rule) {
	first := c.Rules
	c.Rules = func(t reflect.Type) *Rule {
		if first != nil {
			if r := first(t); r != nil {
				return r
			}
		}
		return rules(t)
	}
}

type compiled struct {
	plan *plan
	err  error
}

func (c *Codec) plan(t reflect.Type) (*plan, error) {
	known, ok := c.plans.Load(t)
	if !ok {
		p, err := (&compiler{rules: c.Rules, unsorted: c.Unsorted, plans: map[reflect.Type]*plan{}}).compile(t)
		known, _ = c.plans.LoadOrStore(t, compiled{p, err})
	}
	return known.(compiled).plan, known.(compiled).err
}

// target returns what v points to, with its plan.
func (c *Codec) target(v any) (reflect.Value, *plan, error) {
	ptr := reflect.ValueOf(v)
	if ptr.Kind() != reflect.Pointer || ptr.IsNil() {
		return ptr, nil, fmt.Errorf("%w: %T is nil, or no pointer", errs.Invalid, v)
	}
	p, err := c.plan(ptr.Type().Elem())
	return ptr.Elem(), p, err
}

// Check says why values of type t would not come back whole, and names the field.
func (c *Codec) Check(t reflect.Type) error {
	_, err := c.plan(t)
	return err
}

// maxPooled is the largest buffer that an encoder keeps for its next value.
const maxPooled = 1 << 20

var (
	encoders = sync.Pool{New: func() any { return new(encoder) }}
	decoders = sync.Pool{New: func() any { return new(decoder) }}
)

// Marshal returns new bytes for the value that v points to. It refuses what Unmarshal
// would refuse for the same type.
func (c *Codec) Marshal(v any) ([]byte, error) {
	value, p, err := c.target(v)
	if err != nil {
		return nil, err
	}
	e := encoders.Get().(*encoder)
	*e = encoder{buf: e.buf[:0]}
	if err := p.encode(e, value); err != nil {
		return nil, err
	}
	if len(e.buf) > MaxBytes {
		return nil, errTooLong
	}
	if e.memory > memoryLimit(e.buf) {
		return nil, tooMuchMemory(e.buf)
	}
	if cap(e.buf) > maxPooled {
		return e.buf, nil
	}
	defer encoders.Put(e)
	return bytes.Clone(e.buf), nil
}

// Unmarshal sets the value that v points to, and keeps none of data. After an error the
// value is zero.
//
// The data may be of another release of the type. A field that only the data has is
// dropped, and one that only the type has stays zero. Both at once is an error if they are
// in one struct or have one name, because a renamed or moved field looks just so.
func (c *Codec) Unmarshal(data []byte, v any) error { return c.unmarshal(data, v, false) }

// UnmarshalStrict is Unmarshal, except that a field that only the data has is an error.
func (c *Codec) UnmarshalStrict(data []byte, v any) error { return c.unmarshal(data, v, true) }

func (c *Codec) unmarshal(data []byte, v any, strict bool) error {
	value, p, err := c.target(v)
	if err != nil {
		return err
	}
	value.SetZero()
	d := decoders.Get().(*decoder)
	d.data, d.budget, d.strict = data, memoryLimit(data), strict
	if err = p.decode(d, value); err == nil {
		err = d.checkMoved()
	}
	whole := d.pos == len(data)
	*d = decoder{}
	decoders.Put(d)
	if err == nil && whole {
		return nil
	}
	value.SetZero()
	if bad := wellFormed(data, 0); bad != nil {
		return fmt.Errorf("%w: %w", ErrMalformed, bad)
	}
	return err
}

func memoryLimit(data []byte) uint64 { return freeMemory + memoryPerByte*uint64(len(data)) }

func tooMuchMemory(data []byte) error {
	return fmt.Errorf("%w: %d bytes decode to over %d", errs.TooLarge, len(data), memoryLimit(data))
}

// An encoder is the state of one Marshal.
type encoder struct {
	buf    []byte
	depth  int
	memory uint64 // what decoding buf will allocate
}

// A decoder is the state of one Unmarshal.
type decoder struct {
	reader
	budget uint64 // of memory
	strict bool

	// What the data and the type do not share, anywhere in the value.
	dropped map[string]struct{}
	missing map[*field]struct{}
}

// reserve is called before n things of the given size are allocated.
func (d *decoder) reserve(n int, size uint64) error {
	if n > 0 && size > d.budget/uint64(n) {
		return tooMuchMemory(d.data)
	}
	d.budget -= uint64(n) * size
	return nil
}
