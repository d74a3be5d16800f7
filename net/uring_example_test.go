package xnet_test

import (
	"context"
	"fmt"
	"log"

	xnet "github.com/goxtc/goxtc/net"
)

// The program is the same whether or not the system allows io_uring.
func ExampleWithIOUring() {
	ctx := context.Background()
	ln, err := xnet.Listen(ctx, "tcp", "127.0.0.1:0", xnet.WithIOUring())
	if err != nil {
		log.Fatal(err)
	}
	defer ln.Close()
	go func() {
		if c, err := xnet.Dial(ctx, "tcp", ln.Addr().String()); err == nil {
			defer c.Close()
			_ = c.SendFrame(ctx, []byte("hello")) // the receiver reports a failure
		}
	}()
	c, err := ln.Accept(ctx)
	if err != nil {
		log.Print(err)
		return
	}
	defer c.Close()
	b, err := c.RecvFrame(ctx)
	defer b.Release()
	fmt.Println(string(b.Bytes()), err)
	if why := c.IOUring(); why != nil {
		log.Print("on the poller: ", why)
	}
	// Output: hello <nil>
}
