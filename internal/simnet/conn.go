package simnet

import (
	"io"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"time"
)

// window bounds the bytes that are written and not yet read, in each direction.
const window = 64 << 10

// A conn is one end of a link. It fails as a socket does on Linux. It has one reader
// and one writer at a time.
type conn struct {
	socket
	*link
	peer *conn
	at   endpoint

	coming []segment
	unread []byte
	held   int // bytes in those two

	ended  bool // the peer's end of the stream has arrived
	shut   bool // this end has sent its own
	broken bool // it was reset
	untold bool // which is reported once, to a read or a write

	rude bool // Close is to reset the peer

	readBy, writeBy time.Time
	took            atomic.Pointer[func()] // see WatchOutput
}

func (c *conn) Read(p []byte) (int, error) {
	c.n.loop.SimEnter("", nil)
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	c.n.mayReset(c.link)
	for {
		if err := c.check(c.readBy); err != nil {
			return 0, c.fail("read", err)
		}
		switch c.deliver(); {
		case len(c.unread) > 0 || len(p) == 0:
			n := copy(p, c.unread[:c.n.shorten("read", min(len(p), len(c.unread)))])
			c.unread, c.held = c.unread[n:], c.held-n
			c.waiters.WakeAll()
			return n, nil
		case c.untold:
			return 0, c.brokenErr("read")
		case c.ended || c.broken:
			return 0, io.EOF
		}
		c.await(c.readBy, "bytes from "+c.peer.at.key())
	}
}

// Write takes all of p unless it fails, as net.Conn promises. So a short write shows
// only in that the rest is sent apart, after others may have run.
func (c *conn) Write(p []byte) (done int, err error) {
	c.n.loop.SimEnter("", nil)
	for {
		n, err := c.writeSome(p[done:])
		if took := c.took.Load(); took != nil && n > 0 {
			(*took)()
		}
		if done += n; err != nil || done == len(p) {
			return done, err
		}
		c.n.loop.Simulator().NextMail()
	}
}

func (c *conn) writeSome(p []byte) (int, error) {
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	c.n.mayReset(c.link)
	c.n.mayPartition(c.route)
	for {
		if err := c.check(c.writeBy); err != nil {
			return 0, c.fail("write", err)
		}
		switch c.deliver(); {
		case c.broken || c.shut || c.ended && c.peer.closed && c.at.unix():
			return 0, c.brokenErr("write")
		case len(p) == 0:
			return 0, nil
		case c.peer.held < window:
			n := c.n.shorten("write", min(len(p), window-c.peer.held))
			c.send(bytes, slices.Clone(p[:n]))
			return n, nil
		}
		c.await(c.writeBy, "room to write to "+c.peer.at.key())
	}
}

// brokenErr returns the error for a stream that can carry no more.
func (c *conn) brokenErr(op string) error {
	errno := syscall.EPIPE
	if c.untold {
		errno, c.untold = syscall.ECONNRESET, false
	}
	return c.fail(op, os.NewSyscallError(op, errno))
}

func (c *conn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: c.network, Source: c.LocalAddr(), Addr: c.RemoteAddr(), Err: err}
}

// change calls f under the lock, unless c is closed.
func (c *conn) change(op string, f func()) error {
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	if c.closed {
		return c.fail(op, net.ErrClosed)
	}
	f()
	c.waiters.WakeAll()
	return nil
}

func (c *conn) Close() error { return c.change("close", func() { c.close(c.rude) }) }

// SetLinger is net.TCPConn's, for a time of zero alone.
func (c *conn) SetLinger(sec int) error { return c.change("set", func() { c.rude = sec == 0 }) }

// WatchOutput has Write call f whenever some of its bytes have found room.
func (c *conn) WatchOutput(f func()) { c.took.Store(&f) }

// Backlog returns the bytes that have arrived unread, and those on their way to the peer.
func (c *conn) Backlog() (in, out int) {
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	if c.deliver(); !c.broken {
		for _, s := range c.peer.coming {
			out += len(s.data)
		}
	}
	return len(c.unread), out
}

func (c *conn) CloseWrite() error {
	return c.change("close", func() {
		if c.deliver(); !c.shut && !c.broken {
			c.send(fin, nil)
		}
		c.shut = true
	})
}

func (c *conn) SetDeadline(t time.Time) error {
	return c.change("set", func() { c.readBy, c.writeBy = t, t })
}

func (c *conn) SetReadDeadline(t time.Time) error  { return c.change("set", func() { c.readBy = t }) }
func (c *conn) SetWriteDeadline(t time.Time) error { return c.change("set", func() { c.writeBy = t }) }
func (c *conn) LocalAddr() net.Addr                { return c.at.addr() }
func (c *conn) RemoteAddr() net.Addr               { return c.peer.at.addr() }
