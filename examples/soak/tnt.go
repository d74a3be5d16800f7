package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"time"

	"github.com/goxtc/goxtc/examples/internal/tnt/server"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/sup"
)

func newTnt(p plan, ring bool) *service {
	const usual = 200
	cfg := server.Config{Idle: p.limit(), IOUring: ring}
	s := &service{name: "tnt", usual: usual, pace: paceOf(usual), request: pattern(0, 1024), victims: victims(server.Listener)}
	if ring {
		s.name = "tnt -uring"
	}
	s.listen = func(ctx context.Context) (*xnet.Listener, sup.Tree, error) {
		ln, err := cfg.Listen(ctx, loopback)
		return ln, cfg.Tree(ln), err
	}
	for range clients {
		s.clients = append(s.clients, new(echoer))
	}
	return s
}

// An echoer wants its bytes back. A kill may cut them short, but never change them.
type echoer struct{ *net.TCPConn }

func (c *echoer) dial(addr string) (err error) {
	c.TCPConn, err = dial(addr)
	return err
}

func (c *echoer) ask(rng *rand.Rand) error {
	return c.echo(pattern(rng.Uint64(), 1+rng.IntN(1<<rng.IntN(17))))
}

func (c *echoer) echo(sent []byte) error {
	_ = c.SetDeadline(time.Now().Add(patience)) // the write fails too
	if _, err := c.Write(sent); err != nil {
		return err
	}
	got := make([]byte, len(sent))
	n, err := io.ReadFull(c, got)
	if !bytes.Equal(got[:n], sent[:n]) {
		return fmt.Errorf("%w: the echo of %d bytes differs", errLost, len(sent))
	}
	return err
}
