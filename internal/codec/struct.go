package codec

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A structure encodes a struct as a map that has every field. So a reader can tell which
// fields the writer's release of the type had.
type structure struct {
	fields     []*field
	byKey      map[string]int   // indexes of fields, by the text of a key
	bySpelling map[string][]int // and by a folded name
}

func (c *compiler) structPlan(t reflect.Type) (*plan, error) {
	fields, err := c.fieldsOf(t)
	if err != nil {
		return nil, err
	}
	assignKeys(fields)
	s := &structure{fields: fields, byKey: map[string]int{}, bySpelling: map[string][]int{}}
	for i, f := range fields {
		key, _ := (&reader{data: f.key}).key()
		s.byKey[string(key)] = i
		s.byKey[f.name+","+f.path] = i // as a release writes it in which another field has its name
		for _, name := range f.spellings() {
			s.bySpelling[name] = append(s.bySpelling[name], i)
		}
	}
	return withZero(plan{encode: s.encode, decode: s.decode}), nil
}

func (s *structure) encode(e *encoder, v reflect.Value) error {
	if err := e.open(majorMap, len(s.fields)); err != nil {
		return err
	}
	for _, f := range s.fields {
		e.buf = append(e.buf, f.key...)
		if value := f.in(v); f.omit && isZero(value) {
			e.buf = append(e.buf, itemZero)
		} else if err := f.plan.encode(e, value); err != nil {
			return inField(f.path, err)
		}
	}
	e.depth--
	return nil
}

func (s *structure) decode(d *decoder, v reflect.Value) error {
	n, err := d.open(majorMap, v.Type())
	if err != nil {
		return err
	}
	done := 0 // the same release of the type wrote just these keys, in this order
	for ; done < min(n, len(s.fields)) && bytes.HasPrefix(d.data[d.pos:], s.fields[done].key); done++ {
		d.pos += len(s.fields[done].key)
		if err := s.fields[done].decode(d, v); err != nil {
			return err
		}
	}
	if done < n || done < len(s.fields) {
		err = s.decodeChanged(d, v, done, n)
	}
	d.depth--
	return err
}

func (f *field) decode(d *decoder, parent reflect.Value) error {
	if err := f.plan.decode(d, f.in(parent)); err != nil {
		return inField(f.path, err)
	}
	return nil
}

// key reads the key of a field, as text.
func (r *reader) key() ([]byte, error) {
	h, err := r.head()
	switch {
	case err != nil:
		return nil, err
	case h.isString():
		return r.take(h.n), nil
	case h.major() == majorUint:
		return strconv.AppendUint(nil, h.n, 10), nil
	case h.major() == majorNegative:
		return strconv.AppendUint([]byte{'-'}, h.n+1, 10), nil
	}
	return nil, fmt.Errorf("%v is no name of a field", h)
}

// How a field has been found in the data.
type match uint8

const (
	unmatched match = iota
	byKey
	bySpelling
)

// decodeChanged reads the rest of n pairs that another release of the type wrote. The first
// done of them were the first fields.
func (s *structure) decodeChanged(d *decoder, v reflect.Value, done, n int) error {
	matches := make([]match, len(s.fields))
	for i := range done {
		matches[i] = byKey
	}
	var unknown []int // where their keys start
	for range n - done {
		start := d.pos
		key, err := d.key()
		if err != nil {
			return err
		}
		switch i, known := s.byKey[string(key)]; {
		case !known:
			unknown, err = append(unknown, start), d.skip()
		case matches[i] != unmatched:
			err = inField(s.fields[i].path, errors.New("the value has it twice"))
		default:
			matches[i], err = byKey, s.fields[i].decode(d, v)
		}
		if err != nil {
			return err
		}
	}

	end, lacking := d.pos, slices.Contains(matches, unmatched)
	var dropped [][]byte // the first few, for an error
	for _, d.pos = range unknown {
		key, _ := d.key()
		if lacking {
			if found, err := s.decodeRespelled(d, v, string(key), matches); err != nil {
				return err
			} else if found {
				continue
			}
		}
		if len(dropped) < maxNamed {
			dropped = append(dropped, key)
		}
		if _, noted := d.dropped[string(key)]; !noted {
			add(&d.dropped, string(key))
		}
	}
	d.pos = end

	var missing []string
	for i, f := range s.fields {
		if matches[i] == unmatched {
			add(&d.missing, f)
			missing = append(missing, f.path)
		}
	}
	switch {
	case len(dropped) > 0 && len(missing) > 0:
		return fmt.Errorf("the value has field %s and lacks field %s: one may have been renamed", quote(dropped...), strings.Join(missing, ", "))
	case len(dropped) > 0 && d.strict:
		return fmt.Errorf("the value has field %s, which %v would drop", quote(dropped...), v.Type())
	}
	return nil
}

// decodeRespelled reads the value of an unknown key into the field that has the same name
// in Go or in its tag, if there is one.
func (s *structure) decodeRespelled(d *decoder, v reflect.Value, key string, matches []match) (found bool, err error) {
	at := -1
	for _, name := range spellings(key) {
		for _, i := range s.bySpelling[name] {
			switch {
			case matches[i] == byKey || i == at:
			case matches[i] == bySpelling:
				return false, inField(s.fields[i].path, fmt.Errorf("it may be the value's %s, or another", quote(key)))
			case at >= 0:
				return false, fmt.Errorf("the value's %s may be field %s or field %s", quote(key), s.fields[at].path, s.fields[i].path)
			default:
				at = i
			}
		}
	}
	if at < 0 {
		return false, nil
	}
	matches[at] = bySpelling
	return true, s.fields[at].decode(d, v)
}

// checkMoved fails if a field was dropped from one struct and is missing in another.
func (d *decoder) checkMoved() error {
	if len(d.dropped) == 0 || len(d.missing) == 0 {
		return nil
	}
	missing := map[string]bool{}
	for f := range d.missing {
		if missing[fold(f.goName)] = true; !f.numbered { // every struct has a field 1
			missing[fold(f.name)] = true
		}
	}
	for _, key := range slices.Sorted(maps.Keys(d.dropped)) {
		if names := spellings(key); missing[names[0]] || missing[names[1]] {
			return fmt.Errorf("the value has field %s in another struct than the type has: it may have been moved", quote(key))
		}
	}
	return nil
}

func add[T comparable](set *map[T]struct{}, v T) {
	if *set == nil {
		*set = map[T]struct{}{}
	}
	(*set)[v] = struct{}{}
}

// maxNamed is how many of the data's keys an error names.
const maxNamed = 8

func quote[T string | []byte](keys ...T) string {
	quoted := make([]string, len(keys))
	for i, key := range keys {
		quoted[i] = fmt.Sprintf("%.100q", key)
	}
	return strings.Join(quoted, ", ")
}
