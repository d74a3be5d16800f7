package uring

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const maxEntries = 1 << 14

// A Ring is an io_uring. Its methods may be called from any goroutine.
type Ring struct {
	q       queues
	file    *os.File
	running sync.WaitGroup
	calling sync.Mutex // held around Done
	close   func() error

	mu      sync.Mutex
	work    sync.Cond // for the submitter
	backlog []sqe     // at most an entry and a cancellation for each Op in flight
	ops     map[uint64]*Op
	lastID  uint64
	closed  bool
	drained chan struct{} // closed when the submitter has ended

	disk           bool
	awaitingSubmit atomic.Uint32 // see awaitSubmit

	registry
}

// pendingOp is what an Op has while the kernel may know of it.
type pendingOp struct {
	id       uint64 // never reused, so a late cancellation hits nothing
	canceled bool
	iov      []iovec
}

// New returns a Ring. The error matches errors.ErrUnsupported if io_uring is
// missing or forbidden, or lacks an operation in c.Allow.
func New(c Config) (*Ring, error) {
	if c.Entries < 0 || c.Entries > maxEntries {
		return nil, fmt.Errorf("io_uring of %d entries: the limit is %d", c.Entries, maxEntries)
	}
	r := &Ring{ops: map[uint64]*Op{}, drained: make(chan struct{}), disk: c.Disk}
	r.work.L = &r.mu
	r.close = sync.OnceValue(r.shutDown)
	if err := r.q.open(uint32(cmp.Or(c.Entries, 256)), c.Allow); err != nil {
		return nil, err
	}
	r.file = os.NewFile(uintptr(r.q.fd), "io_uring")
	raw, err := r.file.SyscallConn()
	if err == nil {
		err = r.file.SetDeadline(time.Time{}) // fails if the poller refused it
	}
	if err != nil {
		return nil, errors.Join(unsupported("polling io_uring", err), r.q.unmap(), r.file.Close())
	}
	go r.submitter()
	r.running.Go(func() {
		_ = raw.Read(func(uintptr) bool { r.reap(); return false }) // ends with Close
	})
	return r, nil
}

// Submit queues ops, in order, and does not block. If it returns nil each gets
// a last completion; otherwise none was queued. The caller limits how many it
// has in flight. Submitting an Op that is in flight panics.
func (r *Ring) Submit(ops ...*Op) error {
	defer r.wakeSubmitter()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return ErrClosed
	}
	for _, op := range ops {
		if op.id != 0 || op.Done == nil {
			panic("uring: Submit of an Op that is in flight or has no Done")
		}
		r.lastID++
		op.id, op.canceled = r.lastID, false
		r.ops[op.id] = op
		r.backlog = append(r.backlog, op.entry())
	}
	r.work.Signal()
	return nil
}

func (op *Op) entry() sqe {
	e := sqe{code: op.Code, mode: op.Mode, fd: int32(op.FD), off: uint64(op.Off), flags2: op.Flags, id: op.id, index: op.Index}
	switch {
	case op.Group != nil:
		e.flags, e.index = sqeBufferSelect, op.Group.group
	case op.Code == Readv || op.Code == Writev:
		op.iov = appendIovecs(op.iov[:0], op.Vec)
		e.addr, e.len = address(op.iov), uint32(len(op.iov))
	case len(op.Buf) > 0:
		e.addr, e.len = address(op.Buf), uint32(min(len(op.Buf), MaxTransfer))
	}
	return e
}

// Cancel asks the kernel to end op, if it is in flight. It still gets its last
// completion: ECANCELED, EINTR, or its result if it was too late.
func (r *Ring) Cancel(op *Op) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cancel(op)
}

func (r *Ring) cancel(op *Op) {
	if op.id != 0 && !op.canceled {
		op.canceled = true
		r.backlog = append(r.backlog, sqe{code: asyncCancel, addr: op.id, id: op.id | cancelBit})
		r.work.Signal()
	}
}

// cancelBit marks the id of a cancellation, which is otherwise its target's.
const cancelBit = 1 << 63

// recancel repeats a cancellation that missed an Op which is still in flight:
// the kernel does not find one that is between two of its queues. The pause is
// for those that it never finds, such as a transfer that a device has begun.
func (r *Ring) recancel(id uint64) {
	time.AfterFunc(5*time.Millisecond, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if op := r.ops[id]; op != nil {
			op.canceled = false
			r.cancel(op)
		}
	})
}

// reap delivers completions until the kernel has none left.
func (r *Ring) reap() {
	q := &r.q
	for head := q.cqHead.Load(); ; {
		if head != q.cqTail.Load() {
			e := q.cqes[head&uint32(len(q.cqes)-1)]
			head++
			q.cqHead.Store(head)
			r.complete(e)
		} else if q.sqFlags.Load()&sqOverflow == 0 {
			return
		} else if q.enter(0, enterGetEvents) != nil { // fetches what did not fit
			time.Sleep(100 * time.Microsecond)
		}
	}
}

func (r *Ring) complete(e cqe) {
	r.mu.Lock()
	op := r.ops[e.id&^cancelBit]
	if op == nil || e.id&cancelBit != 0 {
		r.mu.Unlock()
		if op != nil && e.Res < 0 {
			r.recancel(e.id &^ cancelBit)
		}
		return
	}
	done := op.Done
	if !e.More() {
		delete(r.ops, e.id)
		op.id = 0
		clear(op.iov)
		if r.closed {
			r.work.Signal()
		}
	}
	r.mu.Unlock()
	r.calling.Lock()
	defer r.calling.Unlock()
	done(e.Completion)
}

// Close refuses new operations, cancels those in flight, and returns when the
// last call of Done has. A SendZC's notification cannot be canceled: it comes
// when the peer has the bytes or the connection is dropped.
func (r *Ring) Close() error { return r.close() }

func (r *Ring) shutDown() error {
	r.mu.Lock()
	r.closed = true
	for _, op := range r.ops {
		r.cancel(op)
	}
	r.work.Signal()
	r.mu.Unlock()
	<-r.drained
	r.unregisterAll()
	err := r.file.Close()
	r.running.Wait()
	return errors.Join(err, r.q.unmap())
}
