package aio

import (
	"unsafe"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/xtc"
)

// An Alignment is what a file's transfers must be multiples of, in bytes. Each is a
// power of two, and 1 where there is no rule.
type Alignment struct {
	Address int // of each buffer in memory
	Offset  int // in the file
	Length  int // of each buffer

	_ struct{}
}

// alignedTo returns rules under which offsets and lengths have the same unit.
func alignedTo(address, unit int) Alignment {
	return Alignment{Address: address, Offset: unit, Length: unit}
}

// A Device describes a block device, in bytes.
type Device struct {
	LogicalSector  int // the unit of a transfer
	PhysicalSector int // smaller writes make the device read first
	Capacity       int64

	_ struct{}
}

// Alignment returns the file's rules. A transfer that breaks one fails with
// [xtc.ErrInvalid], even on a file system that would let it pass.
func (f *File) Alignment() Alignment { return f.align }

// Device describes the file as it was when opened, if it is a block device on Linux.
func (f *File) Device() (d Device, ok bool) { return f.device, f.device != Device{} }

// Registered reports whether the kernel took the buffers of [WithRegisteredBuffers].
func (f *File) Registered() bool { return f.arena != nil }

// Alloc returns a pooled Buf that meets the file's alignment: its length is n, rounded
// up. It is a registered buffer if one is free and large enough. As with [xtc.Alloc],
// its bytes are zero and a negative n panics.
func (f *File) Alloc(n int) xtc.Buf {
	if n <= 0 {
		return xtc.Alloc(n)
	}
	n = roundUp(n, f.align.Length)
	if f.arena != nil {
		if b, ok := f.arena.AllocUncleared(n); ok {
			return cleared(b)
		}
	}
	b := buf.AllocUncleared(n) // the heap aligns most such sizes by itself
	if padding(b.Bytes(), f.align.Address) != 0 {
		b.Release()
		b = buf.AllocUncleared(n + f.align.Address)
		skip := padding(b.Bytes(), f.align.Address)
		b = b.Slice(skip, skip+n)
	}
	return cleared(b)
}

// cleared makes an ordinary Buf of an uncleared one.
func cleared(b buf.Buf) xtc.Buf {
	clear(b.Bytes())
	return xtc.Buf(b.Move())
}

func roundUp(n, unit int) int { return (n + unit - 1) &^ (unit - 1) }

// address is only compared, never turned back into a pointer.
func address(p []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(p))) }

// padding returns how far into p the first aligned byte is.
func padding(p []byte, unit int) int { return int(-address(p) & uintptr(unit-1)) }

// check names the rule that a transfer breaks, if any.
func (a Alignment) check(v [][]byte, off int64) error {
	if off < 0 {
		return errs.Invalidf("offset %d is negative", off)
	}
	if off&int64(a.Offset-1) != 0 {
		return errs.Invalidf("offset %d is not a multiple of %d", off, a.Offset)
	}
	for i, p := range v {
		switch off += int64(len(p)); {
		case off < 0:
			return errs.Invalidf("the transfer ends beyond the largest offset")
		case len(p)&(a.Length-1) != 0:
			return errs.Invalidf("length %d of buffer %d is not a multiple of %d", len(p), i, a.Length)
		case len(p) > 0 && padding(p, a.Address) != 0:
			return errs.Invalidf("address of buffer %d is not a multiple of %d; use File.Alloc", i, a.Address)
		}
	}
	return nil
}
