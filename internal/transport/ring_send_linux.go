package transport

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/uring"
)

// A ringLender lends with SEND_ZC.
//
// A send never waits in the kernel. It waits for room in Go's poller, so that
// deadlines and Close work as they do for any other write.
type ringLender struct {
	raw    syscall.RawConn
	shared *SharedRing
	limits *LendLimits // if nil, nothing is sent through the ring

	mu      sync.Mutex
	ring    *uring.Ring // set by the first loan
	stats   LendStats
	current *ringLoan // of the Buf that Hold is given next
	pending int       // sends without their last completion
}

// A ringLoan is a Buf and the sends of it that the kernel has not finished.
type ringLoan struct {
	buf     buf.Buf
	pending int
}

func (s *ringLender) Ready() bool {
	st := s.Stats()
	return st.Err == nil && st.Held < s.limits.MaxHeld
}

func (s *ringLender) Stats() LendStats {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.stats
}

func (s *ringLender) Hold(b buf.Buf) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if l := s.current; l != nil && l.pending > 0 {
		l.buf = b
		s.stats.Held += len(l.buf.Bytes())
	} else {
		b.Release()
	}
	s.current = nil
}

func (s *ringLender) Lend(vec [][]byte, b poll.Blocker) (int, error) {
	if b == nil {
		return 0, poll.ErrAgain // even a refusal has to be waited for
	}
	last := len(vec) - 1
	total, err := poll.WriteMore(s.raw, vec[:last], b)
	for body := vec[last]; err == nil && len(body) > 0; {
		var n int
		n, err = s.sendSome(body[:min(len(body), maxLend)], b)
		total, body = total+n, body[n:]
	}
	return total, err
}

// sendSome lends some of p, or else copies it.
func (s *ringLender) sendSome(p []byte, b poll.Blocker) (n int, err error) {
	waitErr := s.raw.Write(func(fd uintptr) bool {
		if n, err = s.submit(int(fd), p); err == syscall.EAGAIN {
			b.Blocking()
		}
		return err != syscall.EAGAIN
	})
	switch {
	case waitErr != nil || err == nil:
		return n, waitErr
	case err == errNotLending || err == syscall.EOPNOTSUPP:
		return poll.Write(s.raw, [][]byte{p}, b)
	case err == syscall.ENOMEM || err == syscall.ENOBUFS:
		n, err = poll.Write(s.raw, [][]byte{p}, b)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stats.Refused += uint64(n)
		return n, err
	}
	return 0, os.NewSyscallError("send", err)
}

var errNotLending = errors.New("lending has stopped")

// submit makes one send and waits for its first completion, until which the
// caller keeps fd open.
func (s *ringLender) submit(fd int, p []byte) (int, error) {
	s.mu.Lock()
	if s.stats.Err == nil && s.ring == nil {
		s.ring, s.stats.Err = s.shared.acquire()
	}
	if s.stats.Err != nil {
		s.mu.Unlock()
		return 0, errNotLending
	}
	if s.current == nil {
		s.current = new(ringLoan)
	}
	l := s.current
	l.pending++
	s.pending++
	s.shared.retain()
	s.mu.Unlock()

	first, lent := make(chan uring.Completion, 1), false
	done := func(c uring.Completion) {
		if !c.Notification() {
			lent = c.Res > 0
			defer func() { first <- c }()
		}
		s.completed(l, c, lent)
	}
	op := &uring.Op{Code: uring.SendZC, FD: fd, Buf: p, Flags: unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL, Mode: uring.ReportUsage, Done: done}
	if s.ring.Submit(op) != nil {
		done(uring.Completion{Res: -int32(syscall.EOPNOTSUPP)})
	}
	n, err := (<-first).Result()
	if err == syscall.EINVAL { // before Linux 6.2, which brought ReportUsage
		err = syscall.EOPNOTSUPP
	}
	if err == syscall.EOPNOTSUPP {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.stats.Err = cmp.Or(s.stats.Err, fmt.Errorf("SEND_ZC: %w", err))
	}
	return n, err
}

func (s *ringLender) completed(l *ringLoan, c uring.Completion, lent bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n, _ := c.Result()
	s.stats.Sent += uint64(n)
	if lent && c.Copied() { // the kernel says so too of a send that took nothing
		s.stats.Copied++
		if s.stats.Copied >= s.limits.MaxCopied {
			s.stats.Err = cmp.Or(s.stats.Err, ErrCopied)
		}
	}
	if c.More() {
		return
	}
	s.pending--
	if l.pending--; l.pending == 0 {
		s.stats.Held -= len(l.buf.Bytes())
		l.buf.Release()
	}
	s.shared.release()
}

// close comes before the socket is closed. The kernel goes on sending
// what was lent, so it is told when to give up on the peer.
func (s *ringLender) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stats.Err = cmp.Or(s.stats.Err, net.ErrClosed)
	if s.pending > 0 {
		_ = s.raw.Control(func(fd uintptr) { limitLinger(int(fd), s.limits.Linger) })
	}
	if s.ring != nil {
		s.shared.release()
	}
}
