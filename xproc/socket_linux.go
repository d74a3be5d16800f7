package xproc

import (
	"cmp"
	"errors"
	"net"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/poll"
)

// A socket is an end of a socketpair that stays out of Go's poller. That one asks about
// room to write as well, and Linux would wake it each time that the peer read anything,
// which took a quarter of a call. Here a write that finds no room holds its thread.
type socket struct {
	file  *os.File
	raw   syscall.RawConn
	input *poll.File // readable when the socket is
}

// connOf takes fd over.
func connOf(fd int) (net.Conn, error) {
	unix.CloseOnExec(fd)
	s := &socket{file: os.NewFile(uintptr(fd), "xproc")}
	_, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	if err == nil {
		err = unix.SetNonblock(fd, true) // only now, or NewFile would have polled it
	}
	if err == nil {
		s.raw, err = s.file.SyscallConn()
	}
	if err == nil {
		s.input, err = poll.WatchInput(fd)
	}
	if err != nil {
		_ = s.file.Close()
		return nil, err
	}
	return pipes{s, s}, nil
}

func (s *socket) Read(p []byte) (n int, err error) {
	waitErr := s.input.Raw.Read(func(uintptr) bool {
		n, err = poll.Read(s.raw, p, nil)
		return err != poll.ErrAgain
	})
	if waitErr != nil && !errors.Is(waitErr, os.ErrDeadlineExceeded) {
		waitErr = net.ErrClosed
	}
	return n, cmp.Or(waitErr, err)
}

func (s *socket) Write(p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = poll.Write(s.raw, [][]byte{p[n:]}, nil)
		if n += more; err == poll.ErrAgain {
			err = s.raw.Control(func(fd uintptr) {
				_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}, -1) // the next write says more
			})
		}
	}
	return n, err
}

func (s *socket) SetReadDeadline(t time.Time) error { return s.input.SetReadDeadline(t) }

func (s *socket) SetWriteDeadline(time.Time) error { return os.ErrNoDeadline }

func (s *socket) Close() error {
	_ = s.raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) }) // which ends a write
	return errors.Join(s.input.Close(), s.file.Close())
}
