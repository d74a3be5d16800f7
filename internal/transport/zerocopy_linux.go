package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/poll"
)

const (
	// Unread completions use up the socket's option memory.
	drainEvery = 32
	// All that a call offers counts as locked memory, however little is taken.
	maxLend = 1 << 20
)

// A zeroCopySocket is a plain socket whose every call goes through its lender.
type zeroCopySocket struct {
	plainSocket
	out *msgLender
}

func (s *zeroCopySocket) Lender() Lender             { return s.out }
func (s *zeroCopySocket) OnReadDeadline(t time.Time) { s.out.setReadDeadline(t) }
func (s *zeroCopySocket) OnClose()                   { s.out.close() }

// A msgLender lends with MSG_ZEROCOPY, whose completions come on the socket's error queue. It
// stands in for the socket's RawConn, because completions would make that one's reads fail.
type msgLender struct {
	syscall.RawConn
	limits LendLimits

	// mu is held across a send, so that its completion cannot be read before it
	// is in the ledger. It is never held while waiting.
	mu        sync.Mutex
	ledger    ledger
	stats     LendStats
	undrained int // sends
	reaping   bool
	closed    bool
	deadline  time.Time

	// Both are opened by the first send.
	dup   *poll.File // a duplicate of the socket, on which completions can be read past Close
	input *poll.File // an epoll set, on which a reader can wait
}

// newZeroCopySocket sets SO_ZEROCOPY. If that fails, the Lender is off and says why.
func newZeroCopySocket(sock syscall.RawConn, limits LendLimits) *zeroCopySocket {
	s := &msgLender{RawConn: sock, limits: limits}
	var optErr error
	err := sock.Control(func(fd uintptr) {
		optErr = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_ZEROCOPY, 1)
	})
	if err = cmp.Or(err, optErr); err != nil {
		s.stats.Err = fmt.Errorf("SO_ZEROCOPY: %w: %w", err, errors.ErrUnsupported)
	}
	return &zeroCopySocket{plainSocket{raw: s}, s}
}

func (s *msgLender) Ready() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats.Err == nil && s.ledger.held < s.limits.MaxHeld
}

func (s *msgLender) Stats() LendStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	st := s.stats
	st.Held = s.ledger.held
	return st
}

func (s *msgLender) Hold(b buf.Buf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ledger.hold(b)
}

func (s *msgLender) Lend(vec [][]byte, b poll.Blocker) (int, error) {
	last := len(vec) - 1
	total, err := poll.WriteMore(s.RawConn, vec[:last], b)
	if err != nil {
		return total, err
	}
	body := vec[last]
	waitErr := s.Write(func(fd uintptr) bool {
		for len(body) > 0 {
			n, errno := s.send(int(fd), body[:min(len(body), maxLend)])
			switch {
			case errno == nil:
				total, body = total+n, body[n:]
			case errno == unix.EINTR:
			case errno != unix.EAGAIN:
				err = os.NewSyscallError("sendmsg", errno)
				return true
			case b == nil:
				err = poll.ErrAgain
				return true
			default:
				b.Blocking()
				return false
			}
		}
		return true
	})
	return total, cmp.Or(waitErr, err)
}

// send makes one call that lends p, or else one that copies it.
func (s *msgLender) send(fd int, p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.undrained >= drainEvery {
		s.drain(fd)
	}
	if s.stats.Err == nil && s.dup == nil {
		s.stats.Err = s.open(fd)
	}
	if s.stats.Err != nil {
		return unix.SendmsgN(fd, p, nil, nil, unix.MSG_NOSIGNAL)
	}
	n, err := unix.SendmsgN(fd, p, nil, nil, unix.MSG_NOSIGNAL|unix.MSG_ZEROCOPY)
	switch err {
	case nil: // a call that fails is not numbered
		s.ledger.sent()
		s.stats.Sent += uint64(n)
		s.undrained++
		if !s.reaping {
			s.reaping = true
			go s.reap()
		}
	case unix.ENOBUFS:
		s.drain(fd)
		if n, err = unix.SendmsgN(fd, p, nil, nil, unix.MSG_NOSIGNAL); err == nil {
			s.stats.Refused += uint64(n)
			meter.ZeroCopyRefused.Add(1)
		}
	}
	return n, err
}

func (s *msgLender) open(fd int) error {
	input, err := poll.WatchInput(fd)
	if err != nil {
		return err
	}
	dup, err := poll.Dup(fd)
	if err != nil {
		input.Close()
		return err
	}
	s.dup, s.input = dup, input
	return input.SetReadDeadline(s.deadline)
}

// Read is the socket's own, until Go's poller gives up on it. That happens when
// a completion arrives while the socket is neither readable nor writable, and
// lasts until the next event, so the reader moves to the epoll set.
func (s *msgLender) Read(f func(fd uintptr) bool) error {
	err := s.RawConn.Read(f)
	if err == nil || errors.Is(err, os.ErrDeadlineExceeded) || errors.Is(err, net.ErrClosed) {
		return err
	}
	s.mu.Lock()
	input := s.input
	s.mu.Unlock()
	if input == nil {
		return err
	}
	waitErr := input.Raw.Read(func(ep uintptr) (done bool) {
		var event [1]unix.EpollEvent
		_, _ = unix.EpollWait(int(ep), event[:], 0) // taken, so that the next is an edge
		err = s.Control(func(fd uintptr) { done = f(fd) })
		return done || err != nil
	})
	if waitErr != nil && !errors.Is(waitErr, os.ErrDeadlineExceeded) {
		return net.ErrClosed
	}
	return cmp.Or(waitErr, err)
}

func (s *msgLender) setReadDeadline(t time.Time) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.deadline = t
	if s.input != nil {
		_ = s.input.SetReadDeadline(t) // fails only once closed
	}
}

func (s *msgLender) close() {
	s.mu.Lock()
	s.closed = true
	if s.stats.Err == nil {
		s.stats.Err = net.ErrClosed
	}
	dup, input, reaping := s.dup, s.input, s.reaping
	if reaping {
		// The duplicate keeps the socket open, so do what closing it would have done.
		// These fail only if the connection is dead, which completes every send.
		_ = dup.Raw.Control(func(fd uintptr) {
			limitLinger(int(fd), s.limits.Linger)
			// A linger of zero asks for a reset, which comes when the duplicate is closed.
			if l, err := unix.GetsockoptLinger(int(fd), unix.SOL_SOCKET, unix.SO_LINGER); err != nil || l.Onoff == 0 || l.Linger != 0 {
				_ = unix.Shutdown(int(fd), unix.SHUT_RDWR)
			}
		})
	}
	s.mu.Unlock()
	if dup == nil {
		return
	}
	input.Close()
	if !reaping {
		dup.Close()
	}
}

// limitLinger tells the kernel when to give up on a peer that takes nothing. It fails only if
// the connection is dead, which completes every send.
func limitLinger(fd int, d time.Duration) {
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(d.Milliseconds()))
}
