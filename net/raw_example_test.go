package xnet_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// shout answers with what it read, in capitals and in the same buffer.
func shout(c *xnet.Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		_, err := c.PumpRaw(p.Self(), 16)
		return proc.Handler(func(p *proc.Proc, m proc.Msg) error {
			defer m.Release()
			if _, closed := m.Value.(xnet.Closed); closed {
				return proc.ErrDone
			}
			for i, b := range m.Bytes() {
				if 'a' <= b && b <= 'z' {
					m.Bytes()[i] -= 'a' - 'A'
				}
			}
			return c.WriteOwned(p, m.Buf)
		}), err
	})
}

func ExampleConn_PumpRaw() {
	err := proc.Run(context.Background(), func(p *proc.Proc) error {
		ln, err := xnet.Listen(p, "tcp", "")
		if err != nil {
			return err
		}
		defer ln.Close()
		if _, err := (xnet.Server{Listener: ln, Conn: shout}).Start(p); err != nil {
			return err
		}

		c, err := xnet.Dial(p, "tcp", ln.Addr().String())
		if err != nil {
			return err
		}
		defer c.Close()
		if err := c.WriteOwned(p, xtc.Clone([]byte("no frames here\n"))); err != nil {
			return err
		}
		if err := c.CloseWrite(p); err != nil {
			return err
		}
		reply, err := io.ReadAll(c)
		fmt.Printf("%s\n", bytes.TrimSpace(reply))
		return err
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output: NO FRAMES HERE
}
