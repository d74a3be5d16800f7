package poll

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// pipeSize is the most that a Pipe holds.
const pipeSize = 256 << 10

// SendFile sends n bytes of file from off, and leaves the file's offset alone.
// It gives io.EOF if the file ends first, and an error that matches
// errors.ErrUnsupported if the rest must be read and written instead.
func SendFile(sock, file syscall.RawConn, off int64, n int, b Blocker) (int, error) {
	return push(sock, n, b, func(to, left int) (sent int, err error) {
		closed := file.Control(func(from uintptr) { sent, err = unix.Sendfile(to, int(from), &off, left) })
		if closed != nil {
			return 0, os.ErrClosed
		}
		return sent, callError("sendfile", err)
	})
}

// callError names the call that failed, unless it is merely to be made again.
func callError(call string, err error) error {
	switch err {
	case nil, unix.EINTR, unix.EAGAIN:
		return err
	case unix.EINVAL, unix.EPERM: // EPERM is what a system call filter gives
		return fmt.Errorf("%w: %w", os.NewSyscallError(call, err), errors.ErrUnsupported)
	}
	return os.NewSyscallError(call, err) // ENOSYS and EOPNOTSUPP match by themselves
}

// push calls move until it has put n bytes into sock.
func push(sock syscall.RawConn, n int, b Blocker, move func(to, left int) (int, error)) (done int, err error) {
	waitErr := sock.Write(func(fd uintptr) bool {
		err = withoutSIGPIPE(func() error {
			for done < n {
				switch moved, err := move(int(fd), n-done); {
				case err == unix.EINTR:
				case err != nil:
					return err
				case moved == 0:
					return io.EOF
				default:
					done += moved
				}
			}
			return nil
		})
		if err == unix.EAGAIN {
			b.Blocking()
		}
		return err != unix.EAGAIN
	})
	return done, cmp.Or(waitErr, err)
}

// withoutSIGPIPE stands in for MSG_NOSIGNAL, which sendfile and splice lack: it
// blocks the signal on this thread, and takes it back if f may have raised it.
func withoutSIGPIPE(f func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var set, old unix.Sigset_t
	set.Val[0] = 1 << (unix.SIGPIPE - 1)
	if unix.PthreadSigmask(unix.SIG_BLOCK, &set, &old) != nil {
		return f()
	}
	err := f()
	if err != nil && err != unix.EAGAIN {
		// x/sys has no wrapper for this call. The kernel's set is 8 bytes, or 16 on MIPS.
		var now unix.Timespec
		for _, size := range []uintptr{8, 16} {
			_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGTIMEDWAIT, uintptr(unsafe.Pointer(&set)), 0, uintptr(unsafe.Pointer(&now)), size, 0, 0)
			if errno != unix.EINVAL {
				break
			}
		}
	}
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &old, nil) // it has just worked
	return err
}

// A Pipe carries bytes from one socket to another inside the kernel.
type Pipe struct{ r, w int }

// NewPipe opens a pipe, which takes two descriptors.
func NewPipe() (*Pipe, error) {
	var fds [2]int
	if err := unix.Pipe2(fds[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return nil, os.NewSyscallError("pipe2", err)
	}
	_, _ = unix.FcntlInt(uintptr(fds[0]), unix.F_SETPIPE_SZ, pipeSize) // a smaller one is only slower
	return &Pipe{r: fds[0], w: fds[1]}, nil
}

// Close drops whatever p holds.
func (p *Pipe) Close() {
	unix.Close(p.r)
	unix.Close(p.w)
}

func splice(from, to, n int) (int, error) {
	moved, err := unix.Splice(from, nil, to, nil, n, unix.SPLICE_F_NONBLOCK)
	return int(moved), callError("splice", err) //nolint:unconvert // its type varies by architecture
}

// Fill waits for bytes from sock and moves them into p, which must be empty. Its
// errors are as SendFile's.
func (p *Pipe) Fill(sock syscall.RawConn, b Blocker) (n int, err error) {
	waitErr := sock.Read(func(fd uintptr) bool {
		for n, err = p.fill(int(fd)); err == unix.EINTR; {
			n, err = p.fill(int(fd))
		}
		if err == unix.EAGAIN {
			b.Blocking()
		}
		return err != unix.EAGAIN
	})
	return n, cmp.Or(waitErr, err)
}

// fill does not believe a splice that finds nothing: at TCP's urgent mark it says
// that the socket is empty or has ended, and only a read gets past.
func (p *Pipe) fill(fd int) (int, error) {
	for range 2 {
		if n, err := splice(fd, p.w, pipeSize); n > 0 || err != nil && err != unix.EAGAIN {
			return max(n, 0), err
		}
		var one [1]byte
		if n, _, _, _, err := unix.Recvmsg(fd, one[:], nil, unix.MSG_PEEK); err != nil {
			return 0, callError("recvmsg", err)
		} else if n == 0 {
			return 0, io.EOF
		}
	}
	return 0, fmt.Errorf("splice stops at urgent data: %w", errors.ErrUnsupported)
}

// Drain moves the n bytes that p holds into sock.
func (p *Pipe) Drain(sock syscall.RawConn, n int, b Blocker) (int, error) {
	return push(sock, n, b, func(to, left int) (int, error) { return splice(p.r, to, left) })
}
