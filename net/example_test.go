package xnet_test

import (
	"context"
	"fmt"
	"log"
	"net"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// echo is the process for one connection. It sends back the very buffer it got.
func echo(c *xnet.Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		_, err := c.Pump(p.Self(), 64)
		return proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			if _, closed := m.Value.(xnet.Closed); closed {
				return proc.ErrDone
			}
			return c.SendFrameOwned(p, m.Buf)
		}), err
	})
}

func ExampleServer() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		ln, err := xnet.Listen(p, "tcp", "127.0.0.1:0")
		if err != nil {
			return err
		}
		defer ln.Close()
		server, err := xnet.Server{Listener: ln, Conn: echo, MaxConns: 1000}.Start(p)
		if err != nil {
			return err
		}

		c, err := xnet.Dial(p, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		defer c.Close()
		if err := c.SendFramev(p, []byte("hello, "), []byte("world")); err != nil {
			return err
		}
		reply, err := c.RecvFrame(p)
		if err != nil {
			return err
		}
		defer reply.Release()
		fmt.Printf("%s\n", reply.Bytes())

		server.Stop(nil)
		return server.Wait(p)
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: hello, world
}

func ExampleConn_Pump() {
	left, right := net.Pipe()
	sender, receiver := xnet.Wrap(left), xnet.Wrap(right)
	defer receiver.Close()
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		if _, err := receiver.Pump(p.Self(), 8); err != nil {
			return err
		}
		for _, s := range []string{"one", "two"} {
			if err := sender.SendFrameOwned(p, xtc.Clone([]byte(s))); err != nil {
				return err
			}
		}
		if err := sender.Close(); err != nil {
			return err
		}
		for {
			m, err := p.Recv()
			if err != nil {
				return err
			}
			if closed, ok := m.Value.(xnet.Closed); ok {
				fmt.Println("closed:", closed.Err)
				return nil
			}
			fmt.Printf("%s\n", m.Bytes())
			m.Release()
		}
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// one
	// two
	// closed: EOF
}
