package clustertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

var errRefused = errors.New("connection refused")

// A network is a Node as an env.Network.
type network Node

func (m *network) Addr() string { return m.name + ":7400" }

func (m *network) Close() error {
	m.net.change(func() {
		for _, c := range m.backlog {
			c.hangUp()
		}
		m.listening, m.backlog = false, nil
	})
	return nil
}

func (m *network) Accept(ctx context.Context) (node.Conn, error) {
	n := m.net
	n.mu.Lock()
	defer n.mu.Unlock()
	if err := n.changed.Wait(ctx, m.machine.Loop, &n.mu, placement.Forever, "a peer", func() bool { return len(m.backlog) > 0 }); err != nil {
		return nil, err
	}
	c := m.backlog[0]
	m.backlog = m.backlog[1:]
	return c, nil
}

func (m *network) Dial(ctx context.Context, addr string) (node.Conn, error) {
	n, from := m.net, (*Node)(m)
	placement.Sleep(ctx, m.machine.Loop, n.delay())
	n.mu.Lock()
	defer n.mu.Unlock()
	to := n.nodes[slices.IndexFunc(n.nodes, func(to *Node) bool { return (*network)(to).Addr() == addr })]
	if err := n.changed.Wait(ctx, m.machine.Loop, &n.mu, placement.Forever, "a dial", func() bool { return n.cuts[[2]*Node{from, to}] == 0 }); err != nil {
		return nil, err
	}
	if !to.listening || from.revive != nil {
		return nil, fmt.Errorf("dial %s: %w", addr, errRefused)
	}
	near, far := &conn{at: from}, &conn{at: to}
	near.peer, far.peer = far, near
	n.conns = append(slices.DeleteFunc(n.conns, func(c *conn) bool { return c.closed }), near, far)
	to.backlog = append(to.backlog, far)
	n.changed.Broadcast()
	return near, nil
}

// echo returns a connection to itself, which no fault but Kill affects.
func (m *Node) echo() node.Conn {
	c := &conn{at: m}
	c.peer = c
	return c
}

// A conn is one end of a connection. The Net's lock guards it.
type conn struct {
	at       *Node
	peer     *conn
	frames   []frame // on their way here
	readable placement.Cond
	hungUp   bool // it sends no more
	closed   bool
}

type frame struct {
	data []byte
	due  time.Time
	last bool // the end of the stream
}

func (c *conn) send(f frame) {
	if f.due = time.Now(); c.peer != c {
		f.due = f.due.Add(c.at.net.delay())
	}
	if !c.hungUp && !c.peer.closed {
		c.peer.frames = append(c.peer.frames, f)
		c.peer.readable.Broadcast()
	}
}

func (c *conn) hangUp() {
	c.send(frame{last: true})
	c.hungUp = true
}

func (c *conn) SendFramev(_ context.Context, pieces ...[]byte) error {
	c.at.net.mu.Lock()
	defer c.at.net.mu.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	c.send(frame{data: slices.Concat(pieces...)})
	return nil
}

func (c *conn) RecvFrame(ctx context.Context) (xtc.Buf, error) {
	n, loop := c.at.net, c.at.machine.Loop
	n.mu.Lock()
	defer n.mu.Unlock()
	for {
		err := c.readable.Wait(ctx, loop, &n.mu, placement.Forever, "a frame", func() bool {
			return c.closed || len(c.frames) > 0 && n.cuts[[2]*Node{c.at, c.peer.at}] == 0
		})
		switch {
		case err != nil:
			return xtc.Buf{}, err
		case c.closed:
			return xtc.Buf{}, net.ErrClosed
		}
		switch f := c.frames[0]; {
		case time.Now().Before(f.due):
			if err := c.readable.Wait(ctx, loop, &n.mu, time.Until(f.due), "a frame", func() bool { return c.closed }); ctx.Err() != nil {
				return xtc.Buf{}, err
			}
		case f.last:
			return xtc.Buf{}, io.EOF
		default:
			c.frames = c.frames[1:]
			return xtc.Clone(f.data), nil
		}
	}
}

func (c *conn) Close() error {
	c.at.net.mu.Lock()
	defer c.at.net.mu.Unlock()
	c.hangUp()
	c.closed, c.frames = true, nil
	c.readable.Broadcast()
	return nil
}
