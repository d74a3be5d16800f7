package xtc

import "github.com/goxtc/goxtc/internal/buf"

// A Buf is a handle on a pooled slice with one owner. The zero Buf is empty.
//
// Whoever holds a Buf owns it, and nothing is recycled behind the owner's back.
// Releasing it, moving it in a successful send, and each method marked so
// consume the handle and every copy of it. Using a consumed handle panics,
// except Release, which then does nothing: "defer b.Release()" is always right.
// A Buf that is never released is left to the collector.
//
// A Buf never shows an earlier owner's bytes. Its capacity is only what was asked for,
// and a move clears the part of that which Slice has cut off the end.
//
// The handle is checked, but a slice from Bytes is not: it must not be used once
// the handle is consumed.
//
// A handle is two words, a pointer and a generation. Up to 256 bytes lie in the
// same allocation as the generation that the handle is checked against. Larger
// sizes, up to 64 MiB, are pooled in classes at most one and a half times apart.
// Pooled memory that goes unused for two collections returns to the heap.
type Buf buf.Buf

// Alloc returns a Buf of n zero bytes. It panics if n is negative.
func Alloc(n int) Buf { return Buf(buf.Alloc(n)) }

// AllocUncleared is Alloc without the cost of clearing, for a caller that writes every
// byte before anyone reads it. Until then the contents may be those of a released Buf.
// If it fills less, as after a short read, Slice cuts the rest off for good.
func AllocUncleared(n int) Buf { return Buf(buf.AllocUncleared(n)) }

// Clone returns a Buf with a copy of b.
func Clone(b []byte) Buf { return Buf(buf.Clone(b)) }

// Adopt takes over an ordinary slice, up to its capacity, with no copy. The slice
// is never pooled.
func Adopt(b []byte) Buf { return Buf(buf.Adopt(b)) }

// Bytes returns the contents, which are valid until b is consumed.
func (b Buf) Bytes() []byte { return buf.Buf(b).Bytes() }

// Len returns the length of the contents.
func (b Buf) Len() int { return len(b.Bytes()) }

// Cap returns the length that Slice can reach. Append may go further with no copy.
func (b Buf) Cap() int { return cap(b.Bytes()) }

// Release consumes b and returns its memory to the pool.
func (b Buf) Release() { buf.Buf(b).Release() }

// Move consumes b and returns a new handle on the same bytes.
func (b Buf) Move() Buf { return Buf(buf.Buf(b).Move()) }

// Slice consumes b and returns a handle on b.Bytes()[i:j], with no copy. If that
// expression would panic, so does Slice, and b stays valid.
func (b Buf) Slice(i, j int) Buf { return Buf(buf.Buf(b).Slice(i, j)) }

// Split consumes b and returns handles on the bytes before i and from i, with no
// copy. The halves never overlap, and may go to different owners. Their memory
// is recycled when both have been released.
func (b Buf) Split(i int) (Buf, Buf) {
	left, right := buf.Buf(b).Split(i)
	return Buf(left), Buf(right)
}

// Append consumes b and returns a handle on its bytes followed by p. It copies b
// only if p does not fit in its memory.
func (b Buf) Append(p ...byte) Buf { return Buf(buf.Buf(b).Append(p)) }
