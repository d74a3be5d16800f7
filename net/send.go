package xnet

import (
	"context"
	"encoding/binary"
	"fmt"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/xtc"
)

// SendFrame is [Conn.SendFramev] with one piece.
func (c *Conn) SendFrame(ctx context.Context, b []byte) error { return c.SendFramev(ctx, b) }

// SendFramev sends any number of pieces as one frame, after the frames already
// queued, and returns when the kernel has taken it all. The pieces are not
// changed, nor copied on a socket. For a stream such as TLS, they are gathered
// into writes of at least 64 KiB.
//
// A send that ends with its frame partly written closes the connection, since
// the peer could not find the next frame.
func (c *Conn) SendFramev(ctx context.Context, pieces ...[]byte) error {
	c.cfg.simEnter("send a frame")
	var size uint64
	for _, p := range pieces {
		size += uint64(len(p))
	}
	if size > uint64(c.cfg.maxFrame) {
		return tooLarge(size, c.cfg.maxFrame)
	}
	q, err := c.takeTurn(ctx, false)
	if err != nil {
		return err
	}
	defer c.drain(q, false)
	meter.FrameSent(int(size))
	q.packed = binary.BigEndian.AppendUint32(q.packed[:0], uint32(size))
	q.add(q.packed)
	for _, p := range pieces {
		q.add(p)
	}
	n, err := c.write(ctx, q, true)
	if err != nil && (n > 0 || c.layered()) {
		_ = c.abort(errAfterPartialSend(err))
	}
	return err
}

// errAfterPartialSend is the error of later sends, which must not pass for their own timeout.
func errAfterPartialSend(err error) error {
	return fmt.Errorf("%w after a failed send: %s", errClosed, err.Error())
}

// SendFrameOwned queues b as one frame, so that many frames leave in one system
// call. Those that a Handler queues leave once it has handled its waiting mail.
// Payloads of up to 256 bytes that leave together are packed into one piece,
// which is quicker for the kernel. Others are not copied, except by the kernel (see
// [WithZeroCopy]) and when under 4 KiB and stuck behind many more.
//
// It consumes b, unless it gives an error. It waits while the queue is full; see
// [WithSendQueue].
// If a write fails, the queued frames are dropped, and later sends,
// [Conn.Flush] and [Conn.Close] report why.
func (c *Conn) SendFrameOwned(ctx context.Context, b xtc.Buf) error {
	c.cfg.simEnter("queue a frame")
	return c.sendOwned(ctx, item{frame: b})
}

func (c *Conn) sendOwned(ctx context.Context, it item) error {
	size := it.frame.Len()
	if size > c.cfg.maxFrame && !it.raw {
		return tooLarge(uint64(size), c.cfg.maxFrame)
	}
	if err := core.Err(ctx); err != nil {
		return err
	}
	q, err := c.enqueue(ctx, it, size)
	if q == nil {
		return err
	}
	if p := core.From(ctx); p != nil && c.io.NonBlocking() {
		p.Loop().Submit(ctx, &q.task)
	} else {
		go c.cfg.sim.SimGo(func() { q.flush(true) })()
	}
	return nil
}

// Flush waits until the kernel has taken every frame queued so far, and reports
// the failure of any. If ctx ends first, the frames stay queued.
func (c *Conn) Flush(ctx context.Context) error {
	c.cfg.simEnter("flush")
	q, err := c.takeTurn(ctx, false)
	if err == nil {
		c.drain(q, false)
	}
	return err
}

// Write writes p to the raw stream, with no prefix, after the queued frames.
func (c *Conn) Write(p []byte) (int, error) {
	c.cfg.simEnter("write")
	ctx := context.Background()
	q, err := c.takeTurn(ctx, false)
	if err != nil {
		return 0, err
	}
	defer c.drain(q, false)
	q.add(p)
	return c.write(ctx, q, true)
}

// write writes and empties q.vec, for q's owner. Unless wait is set, it gives
// poll.ErrAgain rather than wait.
func (c *Conn) write(ctx context.Context, q *sendQueue, wait bool) (n int, err error) {
	if !wait {
		n, err = q.send(nil)
		c.writeProgress(false)
	} else {
		g := &q.ioWatch
		*g = ioWatch{ctx: ctx, target: c, dir: outbound}
		n, err = q.send(q)
		q.blocked.Store(false)
		_, err = g.finish(err)
	}
	clear(q.vec)
	q.vec, q.lend = q.vec[:0], false
	if err != nil && err != poll.ErrAgain {
		err = c.orClosed(err)
	}
	return n, err
}

// send writes q.vec to the transport.
func (q *sendQueue) send(b poll.Blocker) (int, error) {
	if q.lend {
		return q.zc.Lend(q.vec, b)
	}
	return q.c.io.Write(q.vec, b)
}

// Blocking is the ioWatch's, and also tells senders that the queue is held up.
func (q *sendQueue) Blocking() {
	q.blocked.Store(true)
	q.ioWatch.Blocking()
}
