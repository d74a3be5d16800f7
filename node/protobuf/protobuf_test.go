package protobuf_test

import (
	"context"
	"net"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/known/structpb"
	"google.golang.org/protobuf/types/known/wrapperspb"

	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/node/protobuf"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// echo sends v to a server on another node, and returns what comes back.
func echo[T any](t *testing.T, here, there node.Codec, v T) (back T, err error) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		loop, m := lt.New(t), svr.NewMethod[T, T]("echo")
		near, failed := node.New(p.Loop(), node.Config{Encoding: node.Encoding{Codec: here}})
		lt.OK(t, failed)
		far, failed := node.New(loop, node.Config{Encoding: node.Encoding{Codec: there}})
		lt.OK(t, failed)
		a, b := net.Pipe()
		go func() { _, _ = far.Accept(context.Background(), xnet.Wrap(b)) }()
		_, failed = near.Connect(p, xnet.Wrap(a))
		lt.OK(t, failed)
		server := lt.Start(t, context.Background(), svr.Def[int]{
			Init:   func(*proc.Proc) (int, error) { return 0, nil },
			Routes: []svr.Route[int]{svr.Handle(m, func(_ int, _ context.Context, v T) (T, error) { return v, nil })},
		}, proc.WithLoop(loop))
		back, err = m.Call(p, near.Import(far.Export(server)), v)
	})
	return back, err
}

func crosses[T proto.Message](t *testing.T, m T) {
	t.Helper()
	if back, err := echo(t, protobuf.Codec(), protobuf.Codec(), m); err != nil || !proto.Equal(back, m) {
		t.Errorf("%v came back as %v: %v", m, back, err)
	}
}

func TestMessagesCrossWhole(t *testing.T) {
	oneofs, err := structpb.NewStruct(map[string]any{"a": 1, "b": []any{"x", nil, map[string]any{"c": true}}})
	lt.OK(t, err)
	crosses(t, oneofs)
	crosses(t, &descriptorpb.FieldDescriptorProto{Number: proto.Int32(0), Type: descriptorpb.FieldDescriptorProto_TYPE_BYTES.Enum()})
	crosses(t, new(structpb.Struct))
	crosses(t, (*structpb.Struct)(nil))
	newer := wrapperspb.String("x")
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 99, protowire.VarintType), 7))
	crosses(t, newer)
}

func TestMessagesInsideOtherValues(t *testing.T) {
	type envelope struct {
		*wrapperspb.StringValue // its methods must not stand for the whole
		List                    []*wrapperspb.Int64Value
		Sender                  proc.PID
		N                       int
	}
	back, err := echo(t, protobuf.Codec(), protobuf.Codec(), &envelope{
		StringValue: wrapperspb.String("x"), List: []*wrapperspb.Int64Value{nil, wrapperspb.Int64(5)}, N: 3,
	})
	lt.OK(t, err)
	if back.GetValue() != "x" || back.List[0] != nil || back.List[1].GetValue() != 5 || back.N != 3 {
		t.Errorf("got %+v", *back)
	}
}

func TestRefusals(t *testing.T) {
	_, err := echo(t, protobuf.Codec(), protobuf.Codec(), wrapperspb.String("\xff"))
	lt.Is(t, err, node.ErrCannotCross)
	for _, here := range []node.Codec{node.CBOR(), protobuf.Codec()} {
		if _, err := echo(t, here, node.CBOR(), wrapperspb.String("x")); err == nil || !strings.Contains(err.Error(), "node/protobuf") {
			t.Errorf("a node without the codec says: %v", err)
		}
	}
	n, err := echo(t, protobuf.Codec(), node.CBOR(), 7)
	lt.OK(t, err)
	lt.Equal(t, n, 7)
}
