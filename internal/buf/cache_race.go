//go:build race

package buf

// The race detector cannot see that a core's cache has one user at a time.

func get(class uint8) *Cell { return unpool(class) }

func put(c *Cell) { repool(c) }

// Fill returns a cell with a copy of b.
func Fill(b []byte) *Cell { return fill(b) }

// Release consumes b, if it is still valid, and recycles its memory.
func (b Buf) Release() {
	if b.c != nil && b.consume() {
		b.free()
	}
}
