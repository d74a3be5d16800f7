package node

import (
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// inputProbe returns a test of whether a read of the descriptor under c would return at
// once, or nil if c has none. It is for one goroutine at a time.
func inputProbe(c Conn) func() bool {
	raw := descriptor(c)
	if raw == nil {
		return nil
	}
	var (
		ask  unix.PollFd
		zero unix.Timespec
	)
	poll := func(fd uintptr) {
		ask = unix.PollFd{Fd: int32(fd), Events: unix.POLLIN}
		// The wrapper in x/sys would tell the scheduler, which can wake a thread.
		_, _, _ = syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&ask)), 1, uintptr(unsafe.Pointer(&zero)), 0, 0, 0)
	}
	return func() bool { return raw.Control(poll) != nil || ask.Revents != 0 }
}

func descriptor(c any) (raw syscall.RawConn) {
	switch c := c.(type) {
	case interface{ NetConn() net.Conn }:
		return descriptor(c.NetConn())
	case syscall.Conn:
		raw, _ = c.SyscallConn() // which is nil if it fails
	}
	return raw
}
