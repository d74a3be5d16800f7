package xtls

import (
	"cmp"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/ktls"
)

// closeTimeout is how long close_notify may wait for room, as in crypto/tls.
const closeTimeout = 5 * time.Second

var (
	errNoKernelOption = errors.New("xtls: kernel TLS was not asked for")
	errTruncated      = fmt.Errorf("xtls: the stream ended without close_notify: %w", io.ErrUnexpectedEOF)
)

// A conn is the decrypted stream that an xnet.Conn wraps, and so has one reader
// and one writer at a time.
type conn struct {
	net.Conn          // the encrypted stream
	under    net.Conn // the same, as xnet should see it
	client   bool
	tls      *tls.Conn
	wire     wire
	kernel   *kernel // set if the kernel sends
	off      error   // nil if it receives too

	writing     sync.Mutex
	writeFailed bool // under writing: the last write failed, so the stream is not whole
}

// NetConn tells xnet that c is a layer.
func (c *conn) NetConn() net.Conn { return c.under }

// ServerSide tells xnet to apply the limits of an accepted connection.
func (c *conn) ServerSide() bool { return !c.client }

// WatchInput has Read call f whenever bytes arrive, so that xnet's limits see those of
// an unfinished record. The kernel shows none when it decrypts.
func (c *conn) WatchInput(f func(inRecord bool)) {
	if c.wire.onInput = f; c.wire.record.unfinished() { // it came with the handshake
		f(true)
	}
}

func (c *conn) Read(p []byte) (int, error) {
	if c.off == nil {
		return c.kernel.read(p)
	}
	return c.tls.Read(p)
}

func (c *conn) Write(p []byte) (n int, err error) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.kernel == nil {
		c.wire.cork.due.Store(int64(len(p)))
		n, err = c.tls.Write(p)
	} else if err = c.kernel.beforeWrite(); err == nil {
		n, err = c.Conn.Write(p)
	}
	c.writeFailed = err != nil
	return n, err
}

// WithWriteSocket lends xnet the socket, if the kernel encrypts what is written to it.
func (c *conn) WithWriteSocket(f func(syscall.RawConn) error) (ok bool, err error) {
	if c.kernel == nil {
		return false, nil
	}
	c.writing.Lock()
	defer c.writing.Unlock()
	if err = c.kernel.beforeWrite(); err == nil {
		err = f(c.kernel.raw)
	}
	c.writeFailed = errors.Is(err, os.ErrDeadlineExceeded) // any other failure is the file's, or final
	return true, err
}

// CloseWrite sends close_notify.
func (c *conn) CloseWrite() error {
	c.writing.Lock()
	defer c.writing.Unlock()
	if c.writeFailed {
		return errors.New("xtls: cannot end the stream cleanly after a failed write")
	}
	return c.sendCloseNotify()
}

func (c *conn) sendCloseNotify() error {
	if c.kernel != nil {
		return c.kernel.sendCloseNotify()
	}
	return c.tls.CloseWrite()
}

// Close sends close_notify first, unless a write is under way or has failed: the
// peer must not take such a stream for a whole one.
func (c *conn) Close() error {
	var late error
	if c.writing.TryLock() {
		// Any failure but a timeout means that the peer has gone, and misses nothing.
		if !c.writeFailed {
			if err := c.sendCloseNotify(); errors.Is(err, os.ErrDeadlineExceeded) {
				late = fmt.Errorf("xtls: closed without close_notify: %w", err)
			}
		}
		c.writing.Unlock()
	}
	err := c.Conn.Close()
	if c.kernel != nil {
		c.kernel.clear()
	}
	return cmp.Or(err, late)
}

// A wire is the encrypted stream as crypto/tls sees it.
type wire struct {
	*conn
	recorder *recorder // set during a handshake that the kernel may follow
	replay   []byte    // all that crypto/tls may read once the kernel receives
	cork     cork

	record  position
	onInput func(inRecord bool) // or nil
}

// A position is how far a stream has got in its present record.
type position struct {
	header [ktls.HeaderLen]byte
	have   int // bytes of header
	left   int // bytes of the body that have yet to come
}

func (r *position) advance(p []byte) {
	for len(p) > 0 {
		n := min(len(p), r.left)
		if r.left -= n; n == 0 {
			n = copy(r.header[r.have:], p)
			if r.have += n; r.have == len(r.header) {
				r.have, r.left = 0, int(binary.BigEndian.Uint16(r.header[3:]))
			}
		}
		p = p[n:]
	}
}

func (r *position) unfinished() bool { return r.have > 0 || r.left > 0 }

func (w *wire) Read(p []byte) (n int, err error) {
	switch {
	case w.off == nil:
		n = copy(p, w.replay)
		if w.replay = w.replay[n:]; n == 0 {
			err = io.ErrNoProgress
		}
		return n, err
	case w.recorder != nil:
		n, err = w.Conn.Read(p[:min(len(p), w.recorder.in.wanted())])
		w.recorder.in.add(p[:n])
	default:
		n, err = w.Conn.Read(p)
	}
	if w.record.advance(p[:n]); n > 0 && w.onInput != nil {
		w.onInput(w.record.unfinished())
	}
	switch {
	case err != io.EOF:
		return n, err
	case n > 0:
		return n, nil
	}
	// crypto/tls would pass off an end between records as a clean one.
	return 0, errTruncated
}

func (w *wire) Write(p []byte) (int, error) {
	if w.kernel != nil {
		// An alert or a KeyUpdate, which the kernel would encrypt again as data.
		err := errors.New("xtls: cannot answer the peer while the kernel only sends")
		w.kernel.stopSending(err)
		return 0, err
	}
	if w.recorder != nil {
		w.recorder.out.add(p)
	}
	return w.cork.write(w.Conn, p)
}

func (w *wire) Close() error { return w.Conn.Close() }

func (w *wire) dropRecorder() {
	if w.recorder != nil {
		w.recorder.clear()
		w.recorder = nil
	}
}
