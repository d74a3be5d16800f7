package uring

import (
	"errors"
	"runtime"
	"slices"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// The kernel holds back the transfers of a larger system call until its end, so the
	// device and the submitter would take turns.
	diskBatch = 2

	// With so many transfers in flight, more are likely to follow within maxSubmitWait.
	deepQueue     = 4
	maxSubmitWait = time.Millisecond
)

func (r *Ring) submitter() {
	defer close(r.drained)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	step := len(r.q.sqes)
	if r.disk {
		step = min(step, diskBatch)
	}
	// awaitSubmit keeps one of Go's cores for a while, so it needs another.
	awaits := r.disk && runtime.GOMAXPROCS(0) > 1
	var batch []sqe
	for {
		r.mu.Lock()
		if awaits && len(r.backlog) == 0 && len(r.ops) >= deepQueue {
			r.awaitSubmit()
		}
		for len(r.backlog) == 0 && (!r.closed || len(r.ops) > 0) {
			r.work.Wait()
		}
		batch, r.backlog = r.backlog, batch[:0]
		r.mu.Unlock()
		if len(batch) == 0 {
			return
		}
		for part := range slices.Chunk(batch, step) {
			r.flush(part)
		}
	}
}

// awaitSubmit unlocks r and waits briefly for a Submit. It waits in the kernel, because Go
// wakes a goroutine that is locked to its thread by way of a second thread.
func (r *Ring) awaitSubmit() {
	r.awaitingSubmit.Store(1)
	r.mu.Unlock()
	futexWait(&r.awaitingSubmit, 1, maxSubmitWait)
	r.awaitingSubmit.Store(0)
	r.mu.Lock()
}

// wakeSubmitter ends an awaitSubmit.
func (r *Ring) wakeSubmitter() {
	if r.awaitingSubmit.Load() != 0 && r.awaitingSubmit.Swap(0) != 0 {
		futexWake(&r.awaitingSubmit)
	}
}

// flush hands batch to the kernel and leaves the submission queue empty.
func (r *Ring) flush(batch []sqe) {
	q := &r.q
	tail := q.sqTail.Load()
	for i := range batch {
		q.sqes[tail&uint32(len(q.sqes)-1)] = batch[i]
		tail++
	}
	q.sqTail.Store(tail)
	for left := uint32(len(batch)); left > 0; left = tail - q.sqHead.Load() {
		switch err := q.enter(left, 0); err {
		case nil, unix.EINTR:
		case unix.EAGAIN, unix.EBUSY, unix.ENOMEM: // short of memory, or of room for completions
			time.Sleep(100 * time.Microsecond)
		default: // such as a seccomp filter that came after New
			errno, _ := errors.AsType[syscall.Errno](err)
			q.sqTail.Store(tail - left)
			for _, e := range batch[len(batch)-int(left):] {
				r.complete(cqe{e.id, Completion{Res: -int32(errno)}})
			}
			return
		}
	}
}
