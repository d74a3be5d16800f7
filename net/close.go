package xnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// Close writes the queued frames and closes the connection. It waits while the peer reads,
// and gives up once that has taken nothing for 5 s; see also [WithCloseTimeout]. If it drops
// a frame it gives an error, and the peer sees a reset.
//
// The last frames arrive even if the peer is still sending. For that the socket may stay
// open after Close has returned, discarding input, until the peer has them.
func (c *Conn) Close() error {
	c.cfg.simEnter("close a connection")
	return c.close(defaultCloseTimeout)
}

// close is Close, for a peer that may take nothing for as long as maxStall.
func (c *Conn) close(maxStall time.Duration) error {
	c.mu.Lock()
	again := c.closing
	c.closing = true
	queued := c.queued()
	if c.out != nil {
		c.out.room.WakeAll()
	}
	c.mu.Unlock()
	if queued {
		c.flushLast(maxStall)
	}
	c.mu.Lock()
	linger := c.mustLinger()
	c.mu.Unlock()
	var err error
	if linger {
		err = c.closeAndLinger()
	} else {
		err = c.abort(errClosed)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case again:
		return errClosed
	case c.cold.lost:
		return c.cold.writeErr
	}
	return err
}

// flushLast waits until the queue is written, or the connection has been given up.
func (c *Conn) flushLast(maxStall time.Duration) {
	if d := c.cfg.closeTimeout; d > 0 {
		defer time.AfterFunc(d, c.cfg.sim.SimGo(func() {
			_ = c.abort(fmt.Errorf("%w with frames unsent: %w", errClosed, xtc.ErrTimeout))
		})).Stop()
	} else {
		c.watchdog().closing(maxStall)
	}
	if q, err := c.takeTurn(context.Background(), true); err == nil {
		c.drain(q, false)
	}
}

// CloseWrite writes the queued frames and then ends the stream in this
// direction. The peer receives [io.EOF], and may still send.
func (c *Conn) CloseWrite(ctx context.Context) error {
	c.cfg.simEnter("end a stream")
	half, ok := c.nc.(halfCloser)
	if !ok {
		return fmt.Errorf("xnet: half-close of %T: %w", c.nc, errors.ErrUnsupported)
	}
	q, err := c.takeTurn(ctx, false)
	if err != nil {
		return err
	}
	defer c.drain(q, false)
	c.failWrites(errClosed)
	return half.CloseWrite()
}

// abort closes the connection at once. Sends fail with cause from then on. If that drops
// queued frames, the peer is reset, since a clean end would say that it has had them all.
func (c *Conn) abort(cause error) error {
	c.mu.Lock()
	cutOutput := c.queued()
	c.mu.Unlock()
	if !c.markClosed(cause) {
		return nil
	}
	return c.closeStream(cutOutput)
}

// dropPeer is abort for a peer that this side gives up on. Receives report cause too.
func (c *Conn) dropPeer(cause error, reset bool) {
	c.mu.Lock()
	if !c.closed {
		c.ensureCold().dropCause = cause
	}
	reset = reset || c.queued()
	c.mu.Unlock()
	if c.markClosed(cause) {
		_ = c.closeStream(reset) // cause says more
	}
}

// closedErr returns the error of a closed connection. The caller holds c.mu.
func (c *Conn) closedErr() error { return cmp.Or(c.ensureCold().dropCause, errClosed) }

// markClosed closes c for its users. It reports true to the one caller that must then see
// to closeStream.
func (c *Conn) markClosed(cause error) bool {
	c.failWrites(cause)
	c.mu.Lock()
	again, pm := c.closed, c.pump
	c.closed = true
	c.cold.readers.WakeAll()
	if !c.reading {
		c.dropInput()
	}
	c.mu.Unlock()
	if again {
		return false
	}
	if w := c.timeouts.Load(); w != nil {
		w.stop()
	}
	if pm != nil {
		pm.halt(cause)
	}
	return true
}

func (c *Conn) closeStream(reset bool) error {
	c.mu.Lock()
	reset = reset || c.relayed
	c.mu.Unlock()
	if reset {
		c.setLinger(0)
	}
	c.io.OnClose()
	if reset && c.layered() {
		err := c.socket().Close() // first, or TLS would tell the peer that the stream is whole
		_ = c.nc.Close()
		return err
	}
	return c.nc.Close()
}

// setLinger is [net.TCPConn.SetLinger], if the socket has that.
func (c *Conn) setLinger(sec int) {
	if s, ok := c.socket().(interface{ SetLinger(sec int) error }); ok {
		_ = s.SetLinger(sec) // fails only if the connection has ended already
	}
}

// awaitDelivery gives the peer a while to get what has been written, before a reset.
func (c *Conn) awaitDelivery(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.cfg.closeTimeout, defaultCloseTimeout))
	defer cancel()
	for d := firstPoll; core.Err(ctx) == nil; d = backoff.Next(d, firstPoll, lastPoll) {
		if _, out, _ := c.unsafeBacklog(); out == 0 {
			return
		}
		pause(ctx, c.cfg.sim, d, "the peer to get the last bytes")
	}
}
