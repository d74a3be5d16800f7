package simdisk

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"
)

// A relink is one atomic change of names: from loses its file, and to gets node.
// Either name may be empty.
type relink struct {
	from, to string
	node     *inode
}

func (r relink) apply(names map[string]*inode) {
	delete(names, r.from)
	if r.to != "" {
		names[r.to] = r.node
	}
}

// clean takes the root as the working directory.
func clean(name string) string { return path.Join("/", filepath.ToSlash(name)) }

func (d *Disk) relink(r relink) {
	for _, name := range []string{r.from, r.to} {
		if old := d.names[name]; old != nil && old != r.node {
			d.unref(old)
		}
	}
	r.apply(d.names)
	d.journal = append(d.journal, r)
}

// unref frees a file's space with the last of its name and its handles.
func (d *Disk) unref(n *inode) {
	if n.refs--; n.refs == 0 {
		d.used -= int64(len(n.data))
	}
}

func (d *Disk) checkDir(name string) error {
	switch n := d.names[name]; {
	case n == nil:
		return syscall.ENOENT
	case !n.dir:
		return syscall.ENOTDIR
	}
	return nil
}

func (d *Disk) children(dir string) (names []string) {
	for name := range d.names {
		if name != "/" && path.Dir(name) == dir {
			names = append(names, path.Base(name))
		}
	}
	slices.Sort(names)
	return names
}

// named is an operation on a name, with the errors of package os.
func (d *Disk) named(op, name string, f func(name string) error) error {
	d.loop.SimEnter("", nil)
	d.mu.Lock()
	boot := d.boots
	d.mu.Unlock()
	err := error(syscall.ENOENT)
	if name != "" {
		err = d.do(op+" "+name, boot, func() error { return f(clean(name)) })
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

// Open is [os.OpenFile]. Transfers are cut short only at multiples of unit.
func (d *Disk) Open(name string, flag, unit int) (f *File, err error) {
	err = d.named("open", name, func(name string) error {
		n := d.names[name]
		switch create := flag&os.O_CREATE != 0; {
		case n == nil && create:
			if err := d.checkDir(path.Dir(name)); err != nil {
				return err
			}
			n = &inode{refs: 1}
			d.relink(relink{to: name, node: n})
		case n == nil:
			return syscall.ENOENT
		case create && flag&os.O_EXCL != 0:
			return syscall.EEXIST
		case n.dir:
			return syscall.EISDIR
		case flag&os.O_TRUNC != 0:
			d.change(n, change{truncate: true})
		}
		n.refs++
		f = &File{disk: d, node: n, name: name, flag: flag, unit: unit, boot: d.boots}
		return nil
	})
	return f, err
}

// MkdirAll is [os.MkdirAll].
func (d *Disk) MkdirAll(name string, _ fs.FileMode) error { return d.named("mkdir", name, d.mkdirAll) }

func (d *Disk) mkdirAll(name string) error {
	if d.names[name] != nil {
		return d.checkDir(name)
	}
	err := d.mkdirAll(path.Dir(name))
	if err == nil {
		d.relink(relink{to: name, node: &inode{dir: true}})
	}
	return err
}

// Remove is [os.Remove].
func (d *Disk) Remove(name string) error {
	return d.named("remove", name, func(name string) error {
		switch n := d.names[name]; {
		case n == nil:
			return syscall.ENOENT
		case name == "/":
			return syscall.EBUSY
		case n.dir && len(d.children(name)) > 0:
			return syscall.ENOTEMPTY
		}
		d.relink(relink{from: name})
		return nil
	})
}

// Rename is [os.Rename], for files alone.
func (d *Disk) Rename(from, to string) error {
	return d.named("rename", from, func(from string) error {
		to := clean(to)
		n := d.names[from]
		switch old := d.names[to]; {
		case n == nil:
			return syscall.ENOENT
		case n.dir:
			return errors.ErrUnsupported
		case old != nil && old.dir:
			return syscall.EEXIST
		}
		err := d.checkDir(path.Dir(to))
		if err == nil {
			d.relink(relink{from, to, n})
		}
		return err
	})
}

// List returns the sorted names in a directory.
func (d *Disk) List(dir string) (names []string, err error) {
	err = d.named("list", dir, func(dir string) error {
		names = d.children(dir)
		return d.checkDir(dir)
	})
	return names, err
}

// SyncDir makes the last change of a name in dir durable and, as a journal does,
// every change of a name before it.
func (d *Disk) SyncDir(dir string) error {
	return d.named("sync", dir, func(dir string) error {
		if err := d.checkDir(dir); err != nil {
			return err
		}
		if d.fails("sync " + dir) {
			return syscall.EIO
		}
		for i, r := range slices.Backward(d.journal) {
			if path.Dir(r.from) == dir || path.Dir(r.to) == dir {
				d.commit(i + 1)
				break
			}
		}
		return nil
	})
}

// commit makes the first n changes of names durable.
func (d *Disk) commit(n int) {
	for _, r := range d.journal[:n] {
		r.apply(d.durable)
	}
	d.journal = slices.Delete(d.journal, 0, n)
}
