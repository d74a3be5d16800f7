package xnet_test

import (
	"context"
	"fmt"
	"log"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/xtc"
)

func ExampleWithZeroCopy() {
	ctx := context.Background()
	ln, err := xnet.Listen(ctx, "tcp", "")
	if err != nil {
		log.Fatal(err)
	}
	defer ln.Close()
	c, err := xnet.Dial(ctx, "tcp", ln.Addr().String(), xnet.WithZeroCopy(0))
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()
	peer, err := ln.Accept(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer peer.Close()

	if err := c.SendFrameOwned(ctx, xtc.Adopt(make([]byte, 1<<20))); err != nil {
		log.Fatal(err)
	}
	frame, err := peer.RecvFrame(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer frame.Release()
	fmt.Println(frame.Len())
	if s := c.ZeroCopy(); s.Fallback != nil {
		log.Print(s.Fallback) // on loopback, the kernel copies
	}
	// Output: 1048576
}
