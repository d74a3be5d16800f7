package xnet

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/xtc"
)

// RecvFrame returns the next frame's payload, which the caller owns.
//
// If ctx ends or the read deadline passes, a partly read frame is kept for the
// next call. The end of the stream is [io.EOF] between frames and
// [io.ErrUnexpectedEOF] inside one. A length over the limit gives
// [xtc.ErrTooLarge], from then on. While c is pumped, RecvFrame gives
// [xtc.ErrInvalid].
//
// A payload of 257 bytes to 16 KiB may share a 16 KiB block with its
// neighbours, and keeps all of it alive. Clone one that is to be kept for long.
func (c *Conn) RecvFrame(ctx context.Context) (xtc.Buf, error) {
	c.cfg.simEnter("receive a frame")
	if err := core.Err(ctx); err != nil {
		return xtc.Buf{}, err
	}
	r, err := c.lockRead(ctx, nil)
	if err != nil {
		return xtc.Buf{}, err
	}
	defer c.unlockRead()
	frame, err := c.recv(ctx, r, false)
	if err == nil {
		r.fds.discard(&c.dec)
	}
	return frame.Move(), err // which makes it an ordinary Buf, no longer an uncleared one
}

// Read reads the raw stream, starting with any bytes that RecvFrame has read
// ahead. It gives [xtc.ErrInvalid] while c is pumped, and while a frame that
// has been begun must be finished with RecvFrame.
func (c *Conn) Read(p []byte) (int, error) {
	c.cfg.simEnter("read")
	ctx := context.Background()
	r, err := c.lockRead(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer c.unlockRead()
	if c.insideFrame(r) {
		return 0, errInsideFrame()
	}
	if len(p) > 0 {
		defer func() { r.fds.discard(&c.dec) }()
	}
	if n := c.dec.take(p); n > 0 || len(p) == 0 {
		return n, nil
	}
	n, err := c.read(ctx, r, c.into(p))
	if n == 0 && err == nil {
		err = r.readErr
	}
	return n, err
}

// lockRead waits to become the one reader, on behalf of pm if that is not nil.
func (c *Conn) lockRead(ctx context.Context, pm *pump) (*coldState, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.ensureCold()
	err := waitIn(ctx, &r.readers, c.cfg.sim, &c.mu, "another reader", func() bool {
		return !c.reading || c.closed || c.pump != pm
	})
	switch {
	case err != nil:
		return nil, err
	case c.closed:
		return nil, c.closedErr()
	case c.pump != pm:
		return nil, errPumped()
	}
	c.reading = true
	return r, nil
}

func (c *Conn) pumped() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.pump != nil
}

func errPumped() error { return errs.Invalidf("xnet: the connection is being pumped") }

func (c *Conn) unlockRead() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.reading = false
	if c.closed {
		c.dropInput()
	}
	if c.cold != nil {
		c.cold.readers.WakeAll()
	}
}

// dropInput releases what was read from a closed connection and not received.
func (c *Conn) dropInput() {
	c.dec.release()
	c.dropClaim()
	c.cold.fds.discard(&c.dec)
	if b, ok := c.cold.takeUndelivered(); ok {
		b.Release()
	}
}

// keepUndelivered keeps a frame for the next reader. The caller is the reader.
func (c *Conn) keepUndelivered(frame xtc.Buf) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ensureCold().undelivered = &frame
}

func (r *coldState) takeUndelivered() (xtc.Buf, bool) {
	b := r.undelivered
	if b == nil {
		return xtc.Buf{}, false
	}
	r.undelivered = nil
	return *b, true
}

// recv is RecvFrame for the one reader, or with raw its like for the raw stream.
func (c *Conn) recv(ctx context.Context, r *coldState, raw bool) (xtc.Buf, error) {
	if frame, ok := r.takeUndelivered(); ok {
		return frame, nil
	}
	for {
		if frame, ok, err := c.nextInput(raw); ok || err != nil {
			c.frameEnded()
			return frame, err
		}
		if r.readErr != nil {
			return xtc.Buf{}, c.dec.explain(r.readErr)
		}
		for c.dec.needsGrowth() && !c.growFrame() {
			if err := c.awaitMemory(ctx, r); err != nil {
				return xtc.Buf{}, err
			}
		}
		if _, err := c.read(ctx, r, func(b poll.Blocker) (int, error) {
			n, _, err := c.io.Fill(c.input(raw), b)
			return n, err
		}); err != nil {
			return xtc.Buf{}, err
		}
	}
}

// A readFunc is one read from the transport.
type readFunc func(poll.Blocker) (int, error)

func (c *Conn) into(p []byte) readFunc {
	return func(b poll.Blocker) (int, error) { return c.io.Read(p, b) }
}

// read reads once, waiting if need be. The end of the stream is not returned
// but kept in r.readErr: bytes may have come with it, and the kernel reports a
// reset only once and a clean end afterwards.
func (c *Conn) read(ctx context.Context, r *coldState, once readFunc) (n int, err error) {
	if r.readErr != nil {
		return 0, nil
	}
	c.beginRead()
	n, ctxEnded, err := c.readStream(ctx, r, once)
	c.endRead(n)
	if err == nil || ctxEnded {
		return n, err
	}
	if err = c.orClosed(err); !errors.Is(err, xtc.ErrClosed) && !errors.Is(err, os.ErrDeadlineExceeded) {
		r.readErr, err = err, nil
	}
	return n, err
}

// readStream is the I/O of read. It says whether the error comes of the end of ctx.
func (c *Conn) readStream(ctx context.Context, r *coldState, once readFunc) (n int, ctxEnded bool, err error) {
	g := &r.readWatch
	*g = ioWatch{ctx: ctx, target: c, dir: inbound}
	n, err = once(g)
	ctxEnded, err = g.finish(err)
	return n, ctxEnded, err
}

func isReset(err error) bool {
	const wsaECONNRESET = syscall.Errno(10054) // Windows has its own number
	return errors.Is(err, syscall.ECONNRESET) || errors.Is(err, wsaECONNRESET)
}

// orClosed returns why c was closed, if the I/O error err comes of that. It also remembers
// a reset, after which the kernel would show the reader a clean end.
func (c *Conn) orClosed(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed || errors.Is(err, net.ErrClosed):
		return c.closedErr()
	case isReset(err):
		c.ensureCold().reset = err
	case err == io.EOF && c.cold != nil && c.cold.reset != nil:
		return c.cold.reset
	}
	return err
}
