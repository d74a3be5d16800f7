package xnet_test

import (
	"context"
	"fmt"
	"log"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
)

func ExamplePacketConn_RecvBatch() {
	ctx := context.Background()
	c, err := xnet.ListenPacket(ctx, "udp", "")
	if err != nil {
		log.Fatal(err)
	}
	defer c.Close()

	out := []xnet.Packet{{Data: []byte("short"), Addr: c.Addr()}, {Data: []byte("far too long"), Addr: c.Addr()}}
	if _, err := c.SendBatch(ctx, out); err != nil {
		log.Fatal(err)
	}
	in := []xnet.Packet{{Data: make([]byte, 7)}, {Data: make([]byte, 7)}}
	for got := 0; got < len(out); {
		n, err := c.RecvBatch(ctx, in)
		if err != nil {
			log.Fatal(err)
		}
		for _, p := range in[:n] {
			fmt.Printf("%q truncated=%v\n", p.Data[:p.N], p.Truncated)
		}
		got += n
	}
	// Output:
	// "short" truncated=false
	// "far too" truncated=true
}

func ExamplePacketConn_Pump() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		c, err := xnet.ListenPacket(p, "udp", "")
		if err != nil {
			return err
		}
		defer c.Close()
		if _, err := c.Pump(p.Self(), 64); err != nil {
			return err
		}
		if err := c.SendTo(p, []byte("hello"), c.Addr()); err != nil {
			return err
		}
		m, err := p.Recv()
		defer m.Release()
		if d, ok := m.Value.(xnet.Datagram); ok {
			fmt.Printf("%s from %v\n", m.Bytes(), d.From.Addr())
		}
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello from 127.0.0.1
}
