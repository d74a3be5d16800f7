package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// A field is one of a struct's, or of a struct that it embeds by value.
type field struct {
	name   string // from its tag, or else goName
	goName string
	path   string // goName, after those of the structs that it is promoted from
	index  []int
	plan   *plan

	key      []byte // as it is written
	numbered bool   // name is a number, and key is too
	fromJSON bool   // name is from a json tag
	hidden   bool   // it is embedded, and its type is not exported

	// omit is for the options omitempty and omitzero. A zero is then written as itemZero. If
	// it were left out, the reader would take the field for one that the writer lacks.
	omit bool
}

// in returns f within the struct v.
func (f *field) in(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		v = v.Field(i)
	}
	if f.hidden { // reflect would not let it be set, or its methods be called
		return reflect.NewAt(v.Type(), v.Addr().UnsafePointer()).Elem()
	}
	return v
}

// leftBehind reports whether f is no part of its struct's value.
func leftBehind(f reflect.StructField) bool { return f.Name == "_" || f.Tag.Get("cbor") == "-" }

const (
	leaveAdvice    = "tag it `cbor:\"-\"` to leave it behind"
	protobufAdvice = "between nodes, set Encoding.Codec to the Codec of package node/protobuf; in a store, keep the bytes of proto.Marshal"
)

// fieldsOf lists the fields of the struct t, without their keys.
func (c *compiler) fieldsOf(t reflect.Type) (all []*field, err error) {
	for sf := range t.Fields() {
		if leftBehind(sf) {
			continue
		}
		f, named := parseField(sf)
		inner := sf.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		if f.hidden && (!sf.Anonymous || inner.Kind() != reflect.Struct) {
			if strings.HasPrefix(sf.Type.PkgPath(), "google.golang.org/protobuf/") {
				return nil, fmt.Errorf("%v is a protobuf message; %s", t, protobufAdvice)
			}
			return nil, fmt.Errorf("field %s is not exported; %s", sf.Name, leaveAdvice)
		}
		if sf.Anonymous && !named && c.isPlainStruct(sf.Type) {
			promoted, err := c.fieldsOf(sf.Type)
			if err != nil {
				return nil, inField(sf.Name, err)
			}
			for _, p := range promoted {
				p.path, p.index = sf.Name+"."+p.path, slices.Concat(sf.Index, p.index)
			}
			all = append(all, promoted...)
			continue
		}
		if f.plan, err = c.compile(sf.Type); err != nil {
			if sf.Tag.Get("json") == "-" {
				err = fmt.Errorf("%w (`json:\"-\"` has no effect here; %s)", err, leaveAdvice)
			}
			return nil, inField(sf.Name, err)
		}
		all = append(all, f)
	}
	return all, nil
}

func (c *compiler) isPlainStruct(t reflect.Type) bool {
	p, err := c.opaque(t)
	return t.Kind() == reflect.Struct && p == nil && err == nil
}

// parseField reads sf's tags, and reports whether they name it.
func parseField(sf reflect.StructField) (f *field, named bool) {
	f = &field{goName: sf.Name, path: sf.Name, index: sf.Index, hidden: !sf.IsExported()}
	tag := sf.Tag.Get("cbor")
	if tag == "" && sf.Tag.Get("json") != "-" {
		tag, f.fromJSON = sf.Tag.Get("json"), true
	}
	parts := strings.Split(tag, ",")
	name, options := parts[0], parts[1:]
	f.name = cmp.Or(name, sf.Name)
	if kind := sf.Type.Kind(); kind == reflect.Struct || kind == reflect.Array { // other zeros are short
		f.omit = slices.Contains(options, "omitempty") || slices.Contains(options, "omitzero")
	}
	if n, err := strconv.ParseInt(name, 10, 64); err == nil && slices.Contains(options, "keyasint") {
		f.name, f.numbered, f.key = strconv.FormatInt(n, 10), true, appendInt(nil, n)
	}
	return f, name != ""
}

// assignKeys gives each field its key, and sorts them by that.
//
// A key is the field's name. Where that is not enough, the name in Go follows a comma: for
// fields that share a name, and for a json tag, which people change with no thought of this
// codec. The reader then finds a retagged field, and notices a tag that went to another.
func assignKeys(fields []*field) {
	uses := map[string]int{}
	for _, f := range fields {
		uses[f.name]++
	}
	for _, f := range fields {
		switch {
		case uses[f.name] > 1:
			f.key = appendString(nil, f.name+","+f.path)
		case f.numbered:
		case f.fromJSON && fold(f.name) != fold(f.goName):
			f.key = appendString(nil, f.name+","+f.goName)
		default:
			f.key = appendString(nil, f.name)
		}
	}
	slices.SortFunc(fields, func(a, b *field) int { return bytes.Compare(a.key, b.key) })
}

var separators = strings.NewReplacer("_", "", "-", "")

// fold gives one spelling for UserID, userId, user_id and user-id. The first byte stays, as
// it may be a number's sign.
func fold(name string) string {
	first := min(1, len(name))
	return strings.ToLower(name[:first] + separators.Replace(name[first:]))
}

// spellings returns the folded names in a key's text: the field's own, and that in Go.
func spellings(key string) [2]string {
	name, path, _ := strings.Cut(key, ",")
	return [2]string{fold(name), fold(cmp.Or(path[strings.LastIndexByte(path, '.')+1:], name))}
}

func (f *field) spellings() [2]string { return [2]string{fold(f.name), fold(f.goName)} }
