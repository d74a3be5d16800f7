package transport

import (
	"cmp"
	"io"
	"net"
	"os"
	"slices"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/uring"
)

// ringBlocks is how many blocks a connection reads ahead.
const ringBlocks = 8

// A ringReceiver keeps a multishot receive armed on a socket.
//
// Each connection has its own blocks, and one is replaced only when the reader
// takes it. So a reader that stops also stops its peer and nobody else, and one
// that keeps its frames does not starve the ring.
//
// A multishot receive that is woken once for both the last bytes and a reset takes
// the bytes and never reports the reset. So a poll watches for the end of the
// stream, and from then on each receive is a single one, which looks before it waits.
type ringReceiver struct {
	shared  *SharedRing
	changed chan struct{} // wakes the one reader

	mu       sync.Mutex
	startErr error
	ring     *uring.Ring
	group    *uring.BufRing // set once started
	op       uring.Op       // on a duplicate descriptor, as it outlives Close
	hangup   uring.Op
	blocks   [ringBlocks]buf.Buf
	filled   []span // oldest first; the kernel has the other blocks
	armed    bool
	polling  bool // hangup is in flight
	closed   bool
	end      error // what follows filled
	deadline time.Time
	watcher  poll.Watcher
}

// A span is the unread part of a block.
type span struct {
	id         uint16
	start, end int32
}

// start reports whether reads go through r. The first call decides.
func (r *ringReceiver) start(sock syscall.RawConn) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.group == nil && r.startErr == nil && !r.closed {
		r.startErr = r.open(sock)
	}
	return r.group != nil
}

func (r *ringReceiver) open(sock syscall.RawConn) error {
	fd, err := dupSocket(sock)
	if err != nil {
		return err
	}
	if r.ring, err = r.shared.acquire(); err == nil {
		if r.group, err = r.ring.NewBufRing(ringBlocks); err != nil {
			r.shared.release()
		}
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	r.op = uring.Op{Code: uring.Recv, FD: fd, Group: r.group, Done: r.completed}
	r.hangup = uring.Op{Code: uring.PollAdd, FD: fd, Done: r.hungUp} // errors and ends need no asking
	r.polling = r.ring.Submit(&r.hangup) == nil
	for id := range uint16(ringBlocks) {
		r.blocks[id] = buf.AllocUncleared(BlockSize)
		r.group.Add(id, r.blocks[id].Bytes())
	}
	r.arm()
	return nil
}

// dupSocket returns a duplicate that Go's poller does not watch.
func dupSocket(sock syscall.RawConn) (dup int, err error) {
	closed := sock.Control(func(fd uintptr) { dup, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return dup, cmp.Or(closed, os.NewSyscallError("fcntl", err))
}

func (r *ringReceiver) started() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.group != nil
}

func (r *ringReceiver) startError() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.startErr
}

// arm submits the receive, once there are enough blocks for it to last a while.
func (r *ringReceiver) arm() {
	if !r.armed && r.end == nil && len(r.filled) <= ringBlocks/2 {
		if r.op.Mode = 0; r.polling {
			r.op.Mode = uring.Multishot
		}
		r.end = r.ring.Submit(&r.op)
		r.armed = r.end == nil
	}
}

func (r *ringReceiver) completed(c uring.Completion) {
	r.mu.Lock()
	r.armed = c.More()
	switch n, err := c.Result(); {
	case n > 0:
		id, _ := c.Buffer()
		r.filled = append(r.filled, span{id: id, end: int32(n)})
	case err == nil:
		r.end = io.EOF
	case err != syscall.ENOBUFS && err != syscall.ECANCELED:
		r.end = os.NewSyscallError("read", err)
	}
	if !r.closed {
		r.arm()
	} else {
		r.free()
	}
	w := r.watcher
	r.mu.Unlock()
	if w != nil {
		w.Readable(true)
	} else {
		r.wake()
	}
}

func (r *ringReceiver) hungUp(uring.Completion) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.polling = false
	if r.closed {
		r.free()
	} else if r.armed {
		r.ring.Cancel(&r.op) // its completion arms a single receive
	}
}

func (r *ringReceiver) wake() {
	select {
	case r.changed <- struct{}{}:
	default:
	}
}

// watch has w told of input, instead of a waiting reader, unless it is nil.
func (r *ringReceiver) watch(w poll.Watcher) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.watcher = w
}

func (r *ringReceiver) setDeadline(t time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.deadline = t
	r.wake()
}

// read is like poll.Read. If p is nil it fills in.
func (r *ringReceiver) read(p []byte, in Input, b poll.Blocker) (int, error) {
	for {
		r.mu.Lock()
		n, deadline, err := 0, r.deadline, poll.ErrAgain
		switch {
		case r.closed:
			err = net.ErrClosed
		case b != nil && !deadline.IsZero() && time.Until(deadline) <= 0:
			err = os.ErrDeadlineExceeded
		case len(r.filled) > 0:
			n, err = r.take(p, in), nil
		case r.end != nil:
			err = r.end
		}
		r.mu.Unlock()
		if err != poll.ErrAgain || b == nil {
			return n, err
		}
		b.Blocking()
		var expired <-chan time.Time
		if !deadline.IsZero() {
			expired = time.After(time.Until(deadline))
		}
		select {
		case <-r.changed:
		case <-expired:
		}
	}
}

// take uses some of the oldest block. An Input gets the block itself, once the
// frame that began in an earlier one has been completed by copying.
func (r *ringReceiver) take(p []byte, in Input) (n int) {
	s := &r.filled[0]
	block := &r.blocks[s.id]
	data := block.Bytes()[s.start:s.end]
	switch {
	case p != nil:
		n = copy(p, data)
	case in.Missing() > 0:
		n = copy(in.Space(), data[:min(len(data), in.Missing())])
		in.Filled(n)
	default:
		n = len(data)
		in.Adopt(*block, s.start, s.end)
		*block = buf.AllocUncleared(BlockSize)
	}
	if s.start += int32(n); s.start == s.end {
		r.group.Add(s.id, block.Bytes())
		r.filled = slices.Delete(r.filled, 0, 1)
		r.arm()
	}
	return n
}

func (r *ringReceiver) close() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closed = true
	r.wake()
	if r.group != nil {
		r.ring.Cancel(&r.op)
		r.ring.Cancel(&r.hangup)
		r.free()
	}
}

// free gives back what a closed r holds, once the kernel has finished with it.
func (r *ringReceiver) free() {
	if r.armed || r.polling {
		return
	}
	_ = unix.Close(r.op.FD)
	_ = r.group.Close() // no receive is left that could take a block
	for _, b := range r.blocks {
		b.Release()
	}
	r.shared.release()
}
