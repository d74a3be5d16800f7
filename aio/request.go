package aio

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/uring"
)

// An Op is a kind of operation.
type Op uint8

// Vectored transfers are of the same kinds as plain ones.
const (
	Read Op = iota
	Write
	Sync
	Datasync
)

func (op Op) String() string { return nameOf(int(op), "Op", "read", "write", "sync", "datasync") }

func (op Op) isSync() bool { return op >= Sync }

// What the kernel gets at once. Larger transfers go in parts.
const (
	maxPieces = 1024 // IOV_MAX
	maxBytes  = 1 << 30
)

// A request is one operation. An engine holds it, and through it the memory, for as
// long as the kernel does.
type request struct {
	Completion
	node list.Node[request]
	rest [][]byte // what is still to be moved, with no empty piece
	one  [1][]byte
	sqe  uring.Op

	to    *core.Proc // gets a message, or else
	waker core.Waker // is woken
	done  atomic.Bool
}

// prepare checks a transfer of v, which it does not keep, and acquires the file.
func (r *request) prepare(v [][]byte) error {
	f := r.File
	r.rest = slices.DeleteFunc(append(r.one[:0], v...), func(p []byte) bool { return len(p) == 0 })
	f.simEnter()
	err := f.align.check(v, r.Offset)
	if err == nil {
		err = f.acquire(r.to != nil)
	}
	return f.wrap(r.Op.String(), err)
}

func (r *request) begin() {
	switch {
	case r.Op.isSync():
		r.File.beginSync(r)
	case len(r.rest) == 0:
		r.finish(nil)
	default:
		r.dispatch()
	}
}

// dispatch hands over r's first part, on the goroutine that asked for it. A caller that
// waits anyway makes the system call itself, which saves waking two threads.
func (r *request) dispatch() {
	if f := r.File; r.to != nil || !f.byCaller || !f.loopFiles.pool.runInline(r) {
		f.engine.submit(r)
	}
}

// next returns the part that the kernel is to get now.
func (r *request) next() (v [][]byte, off int64) {
	v, off = r.rest[:min(len(r.rest), maxPieces)], r.Offset+int64(r.N)
	room := maxBytes
	for i, p := range v {
		switch {
		case len(p) <= room:
			room -= len(p)
		case i == 0:
			return [][]byte{p[:room]}, off
		default:
			return v[:i], off
		}
	}
	return v, off
}

// transfer moves the next part with a blocking call.
func (r *request) transfer() (int, error) {
	if r.Op == Read {
		return r.File.store.Readv(r.next())
	}
	return r.File.store.Writev(r.next())
}

// advance takes the result of a part, and submits the next or ends the request.
func (r *request) advance(n int, err error) {
	r.N += n
	for left := n; left > 0; {
		step := min(left, len(r.rest[0]))
		if r.rest[0], left = r.rest[0][step:], left-step; len(r.rest[0]) == 0 {
			r.rest = r.rest[1:]
		}
	}
	switch {
	case errors.Is(err, syscall.EINTR):
		r.File.engine.submit(r)
	case r.Op.isSync():
		r.finish(r.File.endSync(err))
	case err != nil || len(r.rest) == 0:
		r.finish(err)
	case r.Op == Read && (n == 0 || n%r.File.align.Length != 0): // only the end leaves part of a sector
		r.finish(io.EOF)
	case n == 0:
		r.finish(io.ErrShortWrite)
	default:
		r.File.engine.submit(r)
	}
}

func (r *request) finish(err error) {
	if r.Err = err; err != nil && err != io.EOF {
		r.Err = r.File.wrap(r.Op.String(), err)
		meter.FileErrors.Add(1)
	}
	r.count()
	r.File.release()
	if r.to != nil {
		r.deliver()
		return
	}
	r.done.Store(true)
	r.waker.Wake()
}

func (r *request) count() {
	switch r.Op {
	case Read:
		meter.FileReads.Add(1)
		meter.FileBytesRead.Add(r.N)
	case Write:
		meter.FileWrites.Add(1)
		meter.FileBytesWritten.Add(r.N)
	default:
		meter.FileSyncs.Add(1)
	}
}

// await is the waiting form of every operation.
func (f *File) await(ctx context.Context, op Op, off int64, v ...[]byte) (int, error) {
	if err := mayBlock(ctx); err != nil {
		return 0, err
	}
	r := &request{Completion: Completion{File: f, Op: op, Offset: off}}
	if err := r.prepare(v); err != nil {
		return 0, err
	}
	w := core.NewWaiter(context.Background(), f.loop) // the kernel has the caller's memory
	defer w.Close()
	r.waker = w.Waker()
	for r.begin(); !r.done.Load(); {
		_ = w.Park("the disk") // cannot fail under this context
	}
	return r.N, r.Err
}

// ReadAt fills p from offset off. As with [io.ReaderAt], it returns an error whenever
// it reads less: [io.EOF] at the end of the file.
func (f *File) ReadAt(ctx context.Context, p []byte, off int64) (int, error) {
	return f.await(ctx, Read, off, p)
}

// WriteAt writes p at offset off. It returns an error whenever it writes less.
func (f *File) WriteAt(ctx context.Context, p []byte, off int64) (int, error) {
	return f.await(ctx, Write, off, p)
}

// ReadvAt is ReadAt into each of v in turn. It leaves the slice v as it is.
func (f *File) ReadvAt(ctx context.Context, v [][]byte, off int64) (int, error) {
	return f.await(ctx, Read, off, v...)
}

// WritevAt is WriteAt from each of v in turn. It leaves the slice v as it is.
func (f *File) WritevAt(ctx context.Context, v [][]byte, off int64) (int, error) {
	return f.await(ctx, Write, off, v...)
}
