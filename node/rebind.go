package node

import (
	"reflect"

	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/proc"
)

// A codec reads a PID through UnmarshalText, which cannot know the link that it came
// by. So the PIDs of a decoded value are found afterwards, and bound to that link's node.

func holdsPIDs(t reflect.Type, seen map[reflect.Type]bool) bool {
	if t == reflect.TypeFor[proc.PID]() {
		return true
	}
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Interface:
		return true
	case reflect.Map:
		return holdsPIDs(t.Key(), seen) || holdsPIDs(t.Elem(), seen)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return holdsPIDs(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if (f.IsExported() || f.Anonymous) && holdsPIDs(f.Type, seen) {
				return true
			}
		}
	}
	return false
}

func (b binder) rebind(v reflect.Value) { b.rebindAt(v, 0) }

// maxRebind stops the walk in a cycle, which a type's own unmarshalling could make.
const maxRebind = 4 * codec.MaxDepth

func (b binder) rebindAt(v reflect.Value, depth int) {
	if v.Kind() != reflect.Struct { // a cycle passes through something else
		depth++
	}
	if depth > maxRebind {
		return
	}
	fresh := func(old reflect.Value) reflect.Value {
		v := reflect.New(old.Type()).Elem()
		v.Set(old)
		b.rebindAt(v, depth)
		return v
	}
	switch v.Kind() {
	case reflect.Pointer:
		b.rebindAt(v.Elem(), depth)
	case reflect.Interface:
		if !v.IsNil() && v.CanSet() {
			v.Set(fresh(v.Elem()))
		}
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && !scalar(v.Type().Elem()); i++ {
			b.rebindAt(v.Index(i), depth)
		}
	case reflect.Map:
		if v.Len() > 0 && v.CanSet() {
			m := reflect.MakeMapWithSize(v.Type(), v.Len())
			for key, elem := range v.Seq2() {
				m.SetMapIndex(fresh(key), fresh(elem))
			}
			v.Set(m)
		}
	case reflect.Struct:
		if v.Type() != reflect.TypeFor[proc.PID]() {
			for f, field := range v.Fields() {
				if f.IsExported() || f.Anonymous {
					b.rebindAt(field, depth)
				}
			}
		} else if v.CanSet() {
			if pid := v.Addr().Interface().(*proc.PID); *pid != (proc.PID{}) {
				*pid = pidOf(b.resolve(procOf(*pid).Key()))
			}
		}
	}
}

func scalar(t reflect.Type) bool { return t.Kind() <= reflect.Complex128 || t.Kind() == reflect.String }
