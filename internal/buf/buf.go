// Package buf is pooled byte slices with one owner.
//
// A [Buf] is a pointer to a [Cell] and a generation. It is valid while the two
// generations agree, and whatever consumes it advances the cell's with one
// compare-and-swap. A Buf in a mailbox is a cell with no valid handle.
//
// Pooled memory holds what its last owner left there. So a cell knows how many of
// its bytes are the present owner's, shows no more than those, and lets only Append
// grow into the rest.
package buf

// A Buf is a handle on a cell's bytes. The zero Buf is empty and always valid.
type Buf struct {
	c   *Cell
	gen uint64
}

// Alloc returns a Buf of n zero bytes.
func Alloc(n int) Buf {
	c := newCell(n)
	if n <= maxBlock { // a larger one is fresh from the heap
		clear(c.data)
	}
	return c.Handle()
}

// AllocUncleared returns a Buf of length n that may show an earlier owner's bytes.
// What Slice cuts off it is never shown again.
func AllocUncleared(n int) Buf {
	return newCell(n).unclearedHandle()
}

// Clone returns a Buf with a copy of b.
func Clone(b []byte) Buf { return Fill(b).Handle() }

// Adopt returns a Buf over b itself, which never enters the pool.
func Adopt(b []byte) Buf {
	c := newBare().made()
	c.data, c.owned, c.mem = b, cap(b), b[:cap(b)]
	return c.handle()
}

// Bytes returns the contents.
func (b Buf) Bytes() []byte {
	if b.c == nil {
		return nil
	}
	if b.c.gen.Load() != b.gen&^lent {
		b.stale()
	}
	return b.c.data[:len(b.c.data):b.c.owned]
}

// Footprint is that of b's cell.
func (b Buf) Footprint() (size int) {
	if b.Bytes(); b.c != nil {
		size, _ = b.c.Footprint()
	}
	return size
}

// Take consumes b and returns its cell, or nil for the zero Buf.
func (b Buf) Take() *Cell {
	if b.c == nil {
		return nil
	}
	if !b.consume() {
		b.stale()
	}
	b.c.checks.consumed(b.gen, "moved")
	return b.c
}

// Restore undoes Take, for a move that did not happen. No handle made since may
// have reached a user: that keeps each generation to one owner.
func (b Buf) Restore() {
	if b.c != nil {
		b.c.gen.Store(b.gen)
	}
}

// lent marks the generation of a handle that can be read but never consumed.
const lent = 1 << 63

// Lend returns a handle that reads as b does. Releasing it does nothing and
// moving it panics, so its holder cannot take the cell from its owner.
func (b Buf) Lend() Buf {
	if b.c != nil {
		b.gen |= lent
	}
	return b
}

// Move consumes b and returns a handle on the same bytes, for their next owner.
func (b Buf) Move() Buf {
	if c := b.Take(); c != nil {
		return c.Handle()
	}
	return b
}

// Slice consumes b and returns a handle on b.Bytes()[i:j].
func (b Buf) Slice(i, j int) Buf {
	owned := cap(b.Bytes()[i:j])
	if b.c != nil && b.c.uncleared {
		owned = j - i
	}
	return b.with(b.data()[i:j], owned)
}

// data is Bytes with all of the capacity, the owner's or not.
func (b Buf) data() []byte {
	if b.Bytes(); b.c == nil {
		return nil
	}
	return b.c.data
}

// Split consumes b and returns handles on the bytes before and from i.
func (b Buf) Split(i int) (Buf, Buf) {
	data := b.data()
	rest, owned := data[i:], cap(b.Bytes())-i
	left := b.with(data[:i:i], i)
	if b.c == nil {
		return Buf{}, Buf{}
	}
	right := left.Piece(rest)
	right.c.data, right.c.owned, right.c.uncleared = rest, owned, b.c.uncleared // nobody else has what follows it
	return left, right
}

// Share returns a second handle on b's bytes, which outlasts b's release. Neither
// holder may write to them.
func (b Buf) Share() Buf {
	if b.c == nil {
		return Buf{}
	}
	return b.Piece(b.Bytes())
}

// Piece returns a handle on data, which lies in b, that outlasts b's release.
func (b Buf) Piece(data []byte) Buf {
	c := newBare().made()
	c.data, c.owned, c.root, c.mem = data[:len(data):len(data)], len(data), b.c.root, b.c.mem
	if b.c.class != bare {
		c.root = b.c
	}
	if c.root != nil {
		c.root.shares.Add(1)
	}
	return c.Handle()
}

// Append consumes b and returns a handle on its bytes followed by p.
func (b Buf) Append(p []byte) Buf {
	data := b.data()
	n := len(data) + len(p)
	if n <= cap(data) {
		return b.with(append(data, p...), max(n, cap(b.Bytes())))
	}
	c := newCell(max(n, 2*len(data)))
	c.data = append(append(c.data[:0], data...), p...)
	c.owned = n
	if old := b.Take(); old != nil { // only now, as p may lie inside b
		old.Free()
	}
	return c.Handle()
}

// with consumes b and returns a handle on data for the same owner.
func (b Buf) with(data []byte, owned int) Buf {
	if c := b.Take(); c != nil {
		c.data, c.owned = data, owned
		b.gen++
	}
	return b
}

func (b Buf) consume() bool { return b.c.gen.CompareAndSwap(b.gen, b.gen+1) }

func (b Buf) stale() {
	if b.c.gen.Load() == b.gen&^lent {
		panic("xtc: move of a Buf that is still in a mailbox")
	}
	panic("xtc: use of a Buf that was " + b.c.checks.staleReason(b.gen&^lent))
}
