package node

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/proc"
)

// CBOR returns the default codec, which writes RFC 8949. A value arrives whole, or is
// refused at the sender with the name of the field.
//
// A struct's fields go by name: that of a `cbor` tag, or else of a `json` tag, or else their
// own. Only the tag `cbor:"-"` leaves a field behind. A type that declares both binary, both
// text or both CBOR marshalling methods crosses by those. A time keeps its instant and its
// offset from UTC.
//
// A peer may add a field to a struct, or drop one. A field that it has renamed, retagged or
// retyped arrives right, or that message fails with the field's name. To add one field and
// drop another at once looks like a rename, and fails too.
//
// It refuses channels, functions, interfaces, complex numbers, a Buf inside another value,
// unexported fields, map keys that would arrive as one, and a value that its own methods
// are seen to change. A value has at most 100 levels, and 4,194,304 elements in one slice or
// map. Decoded, it may take 4 MiB and 64 times the length of its encoding.
func CBOR() Codec { return &cborCodec{codec.Codec{Rules: pidRule, Unsorted: true}} }

type cborCodec struct{ codec.Codec }

// pidMemory is about what a PID that is new here takes, with its proxy.
const pidMemory = 1024

func pidRule(t reflect.Type) *codec.Rule {
	if t != reflect.TypeFor[proc.PID]() {
		return nil
	}
	r := codec.RuleOf((*proc.PID).MarshalText, (*proc.PID).UnmarshalText)
	r.Text, r.Memory = true, pidMemory
	return &r
}

func (*cborCodec) Name() string { return "cbor" }

func (c *cborCodec) Unmarshal(data []byte, v any) error {
	switch err := c.Codec.Unmarshal(data, v); {
	case errors.Is(err, codec.ErrMalformed):
		return fmt.Errorf("%w: %s", ErrProtocol, err.Error())
	case errors.Is(err, ErrProtocol): // from a type's own method, which must not end the link
		return errors.New(err.Error())
	default:
		return err
	}
}
