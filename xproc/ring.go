package xproc

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"unsafe"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/xtc"
)

// Large frames cross through a ring of shared memory each way, which is quicker than the
// kernel's two copies. The pipe still orders everything and wakes the reader: it
// carries an empty frame, the real length, and then a word for each chunk. A chunk that
// finds the ring full follows its word on the pipe, so a writer waits only there.
//
// The reader copies each chunk out before anything looks at it, so neither side can change
// what the other holds.
const (
	minShared = 16 << 10
	ringSize  = 1 << 20
	maxChunk  = ringSize / 4
	onPipe    = 1 << 31 // in a chunk's word, beside its length

	// A region has a page for each ring's count, and then the rings.
	countsSize = 2 * 4096
	regionSize = countsSize + 2*ringSize
)

// A ring is one direction, as one side sees it.
type ring struct {
	data  []byte
	taken *atomic.Uint64 // bytes, counted by the reader for the writer
	at    uint64         // bytes that this side has put or taken
}

func ringOf(region []byte, i int) ring {
	return ring{
		data:  region[countsSize+i*ringSize:][:ringSize],
		taken: (*atomic.Uint64)(unsafe.Pointer(&region[i*countsSize/2])),
	}
}

// A ringConn is a node.Conn. Only Close ends a wait within a large frame.
type ringConn struct {
	*xnet.Conn
	in, out ring
	head    [12]byte // the writer's
	word    [4]byte  // the reader's

	mu    sync.RWMutex // held to touch the rings
	unmap func()       // nil once they are gone
}

// withRings returns c itself if there is no region.
func withRings(c *xnet.Conn, region []byte, parent bool) node.Conn {
	if region == nil {
		return c
	}
	r := &ringConn{Conn: c, out: ringOf(region, 0), in: ringOf(region, 1), unmap: func() { unmap(region) }}
	if !parent {
		r.in, r.out = r.out, r.in
	}
	return r
}

func (c *ringConn) Close() error {
	c.mu.Lock()
	if c.unmap != nil {
		c.unmap()
		c.unmap = nil
	}
	c.mu.Unlock()
	return c.Conn.Close()
}

func (c *ringConn) SendFramev(ctx context.Context, pieces ...[]byte) error {
	left := 0
	for _, p := range pieces {
		left += len(p)
	}
	if left > 0 && left < minShared || left > maxFrame {
		return c.Conn.SendFramev(ctx, pieces...)
	}
	src := cursor{rest: pieces}
	head := binary.BigEndian.AppendUint64(c.head[:0], uint64(left)) // its top half is the empty frame
	for {
		n := min(left, maxChunk)
		word := uint32(n)
		if !c.put(&src, n) {
			word |= onPipe
		}
		_, err := c.Write(binary.BigEndian.AppendUint32(head, word))
		for rest := n; word&onPipe != 0 && rest > 0 && err == nil; {
			part := src.next(rest)
			_, err = c.Write(part)
			rest -= len(part)
		}
		if left, head = left-n, head[:0]; err != nil || left == 0 {
			return err
		}
	}
}

// put copies n bytes to the ring, if it has room.
func (c *ringConn) put(src *cursor, n int) bool {
	c.mu.RLock()
	defer c.mu.RUnlock()
	r := &c.out
	if c.unmap == nil || r.at-r.taken.Load() > uint64(ringSize-n) {
		return false
	}
	for n > 0 {
		free := r.data[r.at%ringSize:]
		copied := copy(free, src.next(min(n, len(free))))
		r.at += uint64(copied)
		n -= copied
	}
	return true
}

func (c *ringConn) RecvFrame(ctx context.Context) (xtc.Buf, error) {
	frame, err := c.Conn.RecvFrame(ctx)
	if err != nil || frame.Len() > 0 {
		return frame, err
	}
	frame.Release()
	size, err := c.readWord()
	if err != nil {
		return xtc.Buf{}, err
	}
	if size > maxFrame {
		return xtc.Buf{}, fmt.Errorf("xproc: frame of %d bytes, limit %d: %w", size, maxFrame, xtc.ErrTooLarge)
	}
	frame = xtc.AllocUncleared(int(size))
	if err := c.fill(frame.Bytes()); err != nil {
		frame.Release()
		return xtc.Buf{}, err
	}
	return frame, nil
}

// fill reads the chunks of a frame.
func (c *ringConn) fill(dst []byte) error {
	for {
		word, err := c.readWord()
		switch n := min(len(dst), maxChunk); {
		case err != nil:
		case word&^onPipe != uint32(n):
			err = fmt.Errorf("%w: a chunk of %d bytes, not %d", node.ErrProtocol, word&^onPipe, n)
		case word&onPipe != 0:
			dst, err = dst[n:], c.readFull(dst[:n])
		default:
			dst, err = dst[n:], c.take(dst[:n])
		}
		if err != nil || len(dst) == 0 {
			return err
		}
	}
}

func (c *ringConn) take(dst []byte) error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if c.unmap == nil {
		return net.ErrClosed
	}
	r := &c.in
	n := copy(dst, r.data[r.at%ringSize:])
	copy(dst[n:], r.data)
	r.at += uint64(len(dst))
	r.taken.Store(r.at)
	return nil
}

func (c *ringConn) readWord() (uint32, error) {
	err := c.readFull(c.word[:])
	return binary.BigEndian.Uint32(c.word[:]), err
}

func (c *ringConn) readFull(dst []byte) error {
	_, err := io.ReadFull(c.Conn, dst)
	if err == io.EOF {
		return io.ErrUnexpectedEOF
	}
	return err
}

// A cursor reads pieces as one run of bytes, and does not change them.
type cursor struct {
	piece []byte
	rest  [][]byte
}

// next returns from 1 to n bytes, of which there must be some.
func (c *cursor) next(n int) (part []byte) {
	for len(c.piece) == 0 {
		c.piece, c.rest = c.rest[0], c.rest[1:]
	}
	n = min(n, len(c.piece))
	part, c.piece = c.piece[:n], c.piece[n:]
	return part
}
