package node

import (
	"cmp"
	"reflect"
	"strconv"
	"strings"

	"github.com/goxtc/goxtc/proc"
)

// pidMemory is about what a PID that is new here takes, with its proxy.
const pidMemory = 1024

// A shape says what decoding into a type allocates.
type shape struct {
	once      uint64 // for the item itself, unless it is null
	each      uint64 // for an element or a pair
	target    *shape // of a pointer
	key, elem *shape
	named     map[string]field // a struct's fields
	inOrder   []*shape         // the same, for one that crosses as an array
}

type field struct {
	shape *shape
	rank  int // of those with one name, the library fills the least
}

type shapes map[reflect.Type]*shape

func (all shapes) of(t reflect.Type) *shape {
	if s := all[t]; s != nil {
		return s
	}
	s := new(shape)
	all[t] = s
	switch kind := t.Kind(); {
	case t == reflect.TypeFor[proc.PID]():
		s.once = pidMemory
	case marshalsItself(t):
	case kind == reflect.Pointer:
		s.once, s.target = uint64(t.Elem().Size()), all.of(t.Elem())
	case kind == reflect.Slice:
		s.each, s.elem = uint64(t.Elem().Size()), all.of(t.Elem())
	case kind == reflect.Array:
		s.elem = all.of(t.Elem())
	case kind == reflect.Map:
		s.each, s.key, s.elem = 2*uint64(t.Key().Size()+t.Elem().Size()), all.of(t.Key()), all.of(t.Elem())
	case kind == reflect.Struct:
		s.named = map[string]field{}
		all.addFields(s, t, 0, map[reflect.Type]bool{})
	}
	return s
}

func (all shapes) addFields(s *shape, t reflect.Type, depth int, within map[reflect.Type]bool) {
	if within[t] {
		return
	}
	within[t] = true
	defer delete(within, t)
	for f := range t.Fields() {
		if skipped(f) {
			continue
		}
		name, options, _ := strings.Cut(cmp.Or(f.Tag.Get("cbor"), f.Tag.Get("json")), ",")
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if f.Anonymous && name == "" && inner.Kind() == reflect.Struct {
			if inner != f.Type {
				s.once += uint64(inner.Size())
			}
			all.addFields(s, inner, depth+1, within)
			continue
		}
		next := field{all.of(f.Type), 2 * depth}
		if name == "" {
			name, next.rank = f.Name, next.rank+1
		} else if n, err := strconv.Atoi(name); err == nil && strings.Contains(options, "keyasint") {
			name = strconv.Itoa(n)
		}
		if old, taken := s.named[name]; !taken || next.rank < old.rank {
			s.named[name] = next
		}
		s.inOrder = append(s.inOrder, next.shape)
	}
}

// The major types of CBOR, and the items that leave a pointer nil.
const (
	majorUint = iota
	majorNegative
	majorBytes
	majorText
	majorArray
	majorMap
	majorTag

	itemNull, itemUndefined = 0xf6, 0xf7
)

// A scale adds up what decoding would allocate, besides the bytes of strings. Its input
// is well formed, and has no item of indefinite length.
type scale struct {
	rest  []byte
	total uint64
}

func (s *scale) head() (major byte, n uint64) {
	major, n, s.rest = s.rest[0]>>5, uint64(s.rest[0]&31), s.rest[1:]
	if n >= 24 {
		size := 1 << (n - 24)
		n = 0
		for _, b := range s.rest[:size] {
			n = n<<8 | uint64(b)
		}
		s.rest = s.rest[size:]
	}
	return major, n
}

// weigh passes over one item that is to be decoded into sh, or skipped if that is nil.
func (s *scale) weigh(sh *shape) {
	if sh == nil || s.rest[0] == itemNull || s.rest[0] == itemUndefined {
		sh = &shape{}
	}
	for s.total += sh.once; sh.target != nil; s.total += sh.once {
		sh = sh.target
	}
	major, n := s.head()
	for major == majorTag {
		major, n = s.head()
	}
	switch major {
	case majorBytes, majorText:
		s.rest = s.rest[n:]
	case majorArray:
		s.total += n * sh.each
		for i := range n {
			if i < uint64(len(sh.inOrder)) {
				s.weigh(sh.inOrder[i])
			} else {
				s.weigh(sh.elem)
			}
		}
	case majorMap:
		s.total += n * sh.each
		for range n {
			elem := sh.elem
			if sh.named != nil {
				elem = sh.field(*s)
			}
			s.weigh(sh.key)
			s.weigh(elem)
		}
	}
}

// field returns the shape of the field whose key is next in s, or nil.
func (sh *shape) field(s scale) *shape {
	switch major, n := s.head(); major {
	case majorBytes, majorText:
		return sh.named[string(s.rest[:n])].shape
	case majorUint:
		return sh.named[strconv.FormatUint(n, 10)].shape
	case majorNegative:
		return sh.named["-"+strconv.FormatUint(n+1, 10)].shape
	}
	return nil
}
