package xnet

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"syscall"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/xtc"
)

// maxFDs is the most descriptors that Linux passes in one message.
const maxFDs = 253

// WithMaxFDs lets a Unix connection receive up to n descriptors with each frame,
// from 0 to 253, through [Conn.RecvFrameFDs]. Such a connection cannot be pumped.
// The default is 0: the kernel closes whatever a peer sends.
func WithMaxFDs(n int) Option { return func(c *config) { c.maxFDs = n } }

// Cred names a process of the operating system, and its effective user and group.
type Cred struct {
	PID, UID, GID int
	_             struct{}
}

// PeerCred returns who was at the other end when it connected or began to listen,
// as the kernel vouches. It gives [errors.ErrUnsupported] unless c is a plain
// Unix socket on Linux.
func (c *Conn) PeerCred() (Cred, error) {
	sock, err := c.unixSocket("peer credentials")
	if err != nil {
		return Cred{}, err
	}
	pid, uid, gid, err := poll.PeerCred(sock)
	if err != nil {
		return Cred{}, c.orClosed(err)
	}
	return Cred{PID: pid, UID: uid, GID: gid}, nil
}

// unixSocket returns c's socket, if that is a plain Unix one, for the feature called what.
func (c *Conn) unixSocket(what string) (syscall.RawConn, error) {
	if _, unix := c.nc.(*net.UnixConn); unix {
		if sock, err := c.io.Socket(); err == nil {
			return sock, nil
		}
	}
	return nil, fmt.Errorf("xnet: %s need a plain Unix socket on Linux: %w", what, errors.ErrUnsupported)
}

// SendFrameFDs is [Conn.SendFrame] that passes copies of the files' descriptors
// with the frame. The files stay the caller's, who may close them on return.
//
// Over 253 files, or more in flight than the kernel allows, give [xtc.ErrLimit].
// Anything but a plain Unix socket on Linux gives [errors.ErrUnsupported].
func (c *Conn) SendFrameFDs(ctx context.Context, b []byte, files ...*os.File) error {
	sock, err := c.unixSocket("descriptors")
	switch {
	case err != nil:
		return err
	case len(files) == 0:
		return c.SendFrame(ctx, b)
	case len(files) > maxFDs:
		return fmt.Errorf("xnet: %d descriptors with a frame, limit %d: %w", len(files), maxFDs, xtc.ErrLimit)
	case slices.Contains(files, nil):
		return errs.Invalidf("xnet: nil file")
	case len(b) > c.cfg.maxFrame:
		return tooLarge(uint64(len(b)), c.cfg.maxFrame)
	}
	q, err := c.takeTurn(ctx, false)
	if err != nil {
		return err
	}
	defer c.drain(q, false)
	meter.FrameSent(len(b))

	// The write with the descriptors holds no byte of another frame, which is how
	// the receiver knows whose they are.
	vec := [][]byte{binary.BigEndian.AppendUint32(nil, uint32(len(b))), b}
	q.ioWatch = ioWatch{ctx: ctx, target: c, dir: outbound}
	n, err := poll.WriteRights(sock, vec, files, &q.ioWatch)
	switch _, err = q.ioWatch.finish(err); {
	case errors.Is(err, syscall.ETOOMANYREFS):
		return fmt.Errorf("%w: %w", xtc.ErrLimit, err)
	case err != nil:
		return c.orClosed(err)
	case n == prefixLen+len(b):
		return nil
	}
	q.add(vec[0][min(n, prefixLen):])
	q.add(b[max(n-prefixLen, 0):])
	if _, err = c.write(ctx, q, true); err != nil {
		_ = c.abort(errAfterPartialSend(err))
	}
	return err
}

// RecvFrameFDs is [Conn.RecvFrame] that also returns the descriptors that were
// sent with that frame, in order. They are close-on-exec, and the caller must
// close them. It needs [WithMaxFDs], and may be mixed with RecvFrame and Read,
// which close the descriptors of what they return.
//
// If there were more than that option allows, or than this process can open, all
// are closed, and the payload is returned with [xtc.ErrLimit]. Later frames are
// not affected.
func (c *Conn) RecvFrameFDs(ctx context.Context) (xtc.Buf, []*os.File, error) {
	_, err := c.unixSocket("descriptors")
	err = cmp.Or(err, core.Err(ctx))
	if err == nil && c.cfg.maxFDs == 0 {
		err = errs.Invalidf("xnet: receiving descriptors needs WithMaxFDs")
	}
	if err != nil {
		return xtc.Buf{}, nil, err
	}
	r, err := c.lockRead(ctx, nil)
	if err != nil {
		return xtc.Buf{}, nil, err
	}
	defer c.unlockRead()
	frame, err := c.recv(ctx, r, false)
	if err != nil {
		return xtc.Buf{}, nil, err
	}
	set := r.fds.take(&c.dec)
	if set.lost {
		err = fmt.Errorf("xnet: a frame had over %d descriptors, or more than can be opened: %w", c.cfg.maxFDs, xtc.ErrLimit)
	}
	return frame.Move(), set.files, err
}

// An fdQueue holds the descriptors of frames that were read and not yet received.
// It belongs to the reader, and is nil unless the connection takes descriptors.
//
// A read happens only when no whole frame is waiting. So what is held by then
// belongs to the first frame, and only the last read's may belong to another.
type fdQueue struct {
	reader       poll.RightsReader
	limit        int
	first, fresh fdSet
}

// An fdSet is the descriptors of one frame.
type fdSet struct {
	files []*os.File
	lost  bool // some were, and so the rest have been closed
}

func (s *fdSet) add(more fdSet, limit int) {
	s.files = append(s.files, more.files...)
	if s.lost || more.lost || len(s.files) > limit {
		s.close()
		s.lost = true
	}
}

func (s *fdSet) close() {
	for _, f := range s.files {
		f.Close()
	}
	*s = fdSet{}
}

// An fdSocket is a transport whose reads keep the descriptors that come with the bytes.
type fdSocket struct {
	transport.Transport
	sock syscall.RawConn
	fds  fdQueue
}

// acceptFDs makes the transport of a new connection an fdSocket, if it can be one.
func (c *Conn) acceptFDs() {
	if sock, err := c.unixSocket("descriptors"); err == nil {
		s := &fdSocket{Transport: c.io, sock: sock, fds: fdQueue{limit: c.cfg.maxFDs}}
		c.io, c.ensureCold().fds = s, &s.fds
	}
}

func (s *fdSocket) Read(p []byte, b poll.Blocker) (int, error) {
	q := &s.fds
	q.promote()
	n, files, lost, err := q.reader.Read(s.sock, p, q.limit, b)
	q.fresh.add(fdSet{files, lost}, q.limit)
	return n, err
}

func (s *fdSocket) Fill(in transport.Input, b poll.Blocker) (n int, more bool, err error) {
	return transport.Fill(in, func(p []byte) (int, error) { return s.Read(p, b) })
}

func (q *fdQueue) promote() {
	q.first.add(q.fresh, q.limit)
	q.fresh = fdSet{}
}

// take returns the descriptors of what has just been taken out of d. Those of
// the last read go with its last byte.
func (q *fdQueue) take(d *decoder) (set fdSet) {
	if q == nil {
		return set
	}
	if d.start == d.end {
		q.promote()
	}
	set, q.first = q.first, fdSet{}
	return set
}

// discard is take for a caller that does not want them.
func (q *fdQueue) discard(d *decoder) {
	set := q.take(d)
	set.close()
}
