package buf

import (
	"math/bits"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/meter"
)

// A Cell is a Buf's header and a message's envelope.
type Cell struct {
	checks checks
	gen    atomic.Uint64
	data   []byte
	owned  int // how much of data's capacity its owner may see

	// The envelope belongs to whoever took the cell, who clears it before
	// making a handle or freeing the cell.
	Next  *Cell
	Ahead *Cell // a few places down the same list, to be prefetched
	From  any
	Value any
	Load  uint64 // what it takes of a mailbox's room
	Kind  uint8
	Place uint8 // in its list, up to Lookahead

	class     uint8
	tracked   bool
	uncleared bool         // it is from AllocUncleared, and its owner may not have written all of it
	shares    atomic.Int32 // holders of mem beyond the first, after a Split
	root      *Cell        // the cell whose mem this piece lies in, or that names its Arena
	mem       []byte
}

// MaxInline is the largest payload that lies in the cell's own allocation.
const MaxInline = 256

// Lookahead is how far Ahead is: enough messages to hide the wait for another core.
const Lookahead = 6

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

func unpool(class uint8) *Cell {
	c, _ := pools[class].Get().(*Cell)
	return c
}

func repool(c *Cell) {
	if c.class >= firstBlock {
		meter.PoolReturnedBytes.Add(len(c.mem))
	}
	pools[c.class].Put(c)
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
		c := Bare()
		c.data, c.owned = data, n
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

// Bare returns a cell with no bytes.
func Bare() *Cell {
	if c := get(bare); c != nil {
		return c
	}
	return new(Cell)
}

func fill(b []byte) *Cell {
	c := newCell(len(b))
	copy(c.data, b)
	return c
}

// Len returns the length of the cell's bytes.
func (c *Cell) Len() int { return len(c.data) }

// Handle returns the one valid handle on c, for a new owner. What the last one has cut
// off is cleared.
func (c *Cell) Handle() Buf {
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
		c.data, c.owned, c.root = nil, 0, nil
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
	if c.root != nil {
		c.root.Value.(*Arena).put(c)
		return
	}
	put(c)
}
