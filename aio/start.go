package aio

import (
	"slices"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A Completion is the Value of the one message that ends a started operation. It needs
// no room in the mailbox, and arrives during a drain too. The receiver owns its Bufs,
// which have the lengths they were given with, whatever the outcome. If the process
// exits first they are released.
type Completion struct {
	File   *File
	Op     Op
	Tag    uint64 // as given at the start
	Offset int64
	N      int   // bytes moved
	Err    error // as from the waiting form

	Buf  xtc.Buf   // of StartRead and StartWrite
	Bufs []xtc.Buf // of StartReadv and StartWritev

	_ struct{}
}

// Release releases c's Bufs.
func (c Completion) Release() {
	c.Buf.Release()
	for _, b := range c.Bufs {
		b.Release()
	}
}

// StartRead consumes b, begins to fill it as [File.ReadAt] would, and later sends p a
// [Completion] with the tag. If it returns an error, b is still the caller's and no
// message follows. The error is [xtc.ErrFull] at the limit of [WithDepth].
func (f *File) StartRead(p *proc.Proc, b xtc.Buf, off int64, tag uint64) error {
	return f.start(p, Completion{Op: Read, Tag: tag, Offset: off, Buf: b})
}

// StartWrite is StartRead for [File.WriteAt].
func (f *File) StartWrite(p *proc.Proc, b xtc.Buf, off int64, tag uint64) error {
	return f.start(p, Completion{Op: Write, Tag: tag, Offset: off, Buf: b})
}

// StartReadv is StartRead for [File.ReadvAt]. It consumes all of v's Bufs or none, and
// does not keep the slice.
func (f *File) StartReadv(p *proc.Proc, v []xtc.Buf, off int64, tag uint64) error {
	return f.start(p, Completion{Op: Read, Tag: tag, Offset: off, Bufs: v})
}

// StartWritev is StartReadv for [File.WritevAt].
func (f *File) StartWritev(p *proc.Proc, v []xtc.Buf, off int64, tag uint64) error {
	return f.start(p, Completion{Op: Write, Tag: tag, Offset: off, Bufs: v})
}

// StartSync is StartRead for [File.Sync]. It does not wait for writes in flight.
func (f *File) StartSync(p *proc.Proc, tag uint64) error {
	return f.start(p, Completion{Op: Sync, Tag: tag})
}

// StartDatasync is StartSync for [File.Datasync].
func (f *File) StartDatasync(p *proc.Proc, tag uint64) error {
	return f.start(p, Completion{Op: Datasync, Tag: tag})
}

func (f *File) start(p *proc.Proc, c Completion) error {
	if p == nil {
		return f.wrap(c.Op.String(), errs.Invalidf("no process to send the completion to"))
	}
	r := &request{Completion: c, to: (*core.Proc)(p)}
	r.File = f
	v := [][]byte{c.Buf.Bytes()}
	if len(c.Bufs) > 0 {
		v = make([][]byte, len(c.Bufs))
		for i, b := range c.Bufs {
			v[i] = b.Bytes()
		}
	}
	if err := r.prepare(v); err != nil {
		return err
	}
	r.take()
	r.to.BeginWork() // a server that awaits a completion is not idle
	r.begin()
	return nil
}

// take moves the caller's Bufs to r. If that panics, as it does for a Buf that is
// given twice, nothing has changed.
func (r *request) take() {
	given, moved, ok := r.Bufs, 0, false
	defer func() {
		if !ok {
			for _, b := range given[:moved] {
				buf.Buf(b).Restore()
			}
			r.freeSlot()
			r.File.release()
		}
	}()
	r.Buf, r.Bufs = r.Buf.Move(), slices.Clone(given)
	for ; moved < len(given); moved++ {
		r.Bufs[moved] = given[moved].Move()
	}
	ok = true
}

func (r *request) deliver() {
	if !r.to.SignalTracked(r) { // a draining process may be waiting for it
		r.Drop()
	}
	r.to.EndWork()
}

// freeSlot makes room for another started operation.
func (r *request) freeSlot() {
	r.File.mu.Lock()
	defer r.File.mu.Unlock()
	r.File.started--
}

// Peek is core.TrackedMsg's. A match function only borrows the Bufs.
func (r *request) Peek() (any, bool) {
	c := r.Completion
	c.Buf, c.Bufs = xtc.Buf(buf.Buf(c.Buf).Lend()), slices.Clone(c.Bufs)
	for i, b := range c.Bufs {
		c.Bufs[i] = xtc.Buf(buf.Buf(b).Lend())
	}
	return c, true
}

// Take is core.TrackedMsg's.
func (r *request) Take() (any, bool) {
	r.freeSlot()
	return r.Completion, true
}

// Drop is core.TrackedMsg's.
func (r *request) Drop() {
	r.freeSlot()
	r.Release()
}
