package xnet

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/xtc"
)

// Relay forwards the raw streams of a and b to each other until both have ended,
// and then closes both. It starts with whatever has been read ahead and not
// received, so a proxy may first read a frame to choose where to connect.
//
// Between plain Linux sockets the bytes move by splice and never enter user space;
// that takes four more descriptors. Otherwise they are copied. The results say which.
//
// The end of one stream is passed on as a half-close, and the other flows on. If a
// write or half-close fails, the other has 5 s, or [WithCloseTimeout], to finish. A failed
// read or the end of ctx ends both at once.
//
// After any failure both are reset, so that no peer takes a cut stream for a whole one.
// That includes a timeout, a Close of either, and the program's end. Unless ctx has ended,
// each that is still open first has as long again to get what was forwarded to it.
//
// If either is pumped, Relay gives [xtc.ErrInvalid] and leaves both as they were.
func Relay(ctx context.Context, a, b *Conn) (aToB, bToA Transfer, err error) {
	if a == nil || b == nil || a == b {
		return aToB, bToA, errs.Invalidf("xnet: a relay needs two connections")
	}
	a.cfg.simEnter("relay")
	if a.pumped() || b.pumped() {
		return aToB, bToA, errPumped()
	}
	// The goroutines must not pass for the caller's process, so ctx is not theirs.
	inner, cancel := context.WithCancel(context.Background())
	defer cancel()
	r := &relay{loop: cmp.Or(a.cfg.sim, b.cfg.sim), cancel: cancel}
	there, back := &flow{src: a, dst: b}, &flow{src: b, dst: a}
	if err = core.Err(ctx); err == nil {
		a.setRelayed(true)
		b.setRelayed(true)
		go r.loop.SimGo(func() { r.run(inner, there) })()
		go r.loop.SimGo(func() { r.run(inner, back) })()
		err = r.wait(ctx)
	}
	for _, c := range []*Conn{a, b} {
		if err != nil {
			c.awaitDelivery(ctx)
			c.dropPeer(errClosed, true)
			continue
		}
		c.setRelayed(false)
		if closeErr := c.Close(); closeErr != errClosed {
			err = closeErr
		}
	}
	return there.Transfer, back.Transfer, err
}

// setRelayed says whether any close of c is to be a reset. The kernel is told too, as it is
// what closes the socket if the program dies.
func (c *Conn) setRelayed(on bool) {
	c.mu.Lock()
	c.relayed = on
	c.mu.Unlock()
	if on {
		c.setLinger(0)
	} else {
		c.setLinger(-1)
	}
}

// A relay is what the two flows of a Relay share.
type relay struct {
	loop   *core.Loop
	cancel context.CancelFunc

	mu      sync.Mutex
	changed core.WaitList
	ended   int
	err     error // the first
	grace   *time.Timer
}

// wait returns once both flows have ended.
func (r *relay) wait(ctx context.Context) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for {
		err := waitIn(ctx, &r.changed, r.loop, &r.mu, "a relay to end", func() bool { return r.ended == 2 })
		if err == nil {
			break
		}
		r.err, ctx = cmp.Or(r.err, err), context.Background()
		r.cancel()
	}
	if r.grace != nil {
		r.grace.Stop()
	}
	return r.err
}

func (r *relay) run(ctx context.Context, f *flow) {
	err := f.run(ctx)
	var halfCloseErr error // why the peer does not know that the stream has ended
	if err == nil {
		halfCloseErr = f.dst.CloseWrite(ctx)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.err = cmp.Or(r.err, err)
	r.ended++
	r.changed.WakeAll()
	switch {
	case r.ended == 2:
	case f.refused || halfCloseErr != nil:
		// A peer that stopped reading may have sent its answer first.
		r.grace = time.AfterFunc(cmp.Or(f.dst.cfg.closeTimeout, defaultCloseTimeout), r.loop.SimGo(func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.err = cmp.Or(r.err, halfCloseErr)
			r.cancel()
		}))
	case err != nil:
		r.cancel()
	}
}

// A flow is one direction of a relay.
type flow struct {
	src, dst *Conn
	in       *coldState // src's
	refused  bool       // it was a write that failed
	Transfer
}

