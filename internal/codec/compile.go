package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/goxtc/goxtc/internal/buf"
)

// A plan encodes and decodes one type. Each value that it gets is addressable, and the one
// that decode gets is zero.
type plan struct {
	encode func(e *encoder, v reflect.Value) error
	decode func(d *decoder, v reflect.Value) error

	marshals bool // by methods or a Rule
}

// A compiler makes the plans for one type and those within it.
type compiler struct {
	rules    func(reflect.Type) *Rule
	unsorted bool
	plans    map[reflect.Type]*plan // one is empty until its type is done, as types may recur
}

func (c *compiler) compile(t reflect.Type) (*plan, error) {
	if p := c.plans[t]; p != nil {
		return p, nil
	}
	p := new(plan)
	c.plans[t] = p
	made, err := c.opaque(t)
	if made == nil && err == nil {
		made, err = c.byKind(t)
	}
	if err != nil {
		return nil, err
	}
	*p = *made
	return p, nil
}

// opaque returns the plan of a type that is not encoded by its kind, or else nil.
func (c *compiler) opaque(t reflect.Type) (*plan, error) {
	if t.Kind() == reflect.Pointer {
		return nil, nil
	}
	if rule := c.rule(t); rule != nil {
		return rulePlan(t, *rule), rule.Refuse
	}
	if t.Kind() == reflect.Struct && t.ConvertibleTo(reflect.TypeFor[buf.Buf]()) {
		return nil, errors.New("a Buf crosses only as a message's, or as a whole request or response")
	}
	if p, known := standardPlan(t); known {
		return p, nil
	}
	return methodPlan(t, false), nil
}

func (c *compiler) rule(t reflect.Type) *Rule {
	if c.rules == nil || t.Kind() == reflect.Pointer {
		return nil
	}
	return c.rules(t)
}

func (c *compiler) byKind(t reflect.Type) (*plan, error) {
	switch t.Kind() {
	case reflect.Bool:
		return &plan{encode: encodeBool, decode: decodeBool}, nil
	case reflect.Int, reflect.Int8, reflect.Int16, reflect.Int32, reflect.Int64:
		return &plan{encode: encodeInt, decode: decodeInt}, nil
	case reflect.Uint, reflect.Uint8, reflect.Uint16, reflect.Uint32, reflect.Uint64:
		return &plan{encode: encodeUint, decode: decodeUint}, nil
	case reflect.Float32:
		return &plan{encode: encodeFloat32, decode: decodeFloat}, nil
	case reflect.Float64:
		return &plan{encode: encodeFloat64, decode: decodeFloat}, nil
	case reflect.String:
		return &plan{encode: encodeString, decode: decodeString}, nil
	case reflect.Pointer:
		return c.pointerPlan(t)
	case reflect.Slice, reflect.Array:
		return c.listPlan(t)
	case reflect.Map:
		return c.mapPlan(t)
	case reflect.Struct:
		return c.structPlan(t)
	}
	return nil, fmt.Errorf("%v is a kind that cannot be encoded", t)
}

// withZero makes p read itemZero, as the plan of any struct, array or marshaler must.
func withZero(p plan) *plan {
	return &plan{encode: p.encode, marshals: p.marshals, decode: func(d *decoder, v reflect.Value) error {
		if d.accept(itemZero) {
			return nil
		}
		return p.decode(d, v)
	}}
}

// isZero is v.IsZero, except that a negative zero is not zero.
func isZero(v reflect.Value) bool { return v.IsZero() && !hasNegativeZero(v) }

// inField adds a field's name to err, unless that would repeat a name at every level.
func inField(name string, err error) error {
	if err == errTooDeep {
		return err
	}
	return fmt.Errorf("field %s: %w", name, err)
}
