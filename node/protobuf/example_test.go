package protobuf_test

import (
	"context"
	"fmt"

	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/node/protobuf"
	"github.com/goxtc/goxtc/proc"
)

func ExampleCodec() {
	encoding := node.Encoding{Codec: protobuf.Codec()}

	// A method's types need no list. Only a message's Value does.
	encoding.Types = []node.Type{node.NewType[*wrapperspb.StringValue]("string-value")}
	fmt.Println(proc.Run(context.Background(), func(p *proc.Proc) error {
		_, err := node.New(p.Loop(), node.Config{Encoding: encoding})
		return err
	}))
	// Output: <nil>
}
