// Package protobuf lets generated protobuf messages cross between nodes. Only a program that
// imports it links protobuf.
package protobuf

import (
	"reflect"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/runtime/protoimpl"

	"github.com/goxtc/goxtc/internal/codec"
	"github.com/goxtc/goxtc/node"
)

// Codec returns [node.CBOR], except that a generated message is written in protobuf's own
// format, whether it is a whole request, response or Value or lies inside one. Other types cross
// as before, so a peer needs this codec only if it gets such messages.
//
// Inside a message, protobuf's rules hold in place of CBOR's: fields go by number, unknown ones
// are kept, and the memory that decoding takes is bounded only by way of the frame's size.
func Codec() node.Codec {
	c := node.CBOR()
	c.(interface {
		AddRules(func(reflect.Type) *codec.Rule)
	}).AddRules(rule)
	return c
}

// rule goes by a generated message's first field. Its methods would not do, as a struct that
// embeds a message has those too.
func rule(t reflect.Type) *codec.Rule {
	if t.Kind() != reflect.Struct || t.NumField() == 0 || t.Field(0).Type != reflect.TypeFor[protoimpl.MessageState]() ||
		!reflect.PointerTo(t).Implements(reflect.TypeFor[proto.Message]()) {
		return nil
	}
	r := codec.RuleOf(proto.Marshal, func(m proto.Message, data []byte) error { return proto.Unmarshal(data, m) })
	r.Memory = int(t.Size())
	return &r
}
