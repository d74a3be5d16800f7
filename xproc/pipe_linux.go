package xproc

import (
	"io"
	"net"
	"os"
	"syscall"
	"unsafe"
)

// brief is what a pipe holds. A transfer of so much is over in microseconds.
const brief = 64 << 10

// rawPipes do without telling Go's scheduler of each system call, which in a program
// that was idle wakes the runtime's monitor thread.
type rawPipes struct {
	pipes
	in, out *transfer
}

// duplex joins two pipes that do not block.
func duplex(r, w *os.File) net.Conn {
	return &rawPipes{pipes{r, w}, newTransfer(r, syscall.SYS_READ), newTransfer(w, syscall.SYS_WRITE)}
}

// SyscallConn lets package node look for input.
func (p *rawPipes) SyscallConn() (syscall.RawConn, error) { return p.in.raw, nil }

func (p *rawPipes) Read(b []byte) (int, error) {
	if len(b) == 0 {
		return 0, nil
	}
	n, err := p.in.do(p.in.raw.Read, "read", b)
	if n == 0 && err == nil {
		err = io.EOF
	}
	return n, err
}

func (p *rawPipes) Write(b []byte) (total int, err error) {
	for total < len(b) && err == nil {
		var n int
		n, err = p.out.do(p.out.raw.Write, "write", b[total:])
		total += n
	}
	return total, err
}

// A transfer is one direction, which one goroutine uses at a time.
type transfer struct {
	raw     syscall.RawConn
	attempt func(fd uintptr) (done bool) // bound once, to spare an allocation
	b       []byte
	n       uintptr
	errno   syscall.Errno
}

func newTransfer(f *os.File, trap uintptr) *transfer {
	t := new(transfer)
	t.raw, _ = f.SyscallConn() // fails only for a nil file
	t.attempt = func(fd uintptr) bool {
		t.n, _, t.errno = syscall.RawSyscall(trap, fd, uintptr(unsafe.Pointer(&t.b[0])), uintptr(min(len(t.b), brief)))
		return t.errno != syscall.EAGAIN // one that does not block is never interrupted
	}
	return t
}

func (t *transfer) do(retry func(func(uintptr) bool) error, name string, b []byte) (int, error) {
	t.b = b
	err := retry(t.attempt)
	if t.b = nil; err != nil {
		return 0, err
	}
	if t.errno != 0 {
		return 0, os.NewSyscallError(name, t.errno)
	}
	return int(t.n), nil
}
