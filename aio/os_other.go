//go:build !linux

package aio

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// Readv and Writev move one piece, which is a short transfer like any other.

func (f osFile) Readv(v [][]byte, off int64) (int, error) {
	n, err := f.ReadAt(v[0], off)
	if err == io.EOF {
		err = nil
	}
	return n, err
}

func (f osFile) Writev(v [][]byte, off int64) (int, error) { return f.WriteAt(v[0], off) }

func (f osFile) sync(Op) error { return f.Sync() }

func (f *File) openFile(flag int, perm fs.FileMode, direct bool) (*os.File, error) {
	if direct {
		return nil, fmt.Errorf("%w: direct I/O needs Linux", errors.ErrUnsupported)
	}
	return os.OpenFile(f.name, flag, perm)
}
