package xnet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"syscall"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// A send that never has to wait looks at its context this often.
	fileChunk = 2 << 20
	// copyChunk is the buffer for bytes that must pass through user space.
	copyChunk = 64 << 10
)

// A Transfer says which way bytes went.
type Transfer struct {
	Direct int64 // moved inside the kernel, by sendfile or splice
	Copied int64 // read into user space and written
	// Fallback is why the kernel's path is not in use, or nil if it is. It matches
	// [errors.ErrUnsupported] if the system, the stream or the file has none.
	Fallback error
	_        struct{}
}

// SendFile writes n bytes of f, from offset off, to the raw stream after the
// queued frames, and returns how many it wrote. It neither uses nor moves f's
// own offset, so many connections may send one file at once.
//
// On Linux, over a plain socket or kernel TLS, the bytes never enter user space.
// Otherwise they are read and written; [Conn.SendFileStats] tells which. The
// kernel may read the file until the peer has the bytes, so replace a file that
// is being served rather than write to it.
//
// If the file ends early, the error matches [io.ErrUnexpectedEOF]. After that or
// the end of ctx the connection stays open, unless a layer such as TLS was cut short.
func (c *Conn) SendFile(ctx context.Context, f *os.File, off, n int64) (int64, error) {
	c.cfg.simEnter("send a file")
	if _, err := checkRegion(f, off, n); err != nil {
		return 0, err
	}
	q, err := c.takeTurn(ctx, false)
	if err != nil {
		return 0, err
	}
	defer c.drain(q, false)
	s := fileSend{c: c, q: q, f: f, off: off, end: off + n}
	err = s.run(ctx, nil)
	return s.off - off, err
}

// SendFileFrame sends one frame whose payload is head, which may be empty, and
// then n bytes of f from offset off, sent as by [Conn.SendFile]. The kernel's path
// needs f to be a [syscall.Conn], as an [*os.File] and the ReaderAt of an aio.File are.
//
// A file that is too short from the start gives [io.ErrUnexpectedEOF], and nothing
// is sent. A send that ends with its frame partly written, as when the file shrinks
// meanwhile, closes the connection.
func (c *Conn) SendFileFrame(ctx context.Context, head []byte, f io.ReaderAt, off, n int64) error {
	c.cfg.simEnter("send a file")
	size, err := checkRegion(f, off, n)
	if err != nil {
		return err
	}
	total := uint64(len(head)) + uint64(n)
	if total > uint64(c.cfg.maxFrame) {
		return tooLarge(total, c.cfg.maxFrame)
	}
	s := fileSend{c: c, f: f, off: off, end: off + n}
	if n > 0 && s.end > size { // devices and the like hold more than their size says
		if got, err := f.ReadAt(make([]byte, 1), s.end-1); got == 0 {
			return s.explain(err)
		}
	}
	if s.q, err = c.takeTurn(ctx, false); err != nil {
		return err
	}
	defer c.drain(s.q, false)
	meter.FrameSent(int(total))
	err = s.run(ctx, [][]byte{binary.BigEndian.AppendUint32(nil, uint32(total)), head})
	if err != nil && s.begun {
		_ = c.abort(errAfterPartialSend(err))
	}
	return err
}

// SendFileStats counts the bytes of files that c has sent. Fallback is about the
// latest send or, before the first, about the connection alone.
func (c *Conn) SendFileStats() Transfer {
	c.mu.Lock()
	files := c.ensureCold().files
	c.mu.Unlock()
	if files != nil {
		return *files
	}
	return Transfer{Fallback: c.io.WithWriteSocket(func(syscall.RawConn) error { return nil })}
}

// checkRegion checks the arguments of a send, and returns the size that the file is
// known to have.
func checkRegion(r io.ReaderAt, off, n int64) (int64, error) {
	f, isFile := r.(*os.File)
	if r == nil || isFile && f == nil {
		return 0, errs.Invalidf("xnet: nil file")
	}
	if off < 0 || n < 0 || n > math.MaxInt64-off {
		return 0, errs.Invalidf("xnet: no file has %d bytes at offset %d", n, off)
	}
	if !isFile {
		return 0, nil
	}
	info, err := f.Stat()
	if err != nil {
		return 0, fmt.Errorf("xnet: %w", err)
	}
	if info.Mode()&(os.ModeDir|os.ModeNamedPipe|os.ModeSocket) != 0 {
		return 0, errs.Invalidf("xnet: %q cannot be read at an offset", f.Name())
	}
	return info.Size(), nil
}

