package ws

import (
	"errors"
	"sync/atomic"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// Reading pauses while this much waits for the process, which slows the peer down.
const (
	windowMessages = 16
	windowBytes    = 1 << 20
)

// A window counts the messages that the process has yet to receive. They take no room in its
// mailbox, so a peer that floods it cannot crowd out other mail.
type window struct {
	messages, bytes atomic.Int64
	opened          chan struct{}
}

func (w *window) full() bool {
	return w.messages.Load() >= windowMessages || w.bytes.Load() >= windowBytes
}

// A delivery is one such message, as a core.TrackedMsg.
type delivery struct {
	c    *Conn
	typ  Type
	size int64
}

func (d *delivery) Peek() (any, bool) { return d.typ, true }

func (d *delivery) Take() (any, bool) {
	d.Drop()
	return d.Peek()
}

func (d *delivery) Drop() {
	w := &d.c.window
	d.c.heard.Store(true)
	w.messages.Add(-1)
	w.bytes.Add(-d.size)
	notify(w.opened)
}

var errNotUTF8 = errors.New("the peer sent text that is not UTF-8")

// read gives the process the peer's messages, until the socket is closed. What comes after the
// process has begun to stop is discarded, as the peer will learn from the closing status.
func (c *Conn) read(pid proc.PID) {
	for {
		for c.window.full() && c.err() == nil {
			select {
			case <-c.window.opened:
			case <-c.open.Done():
			}
		}
		typ, data, err := c.socket.Read(c.lasting)
		if err != nil {
			c.drop(err)
			return
		}
		c.heard.Store(true)
		if typ == Text && !utf8.Valid(data) {
			c.close(ended{errNotUTF8}, websocket.StatusInvalidFramePayloadData, "")
		}
		if c.err() == nil {
			c.deliver(pid, typ, data)
		}
	}
}

func (c *Conn) deliver(pid proc.PID, typ Type, data []byte) {
	d, b := &delivery{c, typ, int64(len(data))}, buf.Adopt(data)
	c.window.messages.Add(1)
	c.window.bytes.Add(d.size)
	if core.PID(pid).Proc().Post(nil, b, d) != nil {
		b.Release()
		d.Drop()
	}
}
