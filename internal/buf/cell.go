package buf

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/meter"
)

// A Cell is the header of a Buf's bytes.
type Cell struct {
	checks checks
	gen    atomic.Uint64
	data   []byte
	owned  int // how much of data's capacity its owner may see

	class     uint8
	tracked   bool
	uncleared bool         // it is from AllocUncleared, and its owner may not have written all of it
	shares    atomic.Int32 // holders of mem beyond the first, after a Split
	root      *Cell        // of a piece, the pooled cell whose mem it lies in
	arena     *Arena       // where it returns, if not to the pool
	mem       []byte       // all the memory that it keeps alive
}

// MaxInline is the largest payload that lies in the cell's own allocation.
const MaxInline = 256

// The size classes: no bytes, two inline sizes, then blocks of 384, 512, 768,
// 1024 and so on, which waste a third at most.
const (
	bare = iota
	inline64
	inline256
	firstBlock

	maxBlockBits = 26
	maxBlock     = 1 << maxBlockBits // larger slices are left to the collector
	classes      = firstBlock + 2*(maxBlockBits-8)
)

// Alloc and Release name no loop, so the pools are the program's. sync.Pool
// hands what lay unused for two collections back to the heap.
var pools [classes]sync.Pool

func inlineClassOf(n int) uint8 {
	if n <= 64 {
		return inline64
	}
	return inline256
}

func classOf(n int) (class uint8, size int) {
	switch {
	case n <= 64:
		return inline64, 64
	case n <= MaxInline:
		return inline256, MaxInline
	}
	k := bits.Len(uint(n - 1))
	class, size = uint8(firstBlock+2*(k-9)), 3<<(k-2)
	if n > size {
		return class + 1, 1 << k
	}
	return class, size
}

func newCell(n int) *Cell {
	if uint(n) > maxBlock {
		data := make([]byte, n) // panics if n is negative
		c := newBare()
		c.data, c.owned, c.mem = data, n, data
		return c.made()
	}
	class, size := classOf(n)
	c := get(class)
	if c == nil {
		c = makeCell(class, size)
	}
	if class >= firstBlock {
		meter.PoolTakenBytes.Add(size)
	}
	c.checks.verify(c.mem)
	c.data, c.owned = c.mem[:n], n
	return c.made()
}

func makeCell(class uint8, size int) (c *Cell) {
	meter.PoolMisses.Add(1)
	meter.PoolMissedBytes.Add(size)
	switch class {
	case inline64:
		x := new(struct {
			Cell
			bytes [64]byte
		})
		c, x.mem = &x.Cell, x.bytes[:]
	case inline256:
		x := new(struct {
			Cell
			bytes [MaxInline]byte
		})
		c, x.mem = &x.Cell, x.bytes[:]
	default:
		c = &Cell{mem: make([]byte, size)}
	}
	c.class = class
	return c
}

// newBare returns a cell with no memory of its own.
func newBare() *Cell {
	if c := get(bare); c != nil {
		return c
	}
	return new(Cell)
}

// Len returns the length of the cell's bytes. The cell may be nil.
func (c *Cell) Len() int {
	if c == nil {
		return 0
	}
	return len(c.data)
}

// Footprint returns the memory that c keeps alive. That is its length, unless it is a small
// part of a block, whose last byte it then returns too, to tell that block from others.
func (c *Cell) Footprint() (size int, block *byte) {
	if n := len(c.mem); n > MaxInline && n/2 > len(c.data) {
		return n, &c.mem[n-1]
	}
	return len(c.data), nil
}

// Handle returns the one valid handle on c, for a new owner. What the last one has cut
// off is cleared. A nil cell gives the zero Buf.
func (c *Cell) Handle() Buf {
	if c == nil {
		return Buf{}
	}
	if c.owned > len(c.data) {
		clear(c.data[len(c.data):c.owned])
	}
	return c.handle()
}

func (c *Cell) handle() Buf {
	c.uncleared = false
	return Buf{c, c.gen.Load()}
}

func (c *Cell) unclearedHandle() Buf {
	c.uncleared = true
	return Buf{c, c.gen.Load()}
}

// Free recycles a cell that no valid handle refers to.
func (c *Cell) Free() {
	if c.tracked {
		c.untrack()
	}
	if c.class == bare {
		root := c.root
		c.data, c.owned, c.root, c.mem = nil, 0, nil, nil
		put(c)
		if c = root; c == nil {
			return
		}
	}
	if c.shares.Load() != 0 {
		if c.shares.Add(-1) >= 0 {
			return
		}
		c.shares.Store(0)
	}
	c.checks.poison(c.mem)
	if c.arena != nil {
		c.arena.put(c)
		return
	}
	put(c)
}
