package xnet

import (
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/uring"
	"github.com/goxtc/goxtc/internal/zerocopy"
)

// WithIOUring makes a TCP connection receive through io_uring. Together with
// [WithZeroCopy], it also lends payloads with SEND_ZC instead of MSG_ZEROCOPY.
// It needs Linux 6.0. Wherever it cannot be used the connection works as usual,
// and [Conn.IOUring] says why. Measure before choosing it: see docs/zerocopy.md.
//
// All connections that are given the same Option value share one ring, which
// has a thread of its own while any of them uses it. From its first read on,
// each uses one more descriptor and 128 KiB of buffers, and reads that far ahead.
func WithIOUring() Option {
	shared := new(sharedRing)
	return func(c *config) { c.ring = shared }
}

var errNoRing = errors.New("xnet: io_uring is off: WithIOUring was not given")

// IOUring returns nil if c receives through io_uring, and otherwise says why
// not. The error matches [errors.ErrUnsupported] if the system or the stream
// cannot do it. A lack of memory or descriptors shows after the first read.
func (c *Conn) IOUring() error {
	s := c.ring()
	switch {
	case c.cfg.ring == nil:
		return errNoRing
	case s != nil:
		return s.in.whyOff()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.rare != nil && c.rare.ringErr != nil {
		return ringOff(c.rare.ringErr)
	}
	return ringOff(fmt.Errorf("it needs a TCP socket on Linux: %w", errors.ErrUnsupported))
}

func ringOff(cause error) error { return fmt.Errorf("xnet: io_uring is off: %w", cause) }

// A sharedRing is open while it has users: connections that have read or lent,
// and what they have in flight, which may outlive them. An unused Conn holds
// nothing, since package xtls takes its socket and never closes the Conn.
type sharedRing struct {
	mu    sync.Mutex
	ring  *uring.Ring
	users int
	works bool // a ring has been made before
}

// check says why there can be no ring, or nil.
func (s *sharedRing) check() error {
	s.mu.Lock()
	works := s.works
	s.mu.Unlock()
	if works {
		return nil
	}
	_, err := s.acquire()
	if err == nil {
		s.release()
	}
	return err
}

func (s *sharedRing) acquire() (ring *uring.Ring, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users == 0 {
		// SendZC came with multishot receive, for which the kernel has no probe.
		if s.ring, err = uring.New(uring.Config{Allow: []uring.Code{uring.Recv, uring.PollAdd, uring.SendZC}}); err != nil {
			return nil, err
		}
	}
	s.users++
	s.works = true
	return s.ring, nil
}

// retain adds a user, on behalf of one that it has.
func (s *sharedRing) retain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users++
}

func (s *sharedRing) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users == 0 {
		go s.ring.Close() // the caller may be a completion, which Close waits for
		s.ring = nil
	}
}

// A ringSocket stands in for the RawConn of a connection that uses io_uring.
type ringSocket struct {
	ringSender
	in ringReceiver
}

var _ zerocopy.Sender = (*ringSocket)(nil)

func (s *ringSocket) SetReadDeadline(t time.Time) { s.in.setDeadline(t) }

// Close is called once. It does not wait for what is in flight.
func (s *ringSocket) Close() {
	s.stopLending()
	s.in.close()
}

// ringing returns what is to be c's RawConn.
func (c *Conn) ringing(raw syscall.RawConn) syscall.RawConn {
	shared := c.cfg.ring
	if _, tcp := c.nc.(*net.TCPConn); !tcp || shared == nil {
		return c.cfg.lending(c.nc, raw)
	}
	if err := shared.check(); err != nil {
		c.mu.Lock()
		c.more().ringErr = err
		c.mu.Unlock()
		return c.cfg.lending(c.nc, raw)
	}
	return &ringSocket{
		ringSender: ringSender{RawConn: raw, shared: shared, cfg: c.cfg.zeroCopy},
		in:         ringReceiver{shared: shared, changed: make(chan struct{}, 1)},
	}
}

// ring returns nil unless c uses io_uring.
func (c *Conn) ring() *ringSocket {
	s, _ := c.raw.(*ringSocket)
	return s
}

// receiver returns nil unless c's reader must read through io_uring.
func (c *Conn) receiver() *ringReceiver {
	if s := c.ring(); s != nil && s.in.start(s.RawConn) {
		return &s.in
	}
	return nil
}
