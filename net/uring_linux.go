package xnet

import (
	"cmp"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/poll"
)

const sendAtOnce = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL

func writeMore(sock syscall.RawConn, vec [][]byte, b poll.Blocker) (int, error) {
	return poll.WriteMore(sock, vec, b)
}

// dupSocket returns a duplicate that Go's poller does not watch.
func dupSocket(sock syscall.RawConn) (dup int, err error) {
	closed := sock.Control(func(fd uintptr) { dup, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return dup, cmp.Or(closed, os.NewSyscallError("fcntl", err))
}

func closeSocket(fd int) { _ = unix.Close(fd) }

// limitLinger fails only if the connection is dead, which completes every send.
func limitLinger(sock syscall.RawConn, d time.Duration) {
	_ = sock.Control(func(fd uintptr) {
		_ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(d.Milliseconds()))
	})
}
