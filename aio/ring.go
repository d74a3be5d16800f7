package aio

import (
	"errors"

	"github.com/goxtc/goxtc/internal/uring"
)

// A ring is the engine of io_uring.
type ring struct {
	ring  *uring.Ring
	fixed []byte // the registered memory, if any
}

func newRing(fixed []byte) (*ring, error) {
	u, err := uring.New(uring.Config{Disk: true, Allow: []uring.Code{
		uring.Read, uring.Write, uring.Readv, uring.Writev, uring.ReadFixed, uring.WriteFixed, uring.Fsync,
	}})
	if err != nil {
		return nil, err
	}
	if fixed != nil {
		if err := u.RegisterBuffers([][]byte{fixed}); err != nil {
			return nil, errors.Join(err, u.Close())
		}
	}
	return &ring{u, fixed}, nil
}

func (g *ring) submit(r *request) {
	op := &r.sqe
	if op.Done == nil {
		op.FD, op.Done = r.File.fd, r.reap
	}
	if r.Op.isSync() {
		if op.Code = uring.Fsync; r.Op == Datasync {
			op.Flags = uring.Datasync
		}
	} else {
		g.describe(op, r)
	}
	if err := g.ring.Submit(op); err != nil {
		go r.advance(0, err)
	}
}

func (r *request) reap(c uring.Completion) { r.advance(c.Result()) }

// describe makes op the next part of a transfer.
func (g *ring) describe(op *uring.Op, r *request) {
	var codes [2]uring.Code // by Op
	v, off := r.next()
	switch op.Off, op.Buf, op.Vec = off, v[0], nil; {
	case len(v) > 1:
		op.Buf, op.Vec = nil, v
		codes = [...]uring.Code{Read: uring.Readv, Write: uring.Writev}
	case address(op.Buf)-address(g.fixed) < uintptr(len(g.fixed)):
		codes = [...]uring.Code{Read: uring.ReadFixed, Write: uring.WriteFixed}
	default:
		codes = [...]uring.Code{Read: uring.Read, Write: uring.Write}
	}
	op.Code = codes[r.Op]
}

// close is called with nothing in flight, but perhaps by the goroutine that Close
// waits for.
func (g *ring) close() { go g.ring.Close() }
