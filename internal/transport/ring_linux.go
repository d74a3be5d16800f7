package transport

import (
	"errors"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/uring"
)

// A SharedRing is the io_uring of many connections. It is open while it has users:
// connections that have read or lent, and what they have in flight, which may outlive them.
// An unused connection holds nothing, since package xtls takes its socket and never closes it.
type SharedRing struct {
	mu    sync.Mutex
	ring  *uring.Ring
	users int
	works bool // a ring has been made before
}

// check says why there can be no ring, or nil.
func (s *SharedRing) check() error {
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

func (s *SharedRing) acquire() (ring *uring.Ring, err error) {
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
func (s *SharedRing) retain() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.users++
}

func (s *SharedRing) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users == 0 {
		go s.ring.Close() // the caller may be a completion, which Close waits for
		s.ring = nil
	}
}

// ringRefused is the transport that a connection gets when the system allows no io_uring.
type ringRefused struct {
	Transport
	err error
}

func (r *ringRefused) RingErr() error { return r.err }

// A ringSocket receives through io_uring from its first read on. If that cannot start, for want
// of memory or descriptors, it reads as a plain socket does.
type ringSocket struct {
	plainSocket
	in  ringReceiver
	out ringLender
}

func newRingSocket(raw syscall.RawConn, cfg Config) *ringSocket {
	return &ringSocket{
		plainSocket: plainSocket{raw: raw},
		in:          ringReceiver{shared: cfg.Ring, changed: make(chan struct{}, 1)},
		out:         ringLender{raw: raw, shared: cfg.Ring, limits: cfg.Lend},
	}
}

func (s *ringSocket) Read(p []byte, b poll.Blocker) (int, error) {
	if !s.in.start(s.raw) {
		return s.plainSocket.Read(p, b)
	}
	return s.in.read(p, nil, b)
}

func (s *ringSocket) Fill(in Input, b poll.Blocker) (n int, more bool, err error) {
	if !s.in.start(s.raw) {
		return s.plainSocket.Fill(in, b)
	}
	n, err = s.in.read(nil, in, b)
	return n, true, err
}

func (s *ringSocket) Watch(w poll.Watcher, poller func() (*poll.Poller, error)) error {
	if !s.in.start(s.raw) {
		return s.plainSocket.Watch(w, poller)
	}
	s.in.watch(w)
	w.Readable(true) // blocks may have been filled already
	return nil
}

func (s *ringSocket) Unwatch() {
	if s.poller != nil {
		s.plainSocket.Unwatch()
	}
	s.in.watch(nil)
}

func (s *ringSocket) Lender() Lender {
	if s.out.limits == nil {
		return nil
	}
	return &s.out
}

func (s *ringSocket) SpliceSource() (syscall.RawConn, error) {
	if s.in.started() {
		return nil, fmt.Errorf("xnet: splice from a socket that io_uring is reading: %w", errors.ErrUnsupported)
	}
	return s.raw, nil
}

func (s *ringSocket) RingErr() error             { return s.in.startError() }
func (s *ringSocket) OnReadDeadline(t time.Time) { s.in.setDeadline(t) }

func (s *ringSocket) OnClose() {
	s.out.close()
	s.in.close()
}
