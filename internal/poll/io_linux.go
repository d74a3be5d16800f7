package poll

import (
	"io"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	iovMax = 1024 // the most pieces that Linux takes in one call

	// A transfer up to this size is over in microseconds, so Go's scheduler is
	// not told of it.
	brief = 64 << 10
)

// An op carries the arguments and results of a RawConn callback. It is pooled
// with its callbacks bound, since a closure would be allocated for each call.
type op struct {
	p       []byte
	vec     [][]byte
	flags   uintptr // of a send
	blocker Blocker
	n       int
	err     error

	iov         []unix.Iovec
	read, write func(fd uintptr) bool
	readOnce    func(fd uintptr)
}

var ops = sync.Pool{New: func() any {
	o := new(op)
	o.read, o.write = o.recv, o.send
	o.readOnce = func(fd uintptr) { o.recv(fd) }
	return o
}}

// Read reads into p, which must not be empty. With a nil Blocker it gives
// ErrAgain rather than wait, and ignores the socket's deadline.
func Read(sock syscall.RawConn, p []byte, b Blocker) (int, error) {
	o := ops.Get().(*op)
	o.p, o.blocker = p, b
	if b == nil {
		return o.finish(sock.Control(o.readOnce))
	}
	return o.finish(sock.Read(o.read))
}

// Write writes all of vec, in place and in as few calls as the kernel allows,
// and may change vec's elements. None may be empty. With a nil Blocker it gives
// ErrAgain, with the count so far, rather than wait. It never raises SIGPIPE.
func Write(sock syscall.RawConn, vec [][]byte, b Blocker) (int, error) {
	return write(sock, vec, b, unix.MSG_NOSIGNAL)
}

// WriteMore is Write for bytes that should share a packet with the next write.
func WriteMore(sock syscall.RawConn, vec [][]byte, b Blocker) (int, error) {
	return write(sock, vec, b, unix.MSG_NOSIGNAL|unix.MSG_MORE)
}

func write(sock syscall.RawConn, vec [][]byte, b Blocker, flags uintptr) (int, error) {
	o := ops.Get().(*op)
	o.vec, o.blocker, o.flags = vec, b, flags
	return o.finish(sock.Write(o.write))
}

func (o *op) finish(err error) (int, error) {
	n := o.n
	if err == nil {
		err = o.err
	}
	o.p, o.vec, o.blocker, o.n, o.err = nil, nil, nil, 0, nil
	ops.Put(o)
	return n, err
}

// again answers a callback's question, "done?", when the socket is not ready.
func (o *op) again() bool {
	if o.blocker == nil {
		o.err = ErrAgain
		return true
	}
	o.blocker.Blocking()
	return false
}

func (o *op) recv(fd uintptr) bool {
	for {
		n, errno := recv(fd, o.p)
		switch {
		case errno == unix.EINTR:
			continue
		case errno == unix.EAGAIN:
			return o.again()
		case errno != 0:
			o.err = os.NewSyscallError("read", errno)
		case n == 0:
			o.err = io.EOF
		default:
			o.n = n
		}
		return true
	}
}

func (o *op) send(fd uintptr) bool {
	for len(o.vec) > 0 {
		n, errno := o.sendmsg(fd)
		switch errno {
		case 0:
			o.advance(n)
		case unix.EINTR:
		case unix.EAGAIN:
			return o.again()
		default:
			o.err = os.NewSyscallError("sendmsg", errno)
			return true
		}
	}
	return true
}

func (o *op) advance(n int) {
	o.n += n
	for len(o.vec) > 0 && n >= len(o.vec[0]) {
		n -= len(o.vec[0])
		o.vec = o.vec[1:]
	}
	if n > 0 {
		o.vec[0] = o.vec[0][n:]
	}
}

// The two calls below are made by hand, with unsafe, because the wrappers in
// x/sys allocate and always involve the scheduler.

func recv(fd uintptr, p []byte) (int, syscall.Errno) {
	if race || len(p) > brief {
		n, err := syscall.Read(int(fd), p)
		errno, _ := err.(syscall.Errno) //nolint:errorlint // fresh from the call
		return n, errno
	}
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), 0, 0, 0)
	return int(n), errno
}

func (o *op) sendmsg(fd uintptr) (int, syscall.Errno) {
	iov, size := o.iov[:0], 0
	for _, p := range o.vec[:min(len(o.vec), iovMax)] {
		v := unix.Iovec{Base: &p[0]}
		v.SetLen(len(p))
		iov = append(iov, v)
		size += len(p)
	}
	msg := unix.Msghdr{Iov: &iov[0]}
	msg.SetIovlen(len(iov))
	if race {
		// The detector learns from package syscall that a write comes before the
		// read that sees it. This failing call tells it so for ours.
		_, _ = syscall.Write(-1, nil)
	}
	var n uintptr
	var errno syscall.Errno
	if size > brief {
		n, _, errno = syscall.Syscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&msg)), o.flags)
	} else {
		n, _, errno = syscall.RawSyscall(unix.SYS_SENDMSG, fd, uintptr(unsafe.Pointer(&msg)), o.flags)
	}
	clear(iov)
	o.iov = iov
	return int(n), errno
}
