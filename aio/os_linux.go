package aio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/sys/unix"
)

func (f osFile) Readv(v [][]byte, off int64) (int, error) {
	n, err := unix.Preadv(int(f.Fd()), v, off)
	return max(n, 0), err
}

func (f osFile) Writev(v [][]byte, off int64) (int, error) {
	n, err := unix.Pwritev(int(f.Fd()), v, off)
	return max(n, 0), err
}

func (f osFile) sync(op Op) error {
	if op == Datasync {
		return unix.Fdatasync(int(f.Fd()))
	}
	return unix.Fsync(int(f.Fd()))
}

// openFile also finds f's alignment and device.
func (f *File) openFile(flag int, perm fs.FileMode, direct bool) (*os.File, error) {
	if direct = direct || flag&unix.O_DIRECT != 0; direct {
		flag |= unix.O_DIRECT
	}
	file, err := os.OpenFile(f.name, flag, perm)
	if direct && errors.Is(err, unix.EINVAL) {
		err = errNoDirect
	}
	if err != nil {
		return nil, err
	}
	if err := f.inspect(file, direct); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

var errNoDirect = fmt.Errorf("%w: direct I/O on this file", errors.ErrUnsupported)

func (f *File) inspect(file *os.File, direct bool) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	fd, unit := int(file.Fd()), os.Getpagesize() // safe where the kernel does not say
	if info.Mode().Type() == fs.ModeDevice {
		logical, err1 := unix.IoctlGetUint32(fd, unix.BLKSSZGET)
		physical, err2 := unix.IoctlGetUint32(fd, unix.BLKPBSZGET)
		capacity, err3 := osFile{File: file}.Size()
		if err := errors.Join(err1, err2, err3); err != nil {
			return err
		}
		f.device = Device{LogicalSector: int(logical), PhysicalSector: int(physical), Capacity: capacity}
		unit = int(logical)
	}
	if !direct {
		return nil
	}
	f.align = alignedTo(min(unit, os.Getpagesize()), unit)
	var st unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_DIOALIGN, &st) == nil && st.Mask&unix.STATX_DIOALIGN != 0 {
		if st.Dio_offset_align == 0 { // the kernel would quietly use the cache
			return errNoDirect
		}
		f.align = alignedTo(int(st.Dio_mem_align), int(st.Dio_offset_align))
	}
	return nil
}
