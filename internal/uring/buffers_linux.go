package uring

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// registry is the memory that a Ring has shown to the kernel ahead of time.
type registry struct {
	regMu     sync.Mutex
	retired   bool
	fixed     []iovec
	groups    map[uint16]*BufRing
	lastGroup uint16
}

// unregisterAll takes everything back. No operation is in flight.
func (r *Ring) unregisterAll() {
	r.regMu.Lock()
	defer r.regMu.Unlock()
	r.retired = true
	for _, b := range r.groups {
		_ = b.free() // closing the ring unregisters it anyway
	}
	if r.fixed != nil {
		// The kernel would credit the locked memory only some time after Close.
		_ = register[byte](&r.q, unregisterBuffers, nil, 0)
		r.fixed = nil
	}
}

// RegisterBuffers pins bufs for ReadFixed and WriteFixed, whose Index counts in
// it. A Ring has one such table at a time. Beyond the locked-memory limit the
// error matches ENOMEM, and the Ring stays usable.
func (r *Ring) RegisterBuffers(bufs [][]byte) error {
	if len(bufs) == 0 {
		return errors.New("no buffers to register")
	}
	return r.setFixed(registerBuffers, appendIovecs(nil, bufs))
}

// UnregisterBuffers undoes RegisterBuffers. No Op in flight may use them.
func (r *Ring) UnregisterBuffers() error { return r.setFixed(unregisterBuffers, nil) }

func (r *Ring) setFixed(op uintptr, iov []iovec) error {
	r.regMu.Lock()
	defer r.regMu.Unlock()
	if r.retired {
		return ErrClosed
	}
	var first *iovec
	if iov != nil {
		first = &iov[0]
	}
	if err := register(&r.q, op, first, len(iov)); err != nil {
		return os.NewSyscallError("io_uring_register", err)
	}
	r.fixed = iov
	return nil
}

// A BufRing is a queue of buffers from which a Recv takes one when data has
// arrived. A Recv that finds it empty ends with ENOBUFS.
type BufRing struct {
	ring  *Ring
	group uint16

	mu   sync.Mutex
	mem  []byte   // nil once closed
	bufs [][]byte // by id, to keep them alive
	tail uint16
}

type bufRingArg struct {
	addr     uint64
	entries  uint32
	group, _ uint16
	_        [3]uint64
}

// provided is an entry of a BufRing. The first one's last field is the tail.
type provided struct {
	addr  uint64
	len   uint32
	id, _ uint16
}

const providedSize, maxProvided = 16, 1 << 15

// NewBufRing returns an empty BufRing with room for a power of two of buffers.
func (r *Ring) NewBufRing(entries int) (*BufRing, error) {
	if entries < 1 || entries > maxProvided || entries&(entries-1) != 0 {
		return nil, fmt.Errorf("buffer ring of %d entries: need a power of two up to %d", entries, maxProvided)
	}
	r.regMu.Lock()
	defer r.regMu.Unlock()
	if r.retired {
		return nil, ErrClosed
	}
	if len(r.groups) > math.MaxUint16 {
		return nil, fmt.Errorf("an io_uring has at most %d buffer rings", len(r.groups))
	}
	for r.lastGroup++; r.groups[r.lastGroup] != nil; {
		r.lastGroup++
	}
	mem, err := unix.Mmap(-1, 0, entries*providedSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_SHARED)
	if err != nil {
		return nil, os.NewSyscallError("mmap", err)
	}
	b := &BufRing{ring: r, group: r.lastGroup, mem: mem, bufs: make([][]byte, entries)}
	if err := register(&r.q, registerBufRing, &bufRingArg{addr: address(mem), entries: uint32(entries), group: b.group}, 1); err != nil {
		return nil, errors.Join(unsupported("registering a buffer ring", err), unix.Munmap(mem))
	}
	if r.groups == nil {
		r.groups = map[uint16]*BufRing{}
	}
	r.groups[b.group] = b
	return b, nil
}

// Add gives buf to the kernel until a Completion names id, or Close. The id is
// less than the number of entries, and not one that the kernel has.
func (b *BufRing) Add(id uint16, buf []byte) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.mem == nil {
		return
	}
	b.bufs[id] = buf
	entries := view[provided](b.mem, 0, uint32(len(b.bufs)))
	e := &entries[int(b.tail)&(len(entries)-1)]
	e.addr, e.len, e.id = address(buf), uint32(min(len(buf), MaxTransfer)), id
	b.tail++
	// Go has no 16-bit atomics, so the tail is stored with its neighbour.
	var pair [4]byte
	binary.NativeEndian.PutUint16(pair[:], entries[0].id)
	binary.NativeEndian.PutUint16(pair[2:], b.tail)
	word(b.mem, providedSize-4).Store(binary.NativeEndian.Uint32(pair[:]))
}

// Close takes the buffers back. No Op in flight may use b.
func (b *BufRing) Close() error {
	b.ring.regMu.Lock()
	defer b.ring.regMu.Unlock()
	return b.free()
}

func (b *BufRing) free() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.mem == nil {
		return nil
	}
	err := register(&b.ring.q, unregisterBufRing, &bufRingArg{group: b.group}, 1)
	err = errors.Join(os.NewSyscallError("io_uring_register", err), unix.Munmap(b.mem))
	b.mem, b.bufs = nil, nil
	delete(b.ring.groups, b.group)
	return err
}
