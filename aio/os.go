package aio

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
)

// An osFile is the store of a real file.
type osFile struct {
	*os.File
	locked bool
}

// Size seeks, which unlike stat works on a device. No transfer uses the position.
func (f osFile) Size() (int64, error) { return f.Seek(0, io.SeekEnd) }

func (f *File) openOS(flag int, perm fs.FileMode, c *config) error {
	// The engine comes first, so that its refusal creates and truncates nothing.
	if err := f.chooseEngine(c); err != nil {
		return err
	}
	// And opening a named pipe could wait for ever.
	if info, err := os.Stat(f.name); err == nil && !info.Mode().IsRegular() && info.Mode().Type() != fs.ModeDevice {
		return errs.Invalidf("not a regular file or a block device")
	}
	file, err := f.openFile(flag, perm, c.direct)
	if err != nil {
		return err
	}
	f.store, f.fd = osFile{File: file}, int(file.Fd())
	// The ring gains nothing on the page cache: it passes writes and syncs to a thread.
	f.byCaller = f.backend == Pool || c.backend == Auto && !c.direct && f.arena == nil
	if c.lock {
		return f.lockOS(file)
	}
	return nil
}

func (f *File) chooseEngine(c *config) error {
	if c.backend == Sim {
		return fmt.Errorf("%w: the sim back end outside a simulation", errors.ErrUnsupported)
	}
	f.backend, f.engine = Pool, &f.loopFiles.pool
	if c.backend == Pool || c.count > 0 && f.register(c.count, c.size) {
		return nil
	}
	r, err := f.loopFiles.sharedRing()
	if err == nil {
		f.backend, f.engine = Ring, r
	} else if c.backend == Ring {
		return fmt.Errorf("%w: io_uring: %w", errors.ErrUnsupported, err)
	}
	return nil
}

// register gives f its own ring and buffers, if the kernel agrees. Each buffer begins
// on a page, which is the most that direct I/O asks for.
func (f *File) register(count, size int) bool {
	page := os.Getpagesize()
	if size = roundUp(size, page); size > maxRegistered/count {
		return false
	}
	mem := make([]byte, count*size+page)
	mem = mem[padding(mem, page):][:count*size]
	r, err := newRing(mem)
	if err == nil {
		f.backend, f.engine, f.arena = Ring, r, buf.NewArena(mem, size)
	}
	return err == nil
}