// run forwards src's stream, and returns nil at its end.
func (f *flow) run(ctx context.Context) (err error) {
	if f.in, err = f.src.lockRead(ctx, nil); err != nil {
		return err
	}
	defer f.src.unlockRead()
	if err = f.backlog(ctx); err == nil {
		err = f.splice(ctx)
	}
	if f.Fallback != nil {
		err = f.copy(ctx)
	}
	if err != io.EOF || f.refused {
		return err
	}
	f.in.readErr = err
	return f.confirmEnd(ctx)
}

// writeGrace is far longer than a write takes to fail on a connection that was reset.
const writeGrace = time.Second

// confirmEnd returns nil if src's stream really ended. The kernel tells only one call of a
// reset, and if that was the other flow's write, the reader sees a clean end.
func (f *flow) confirmEnd(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, writeGrace)
	defer cancel()
	_ = f.src.Flush(ctx) // waits for that write
	if err := f.src.orClosed(io.EOF); err != io.EOF {
		return err
	}
	return nil
}

// backlog forwards what has been read ahead, with the prefixes that were taken off.
func (f *flow) backlog(ctx context.Context) error {
	var pieces [][]byte
	prefix := func(n int) { pieces = append(pieces, binary.BigEndian.AppendUint32(nil, uint32(n))) }
	if frame, ok := f.in.takeUndelivered(); ok {
		defer frame.Release()
		prefix(frame.Len())
		pieces = append(pieces, frame.Bytes())
	}
	d := &f.src.dec
	defer func() {
		f.src.mu.Lock()
		defer f.src.mu.Unlock()
		f.src.dropInput()
	}()
	if d.size > 0 {
		prefix(int(d.size))
	}
	if pieces == nil && !d.partial() {
		return nil
	}
	return f.write(ctx, append(pieces, d.unread())...)
}

// splice forwards until the stream ends, or sets f.Fallback.
func (f *flow) splice(ctx context.Context) error {
	from, err := f.src.io.SpliceSource()
	to, dstErr := f.dst.io.Socket()
	if f.Fallback = cmp.Or(err, dstErr); f.Fallback != nil {
		return nil
	}
	pipe, err := poll.NewPipe()
	if err != nil {
		f.Fallback = fmt.Errorf("xnet: %w", err)
		return nil
	}
	defer pipe.Close()
	for f.in.readErr == nil {
		g := &f.in.readWatch
		*g = ioWatch{ctx: ctx, target: f.src, dir: inbound}
		f.src.beginRead()
		n, err := pipe.Fill(from, g)
		f.src.endRead(n)
		if _, err = g.finish(err); errors.Is(err, errors.ErrUnsupported) {
			f.Fallback = fmt.Errorf("xnet: %w", err)
			return nil
		} else if err != nil {
			return f.src.orClosed(err)
		}
		if err := f.inTurn(ctx, func(q *sendQueue) error { return f.drain(ctx, q, pipe, to, n) }); err != nil {
			return err
		}
	}
	return f.in.readErr
}

func (f *flow) drain(ctx context.Context, q *sendQueue, pipe *poll.Pipe, to syscall.RawConn, n int) error {
	q.ioWatch = ioWatch{ctx: ctx, target: f.dst, dir: outbound}
	n, err := pipe.Drain(to, n, &q.ioWatch)
	f.Direct += int64(n)
	if _, err = q.ioWatch.finish(err); err != nil {
		return f.dst.orClosed(err)
	}
	return nil
}

func (f *flow) copy(ctx context.Context) error {
	b := xtc.AllocUncleared(copyChunk)
	defer b.Release()
	for f.in.readErr == nil {
		n, err := f.src.read(ctx, f.in, f.src.into(b.Bytes()))
		if n > 0 {
			err = cmp.Or(f.write(ctx, b.Bytes()[:n]), err)
		}
		if err != nil {
			return err
		}
	}
	return f.in.readErr
}

func (f *flow) write(ctx context.Context, pieces ...[]byte) error {
	return f.inTurn(ctx, func(q *sendQueue) error {
		for _, p := range pieces {
			q.add(p)
		}
		n, err := f.dst.write(ctx, q, true)
		f.Copied += int64(n)
		return err
	})
}

// inTurn calls write as the owner of dst's queue.
func (f *flow) inTurn(ctx context.Context, write func(*sendQueue) error) error {
	q, err := f.dst.takeTurn(ctx, false)
	if err == nil {
		err = write(q)
		f.dst.drain(q, false)
	}
	f.refused = err != nil
	return err
}