// A fileSend is one region on its way, sent by the owner of q.
type fileSend struct {
	c        *Conn
	q        *sendQueue
	f        io.ReaderAt
	off, end int64 // what is left
	begun    bool  // some byte has been written
	Transfer
}

// run sends head and then the region.
func (s *fileSend) run(ctx context.Context, head [][]byte) (err error) {
	defer s.record()
	core.Block(ctx) // the disk may be slow, however ready the socket is
	// Kernel TLS may first have to finish its handshake, so even asking can wait.
	_, err = s.withSocket(ctx, func(syscall.RawConn) (int, error) { return 0, nil })
	if err == nil && head != nil {
		if _, err := s.write(ctx, head, nil); err != nil {
			return err
		}
		head = nil
	}
	if err == nil {
		err = s.direct(ctx)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		s.Fallback = err
		err = s.copy(ctx, head)
	}
	return err
}

// withSocket calls f with the socket, until ctx ends.
func (s *fileSend) withSocket(ctx context.Context, f func(syscall.RawConn) (int, error)) (n int, err error) {
	if err := core.Err(ctx); err != nil {
		return 0, err
	}
	g := &s.q.ioWatch
	*g = ioWatch{ctx: ctx, target: s.c, dir: outbound}
	if !s.c.io.NonBlocking() {
		g.Blocking()
	}
	_, err = g.finish(s.c.io.WithWriteSocket(func(sock syscall.RawConn) (err error) {
		n, err = f(sock)
		return err
	}))
	if err != nil {
		err = s.c.orClosed(err)
	}
	return n, err
}

func (s *fileSend) direct(ctx context.Context) error {
	f, ok := s.f.(syscall.Conn)
	if !ok {
		return fmt.Errorf("xnet: %T has no descriptor: %w", s.f, errors.ErrUnsupported)
	}
	file, err := f.SyscallConn()
	for err == nil && s.off < s.end {
		var n int
		n, err = s.withSocket(ctx, func(sock syscall.RawConn) (int, error) {
			n, err := poll.SendFile(sock, file, s.off, int(min(s.end-s.off, fileChunk)), &s.q.ioWatch)
			return n, s.explain(err)
		})
		s.off += int64(n)
		s.Direct += int64(n)
	}
	return err
}

// copy reads and writes what is left. Any head leaves with the first piece.
func (s *fileSend) copy(ctx context.Context, head [][]byte) error {
	b := xtc.AllocUncleared(int(min(s.end-s.off, copyChunk)))
	defer b.Release()
	for ; s.off < s.end || head != nil; head = nil {
		if err := core.Err(ctx); err != nil {
			return err
		}
		p := b.Bytes()[:min(s.end-s.off, copyChunk)]
		n, readErr := s.f.ReadAt(p, s.off)
		if n == 0 && readErr != nil {
			return s.explain(readErr)
		}
		n, err := s.write(ctx, head, p[:n])
		s.off += int64(n)
		s.Copied += int64(n)
		if err != nil {
			return err
		}
	}
	return nil
}

// write writes head and body, and returns how much of body that was.
func (s *fileSend) write(ctx context.Context, head [][]byte, body []byte) (int, error) {
	skip := 0
	for _, p := range head {
		s.q.add(p)
		skip += len(p)
	}
	s.q.add(body)
	n, err := s.c.write(ctx, s.q, true)
	s.begun = s.begun || n > 0
	if err != nil && s.c.layered() {
		_ = s.c.abort(errAfterPartialSend(err))
	}
	return max(n-skip, 0), err
}

// explain returns what an error from the file means.
func (s *fileSend) explain(err error) error {
	if err != io.EOF {
		return err
	}
	name := "the file"
	if f, ok := s.f.(interface{ Name() string }); ok {
		name = fmt.Sprintf("file %q", f.Name())
	}
	return fmt.Errorf("xnet: %s ends before offset %d: %w", name, s.end, io.ErrUnexpectedEOF)
}

// record adds the send to the connection's counts, which are replaced whole so
// that a query need not hold the lock.
func (s *fileSend) record() {
	s.c.mu.Lock()
	defer s.c.mu.Unlock()
	r, sum := s.c.ensureCold(), s.Transfer
	if r.files != nil {
		sum.Direct += r.files.Direct
		sum.Copied += r.files.Copied
	}
	r.files = &sum
}
