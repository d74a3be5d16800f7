package xnet

import (
	"context"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// bulkBlock is what a raw pump reads into while reads fill a block.
const bulkBlock = 64 << 10

// PumpRaw is [Conn.Pump] for a protocol that does not use frames. Each message
// has the bytes of one read, from 1 to 64 KiB, in the very buffer that they were
// read into. It starts with any bytes that have been read ahead.
//
// However short a Buf is, it keeps its block of 16 or 64 KiB alive, so copy what
// is to be kept for long. The window counts messages, and [WithPumpBytes] their blocks.
//
// If a frame has been begun that must be finished with RecvFrame, the error is
// [xtc.ErrInvalid]. It comes in [Closed] if another reader was still at work.
func (c *Conn) PumpRaw(to proc.PID, window int) (stop func(), err error) {
	return c.startPump(to, window, true)
}

// WriteOwned is [Conn.SendFrameOwned] with no prefix: it queues b for the raw
// stream, in order with every other send, and consumes it unless it gives an error.
//
// [WithMaxFrame] does not apply. Against [WithSendQueue], b counts with its capacity.
func (c *Conn) WriteOwned(ctx context.Context, b xtc.Buf) error {
	c.cfg.simEnter("queue a write")
	return c.sendOwned(ctx, item{frame: b, raw: true})
}

// insideFrame says whether a prefix has been taken from the stream and its payload
// not yet received. The caller is the reader, or holds c.mu while there is none.
func (c *Conn) insideFrame(r *coldState) bool {
	return c.dec.size > 0 || r != nil && r.undelivered != nil
}

func errInsideFrame() error { return errs.Invalidf("xnet: a raw read inside a frame") }

// all is next for a raw stream: it returns whatever has been read.
func (d *decoder) all() (chunk xtc.Buf, ok bool) {
	if d.start == d.end {
		return xtc.Buf{}, false
	}
	chunk = d.buf.Slice(int(d.start), int(d.end))
	d.afterLarge = d.end-d.start >= blockSize
	d.buf, d.start, d.end = xtc.Buf{}, 0, 0
	return chunk, true
}

// A rawInput is a decoder that gives each read a new block.
type rawInput struct{ *decoder }

func (d rawInput) Space() []byte {
	if d.afterLarge {
		d.moveTo(bulkBlock)
	} else {
		d.moveTo(blockSize)
	}
	return d.buf.Bytes()
}

// nextInput returns the next frame or, if raw is set, the next bytes.
func (c *Conn) nextInput(raw bool) (b xtc.Buf, ok bool, err error) {
	if raw {
		b, ok = c.dec.all()
		return b, ok, nil
	}
	if b, ok, err = c.dec.next(c.cfg.maxFrame); ok {
		meter.FrameReceived(b.Len())
		if b.Len() > unbudgeted && c.cfg.budget != nil {
			c.mu.Lock()
			c.dropClaim()
			c.mu.Unlock()
		}
	}
	return b, ok, err
}

// input returns where the next read goes, after nextInput has found nothing.
func (c *Conn) input(raw bool) transport.Input {
	if raw {
		return rawInput{&c.dec}
	}
	return &c.dec
}
