package buf

import "sync"

// An Arena lends out equal parts of one block of memory, such as a block that is
// registered with the kernel. A part returns to it when its Buf is released.
type Arena struct {
	size int
	mu   sync.Mutex
	free []*Cell
}

// NewArena cuts mem into parts of size bytes.
func NewArena(mem []byte, size int) *Arena {
	a := &Arena{size: size}
	for ; len(mem) >= size; mem = mem[size:] {
		a.free = append(a.free, &Cell{class: firstBlock, arena: a, mem: mem[:size:size]})
	}
	return a
}

// AllocUncleared is the package's, unless no part is free or n does not fit in one.
func (a *Arena) AllocUncleared(n int) (b Buf, ok bool) {
	a.mu.Lock()
	last := len(a.free) - 1
	if last < 0 || uint(n) > uint(a.size) {
		a.mu.Unlock()
		return Buf{}, false
	}
	c := a.free[last]
	a.free[last], a.free = nil, a.free[:last]
	a.mu.Unlock()
	c.checks.verify(c.mem)
	c.data, c.owned = c.mem[:n], n
	return c.made().unclearedHandle(), true
}

func (a *Arena) put(c *Cell) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.free = append(a.free, c)
}
