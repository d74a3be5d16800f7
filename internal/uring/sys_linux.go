package uring

// This file is the kernel's interface, from <linux/io_uring.h>. It needs unsafe
// because the queues are memory shared with the kernel, and hold addresses.

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	asyncCancel Code = 14

	setupCQSize   = 1 << 3
	setupDisabled = 1 << 6
	featNeeded    = 1<<0 | 1<<1 // SINGLE_MMAP and NODROP
	offSQEs       = 0x10000000

	enterGetEvents  = 1 << 0
	sqOverflow      = 1 << 1
	sqeBufferSelect = 1 << 5

	registerBuffers      = 0
	unregisterBuffers    = 1
	registerProbe        = 8
	registerRestrictions = 11
	registerEnable       = 12
	registerBufRing      = 22
	unregisterBufRing    = 23

	futexWaitPrivate = 128 // from <linux/futex.h>
	futexWakePrivate = 129
)

type params struct {
	sqEntries, cqEntries, flags, _, _, features uint32
	_                                           [4]uint32
	sq                                          struct{ head, tail, _, _, flags, _, array, _, _, _ uint32 }
	cq                                          struct{ head, tail, _, _, _, cqes, _, _, _, _ uint32 }
}

type sqe struct {
	code        Code
	flags       uint8
	mode        uint16
	fd          int32
	off, addr   uint64
	len, flags2 uint32
	id          uint64
	index       uint16
	_           [22]byte
}

type cqe struct {
	id uint64
	Completion
}

type iovec struct {
	base *byte
	len  uintptr
}

func appendIovecs(iov []iovec, vec [][]byte) []iovec {
	for _, b := range vec {
		iov = append(iov, iovec{unsafe.SliceData(b), uintptr(len(b))})
	}
	return iov
}

// address is for memory that a Ring refers to, which is therefore not on a
// stack and does not move.
func address[T any](s []T) uint64 { return uint64(uintptr(unsafe.Pointer(unsafe.SliceData(s)))) }

func view[T any](mem []byte, off, n uint32) []T {
	return unsafe.Slice((*T)(unsafe.Pointer(&mem[off])), n)
}

func word(mem []byte, off uint32) *atomic.Uint32 { return &view[atomic.Uint32](mem, off, 1)[0] }

// queues is a ring's descriptor and its shared memory.
type queues struct {
	fd                                      int
	rings, entries                          []byte
	sqHead, sqTail, sqFlags, cqHead, cqTail *atomic.Uint32
	sqes                                    []sqe
	cqes                                    []cqe
}

// unsupported marks a failure to set a ring up, unless it blames the caller or
// may pass. A seccomp filter can answer with any errno.
func unsupported(call string, err error) error {
	if err == unix.EMFILE || err == unix.ENFILE {
		return os.NewSyscallError(call, err)
	}
	return fmt.Errorf("%s: %w: %w", call, err, errors.ErrUnsupported)
}

func (q *queues) open(entries uint32, allow []Code) (err error) {
	p := params{flags: setupCQSize | setupDisabled, cqEntries: 4 * entries}
	fd, _, errno := unix.Syscall(unix.SYS_IO_URING_SETUP, uintptr(entries), uintptr(unsafe.Pointer(&p)), 0)
	if errno != 0 {
		return unsupported("io_uring_setup", errno)
	}
	q.fd = int(fd)
	defer func() {
		if err != nil {
			err = errors.Join(err, q.unmap(), unix.Close(q.fd))
		}
	}()
	if p.features&featNeeded != featNeeded {
		return unsupported("io_uring_setup", unix.ENOSYS)
	}
	if err := q.mmap(&p); err != nil {
		return unsupported("mmap of io_uring", err)
	}
	if err := q.restrict(allow); err != nil {
		return unsupported("io_uring_register", err)
	}
	if err := q.enter(0, 0); err != nil {
		return unsupported("io_uring_enter", err)
	}
	return unix.SetNonblock(q.fd, true) // or os.NewFile would not poll it
}

