package poll

import (
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A File is a descriptor in Go's poller.
type File struct {
	*os.File
	Raw syscall.RawConn
}

// Dup returns another descriptor for a socket, with waits and deadlines of its own.
func Dup(sock int) (*File, error) {
	fd, err := unix.FcntlInt(uintptr(sock), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("fcntl", err)
	}
	return newFile(fd, "socket")
}

// WatchInput returns an epoll set with an edge for each input to a socket.
func WatchInput(sock int) (*File, error) {
	set, err := newSet()
	if err != nil {
		return nil, err
	}
	ev := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLET | drainEvents}
	// Control fails only on a closed file.
	_ = set.Raw.Control(func(ep uintptr) { err = unix.EpollCtl(int(ep), unix.EPOLL_CTL_ADD, sock, &ev) })
	if err != nil {
		set.Close()
		return nil, os.NewSyscallError("epoll_ctl", err)
	}
	return set, nil
}

func newSet() (*File, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, os.NewSyscallError("epoll_create1", err)
	}
	return newFile(fd, "epoll")
}

// newFile takes over fd, even if it fails.
func newFile(fd int, name string) (*File, error) {
	// NewFile hands only non-blocking descriptors to Go's poller.
	if err := unix.SetNonblock(fd, true); err != nil {
		unix.Close(fd)
		return nil, os.NewSyscallError("fcntl", err)
	}
	f := &File{File: os.NewFile(uintptr(fd), name)}
	// NewFile keeps quiet if Go's poller refused it, but deadlines then fail.
	err := f.SetReadDeadline(time.Time{})
	if err == nil {
		f.Raw, err = f.SyscallConn()
	}
	if err != nil {
		f.Close()
		return nil, err
	}
	return f, nil
}
