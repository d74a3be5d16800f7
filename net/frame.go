package xnet

import (
	"encoding/binary"
	"fmt"
	"io"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/xtc"
)

const (
	prefixLen = 4

	// Small frames share a block, and so a read.
	blockSize = transport.BlockSize
	// Up to tinyFrame bytes fit in a Buf's own header. Copying them there is
	// cheaper than sharing the block, and leaves the block free.
	tinyFrame = 256
	// From largeFrame bytes on, a payload is read into a Buf of its own.
	largeFrame = blockSize / 2

	// A length prefix is only a claim. A payload's memory doubles as it fills, and gets its
	// whole size once one part in fullSizeRatio has arrived.
	fullSizeRatio = 4
	// One of up to similarRatio times an earlier payload may get it all at once; see maxAdvance.
	similarRatio = 16
)

// A decoder cuts a stream into frames. It does no I/O: its user calls next, and
// if that has no frame, reads into Space and calls Filled. So a read may be
// given up at any point and nothing is lost.
type decoder struct {
	buf        xtc.Buf // a block, or one large payload; past end it has an earlier owner's bytes
	start, end int32   // buf[start:end] has been read and not yet used
	size       int32   // of the large payload being read
	peak       int32   // the largest payload so far
	afterLarge bool    // the last frame was large, so the next is likely to be
	newBlock   bool    // no pump has counted buf against its window yet
}

// next returns the next frame if all of it has been read.
func (d *decoder) next(limit int) (frame xtc.Buf, ok bool, err error) {
	if d.size > 0 {
		if d.end-d.start < d.size {
			return xtc.Buf{}, false, nil
		}
		frame = d.buf
		*d = decoder{peak: max(d.peak, d.size), afterLarge: true}
		return frame, true, nil
	}
	if d.end-d.start < prefixLen {
		return xtc.Buf{}, false, nil
	}
	data := d.unread()
	claim := binary.BigEndian.Uint32(data)
	if uint64(claim) > uint64(limit) {
		return xtc.Buf{}, false, tooLarge(uint64(claim), limit)
	}
	n, data := int32(claim), data[prefixLen:]
	switch {
	case int(n) > len(data):
		if n >= largeFrame {
			d.start += prefixLen
			d.size = n
		}
		return xtc.Buf{}, false, nil
	case n <= tinyFrame:
		frame = xtc.Clone(data[:n])
		d.start += prefixLen + n
	default:
		from, to := d.start+prefixLen, d.start+prefixLen+n
		frame, d.buf = d.buf.Split(int(to))
		frame = frame.Slice(int(from), int(to))
		d.start, d.end = 0, d.end-to
	}
	d.afterLarge = n >= largeFrame
	d.trim()
	return frame, true, nil
}

// needsGrowth says whether a large payload must be moved to a larger buffer before the next
// read. That is left to the decoder's user, who may have to wait for the memory.
func (d *decoder) needsGrowth() bool { return d.size > 0 && (d.start > 0 || int(d.end) == d.buf.Len()) }

// Space returns where the next read goes, after next has found no frame. It is
// never empty, unless d needs growth.
func (d *decoder) Space() []byte {
	switch have := d.end - d.start; {
	case d.size > 0:
	case have == 0 && d.afterLarge:
		// Reading the prefix alone lets all of a large payload land in its Buf.
		d.moveTo(prefixLen)
	default:
		need := prefixLen
		if have >= prefixLen {
			need += int(binary.BigEndian.Uint32(d.unread()))
		}
		if int(d.start)+need > d.buf.Len() {
			d.moveTo(blockSize)
		}
	}
	return d.buf.Bytes()[d.end:]
}

// Missing returns how many more bytes next needs to get on with a partial frame, or 0.
func (d *decoder) Missing() int {
	have := int(d.end - d.start)
	switch {
	case d.size > 0:
		return int(d.size) - have
	case have == 0:
		return 0
	case have < prefixLen:
		return prefixLen - have
	}
	return prefixLen + int(binary.BigEndian.Uint32(d.unread())) - have
}

// Adopt takes over a block whose bytes from start to end come next, instead of
// a read. Nothing may be partial.
func (d *decoder) Adopt(block buf.Buf, start, end int32) {
	d.buf.Release()
	d.buf, d.start, d.end, d.newBlock = xtc.Buf(block), start, end, true
}

// Filled records that n bytes were read into Space.
func (d *decoder) Filled(n int) {
	d.end += int32(n)
	d.trim()
}

// allowedSize returns how much memory the large payload may have for what has arrived of it.
func (d *decoder) allowedSize() int {
	size, have := int64(d.size), int64(d.end-d.start)
	if size <= max(blockSize, fullSizeRatio*have) {
		return int(size)
	}
	return int(max(blockSize, min(2*have, (size+fullSizeRatio-1)/fullSizeRatio)))
}

// seenSimilar says whether the peer has finished a payload of this order of size before.
func (d *decoder) seenSimilar() bool { return d.size/similarRatio <= d.peak }

// moveTo moves the unread bytes to the start of a new buffer of n bytes.
func (d *decoder) moveTo(n int) {
	b := xtc.AllocUncleared(n)
	have := copy(b.Bytes(), d.unread())
	d.buf.Release()
	d.buf, d.start, d.end, d.newBlock = b, 0, int32(have), true
}

func (d *decoder) unread() []byte { return d.buf.Bytes()[d.start:d.end] }

// partial says whether anything has been read and not used.
func (d *decoder) partial() bool { return d.start < d.end || d.size > 0 }

// trim gives an empty block back, so that an idle connection holds none.
func (d *decoder) trim() {
	if !d.partial() {
		d.buf.Release()
		d.buf, d.start, d.end = xtc.Buf{}, 0, 0
	}
}

// take copies out bytes that were read ahead, for a reader of the raw stream.
func (d *decoder) take(p []byte) int {
	n := copy(p, d.unread())
	d.start += int32(n)
	d.trim()
	return n
}

// explain returns what it means that the stream ended here with err.
func (d *decoder) explain(err error) error {
	switch {
	case !d.partial():
		return err
	case err == io.EOF:
		return io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%w: %w", io.ErrUnexpectedEOF, err)
}

func (d *decoder) release() {
	d.buf.Release()
	*d = decoder{}
}