func (q *queues) mmap(p *params) (err error) {
	const prot, flags = unix.PROT_READ | unix.PROT_WRITE, unix.MAP_SHARED | unix.MAP_POPULATE
	size := max(p.sq.array+4*p.sqEntries, p.cq.cqes+p.cqEntries*uint32(unsafe.Sizeof(cqe{})))
	if q.rings, err = unix.Mmap(q.fd, 0, int(size), prot, flags); err != nil {
		return err
	}
	if q.entries, err = unix.Mmap(q.fd, offSQEs, int(p.sqEntries)*int(unsafe.Sizeof(sqe{})), prot, flags); err != nil {
		return err
	}
	q.sqHead, q.sqTail, q.sqFlags = word(q.rings, p.sq.head), word(q.rings, p.sq.tail), word(q.rings, p.sq.flags)
	q.cqHead, q.cqTail = word(q.rings, p.cq.head), word(q.rings, p.cq.tail)
	q.sqes, q.cqes = view[sqe](q.entries, 0, p.sqEntries), view[cqe](q.rings, p.cq.cqes, p.cqEntries)
	order := view[uint32](q.rings, p.sq.array, p.sqEntries)
	for i := range order {
		order[i] = uint32(i)
	}
	return nil
}

func (q *queues) unmap() (err error) {
	for _, mem := range [][]byte{q.rings, q.entries} {
		if mem != nil {
			err = errors.Join(err, unix.Munmap(mem))
		}
	}
	return err
}

// restrict checks that the kernel has the operations in allow, forbids all
// others, and enables the ring.
func (q *queues) restrict(allow []Code) error {
	if len(allow) > 0 {
		var probe struct {
			_   [16]byte
			ops [256]struct{ _, flags, _, _ uint16 }
		}
		if err := register(q, registerProbe, &probe, len(probe.ops)); err != nil {
			return err
		}
		type rule struct {
			kind  uint16
			value uint8
			_     [13]byte
		}
		const registerOp, sqeOp, sqeFlags = 0, 1, 2
		rules := []rule{{kind: sqeOp, value: uint8(asyncCancel)}, {kind: sqeFlags, value: sqeBufferSelect}}
		for _, op := range []uint8{registerBuffers, unregisterBuffers, registerBufRing, unregisterBufRing} {
			rules = append(rules, rule{kind: registerOp, value: op})
		}
		for _, code := range allow {
			if probe.ops[code].flags&1 == 0 {
				return fmt.Errorf("this kernel lacks operation %d", code)
			}
			rules = append(rules, rule{kind: sqeOp, value: uint8(code)})
		}
		if err := register(q, registerRestrictions, &rules[0], len(rules)); err != nil {
			return err
		}
	}
	return register[byte](q, registerEnable, nil, 0)
}

func register[T any](q *queues, op uintptr, arg *T, n int) error {
	for {
		_, _, errno := unix.Syscall6(unix.SYS_IO_URING_REGISTER, uintptr(q.fd), op, uintptr(unsafe.Pointer(arg)), uintptr(n), 0, 0)
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

func (q *queues) enter(submit uint32, flags uintptr) error {
	if _, _, errno := unix.Syscall6(unix.SYS_IO_URING_ENTER, uintptr(q.fd), uintptr(submit), 0, flags, 0, 0); errno != 0 {
		return errno
	}
	return nil
}

// futexWait returns after a futexWake, a signal or limit, or at once unless word holds v.
func futexWait(word *atomic.Uint32, v uint32, limit time.Duration) {
	timeout := unix.NsecToTimespec(int64(limit))
	_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWaitPrivate, uintptr(v), uintptr(unsafe.Pointer(&timeout)), 0, 0)
}

func futexWake(word *atomic.Uint32) {
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(word)), futexWakePrivate, 1)
}
