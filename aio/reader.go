package aio

import (
	"context"
	"errors"
	"fmt"
	"io"
	"syscall"
)

// ReaderAt returns f as an [io.ReaderAt] that reads under ctx. That suits
// [io.NewSectionReader] and xnet's SendFileFrame, which sends a real file from inside
// the kernel and a simulated one by reading it.
func (f *File) ReaderAt(ctx context.Context) io.ReaderAt { return reader{ctx, f} }

type reader struct {
	ctx context.Context
	f   *File
}

func (r reader) ReadAt(p []byte, off int64) (int, error) { return r.f.ReadAt(r.ctx, p, off) }

func (r reader) Name() string { return r.f.name }

// SyscallConn lends the descriptor, which stays open during each use.
func (r reader) SyscallConn() (syscall.RawConn, error) {
	if c, ok := r.f.store.(syscall.Conn); ok {
		return c.SyscallConn()
	}
	return nil, fmt.Errorf("%w: a simulated file has no descriptor", errors.ErrUnsupported)
}
