package simdisk

import (
	"fmt"
	"os"
	"slices"
	"syscall"
)

type inode struct {
	dir      bool
	refs     int   // its name and its handles
	holder   *File // of the lock
	data     []byte
	durable  []byte
	unsynced []change
	settled  int // how many changes have left unsynced
}

// A change writes data at off, or truncates to off.
type change struct {
	off      int64
	data     []byte
	truncate bool
	safe     bool // written with O_SYNC, which saves no other change
}

func (c change) apply(to []byte) []byte {
	end := int(c.off) + len(c.data)
	if end > len(to) {
		to = append(to, make([]byte, end-len(to))...)
	}
	if c.truncate {
		return to[:end]
	}
	copy(to[c.off:], c.data)
	return to
}

func (d *Disk) change(n *inode, c change) {
	before := len(n.data)
	n.data = c.apply(n.data)
	n.unsynced = append(n.unsynced, c)
	d.used += int64(len(n.data) - before)
}

// maxSize returns the size to which n can grow, and the error of going beyond it.
func (d *Disk) maxSize(n *inode) (int64, error) {
	if size, free := int64(len(n.data)), d.faults.Capacity-d.used; d.faults.Limited && free < MaxFileSize-size {
		return size + max(0, free), syscall.ENOSPC
	}
	return MaxFileSize, syscall.EFBIG
}

// A File is an open file. A crash ends its use.
type File struct {
	disk             *Disk
	node             *inode
	name             string
	flag, unit, boot int
}

func (f *File) readOnly() bool { return f.flag&(os.O_WRONLY|os.O_RDWR) == 0 }

// transfer runs move with the number of bytes that a read or write is to take.
func (f *File) transfer(op string, denied bool, v [][]byte, off int64, move func(size int) error) error {
	size := 0
	for _, p := range v {
		size += len(p)
	}
	what := fmt.Sprintf("%s %s at %d", op, f.name, off)
	return f.disk.do(what, f.boot, func() error {
		switch {
		case denied:
			return syscall.EBADF
		case f.disk.fails(what):
			return syscall.EIO
		}
		return move(f.disk.shorten(what, size, f.unit))
	})
}

// Readv is preadv.
func (f *File) Readv(v [][]byte, off int64) (n int, err error) {
	err = f.transfer("read", f.flag&os.O_WRONLY != 0, v, off, func(size int) error {
		data := f.node.data[min(off, int64(len(f.node.data))):]
		data = data[:min(size, len(data))]
		for _, p := range v {
			n += copy(p, data[n:])
		}
		return nil
	})
	return n, err
}

// Writev is pwritev.
func (f *File) Writev(v [][]byte, off int64) (n int, err error) {
	err = f.transfer("write", f.readOnly(), v, off, func(size int) error {
		reach, beyond := f.disk.maxSize(f.node)
		n = int(max(0, min(int64(size), reach-off)))
		if n -= n % f.unit; n == 0 {
			return beyond
		}
		f.disk.change(f.node, change{off: off, data: slices.Concat(v...)[:n], safe: f.flag&os.O_SYNC != 0})
		return nil
	})
	return n, err
}

// Mark counts the changes to the file so far, for Sync.
func (f *File) Mark() int {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	return f.node.settled + len(f.node.unsynced)
}

// Sync makes the changes before mark durable. If it fails they never will be,
// though they can still be read: Linux marks such pages clean.
func (f *File) Sync(mark int) error {
	what := "sync " + f.name
	return f.disk.do(what, f.boot, func() error {
		failed := f.disk.fails(what)
		f.node.dropUnsynced(max(0, mark-f.node.settled), !failed)
		if failed {
			return syscall.EIO
		}
		return nil
	})
}

// dropUnsynced takes the oldest changes off the unsynced list.
func (n *inode) dropUnsynced(count int, keep bool) {
	for _, c := range n.unsynced[:count] {
		if keep || c.safe {
			n.durable = c.apply(n.durable)
		}
	}
	n.unsynced = slices.Delete(n.unsynced, 0, count)
	n.settled += count
}

// Size returns the file's length.
func (f *File) Size() (size int64, err error) {
	err = f.disk.do("size "+f.name, f.boot, func() error {
		size = int64(len(f.node.data))
		return nil
	})
	return size, err
}

// Truncate sets the file's length. No file is sparse.
func (f *File) Truncate(size int64) error {
	what := fmt.Sprintf("truncate %s to %d", f.name, size)
	return f.disk.do(what, f.boot, func() error {
		switch reach, beyond := f.disk.maxSize(f.node); {
		case f.readOnly():
			return syscall.EINVAL
		case size > reach:
			return beyond
		case f.disk.fails(what):
			return syscall.EIO
		}
		f.disk.change(f.node, change{off: size, truncate: true})
		return nil
	})
}

// Lock takes the file's lock if that is free. Close or a crash frees it.
func (f *File) Lock() bool {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if h := f.node.holder; h == nil || h.boot < f.boot {
		f.node.holder = f
	}
	return f.node.holder == f
}

// Close never holds its caller up. It is called once, with no operation under way.
func (f *File) Close() error {
	f.disk.mu.Lock()
	defer f.disk.mu.Unlock()
	if f.node.holder == f {
		f.node.holder = nil
	}
	if f.boot == f.disk.boots {
		f.disk.unref(f.node)
	}
	return nil
}
