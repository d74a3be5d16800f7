package poll

import (
	"cmp"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// Backlog returns how many bytes lie unread in a socket, and how many were written that
// the peer has yet to acknowledge or, on a Unix socket, to read.
func Backlog(sock syscall.RawConn) (in, out int, err error) {
	closed := sock.Control(func(fd uintptr) {
		if in, err = count(fd, unix.SIOCINQ); err == nil {
			out, err = count(fd, unix.SIOCOUTQ)
		}
		// TCP goes on counting what a reset has thrown away.
		if out > 0 {
			if _, gone := unix.Getpeername(int(fd)); gone == unix.ENOTCONN {
				out = 0
			}
		}
	})
	return in, out, cmp.Or(closed, os.NewSyscallError("ioctl", err))
}

func count(fd uintptr, request uint) (int, error) {
	n, err := unix.IoctlGetUint32(int(fd), request)
	return int(n), err
}
