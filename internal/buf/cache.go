package buf

import (
	"sync"

	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/meter"
)

// Most messages take a small cell and free one, so those have a stack for each core in front
// of the pools. It is quicker than sync.Pool, and it trades with the pools in whole batches,
// which matters when one core allocates and another frees. It holds 80 KiB at most.
const (
	batchLen    = 64
	cachedCores = 256

	// The race detector cannot see that pinning orders a core's goroutines.
	cached = gid.CanPin && !raceEnabled && !checked
)

// A cache belongs to the goroutine that is pinned to its core.
type cache struct {
	n     uint
	cells [2 * batchLen]*Cell
}

type batch [batchLen]*Cell

var (
	caches       [cachedCores]*[firstBlock]cache
	fullBatches  [firstBlock]sync.Pool
	emptyBatches sync.Pool
)

// cacheOf returns the cache for a class of the core that gid.Pin gave, or nil.
func cacheOf(core int, class uint8) *cache {
	if uint(core) >= cachedCores || caches[core] == nil {
		return nil
	}
	return &caches[core][class]
}

// pop returns a cell, or nil. The cache may be nil.
func (k *cache) pop() (c *Cell) {
	if k != nil && k.n > 0 {
		k.n--
		c, k.cells[k.n] = k.cells[k.n], nil
	}
	return c
}

// push reports whether there was room for c. The cache may be nil.
func (k *cache) push(c *Cell) bool {
	if k == nil || k.n >= uint(len(k.cells)) {
		return false
	}
	k.cells[k.n] = c
	k.n++
	return true
}

// get returns a free cell of a class, or nil.
func get(class uint8) (c *Cell) {
	if cached && class < firstBlock {
		c = cacheOf(gid.Pin(), class).pop()
		if gid.Unpin(); c == nil {
			c = refill(class)
		}
	}
	if c == nil {
		c, _ = pools[class].Get().(*Cell)
	}
	return c
}

func put(c *Cell) {
	if c.class >= firstBlock {
		meter.PoolReturnedBytes.Add(len(c.mem))
	} else if cached {
		ok := cacheOf(gid.Pin(), c.class).push(c)
		if gid.Unpin(); ok || spill(c) {
			return
		}
	}
	pools[c.class].Put(c)
}

// Fill returns a cell with a copy of b.
func Fill(b []byte) (c *Cell) {
	if cached && len(b) <= MaxInline && !Tracking() { // newCell, without the calls
		c = cacheOf(gid.Pin(), inlineClassOf(len(b))).pop()
		gid.Unpin()
	}
	if c == nil {
		c = newCell(len(b))
	}
	c.data, c.owned = c.mem[:len(b)], len(b)
	copy(c.data, b)
	return c
}

// Release consumes b, if it is still valid, and recycles its memory.
func (b Buf) Release() {
	c := b.c
	if c == nil || !b.consume() {
		return
	}
	c.checks.consumed(b.gen, "released")
	if cached && c.class != bare && c.class < firstBlock && !c.tracked && c.shares.Load() == 0 { // Free, likewise
		ok := cacheOf(gid.Pin(), c.class).push(c)
		if gid.Unpin(); ok {
			return
		}
	}
	c.Free()
}

// withCache runs f on this core's cache for a class, if it can have one. The pools cannot be
// used meanwhile, and the core may be another than a moment ago.
func withCache(class uint8, f func(*cache)) {
	if core := uint(gid.Pin()); core < cachedCores {
		if caches[core] == nil {
			caches[core] = new([firstBlock]cache)
		}
		f(&caches[core][class])
	}
	gid.Unpin()
}

// refill returns one cell of a pooled batch, or nil, and caches the rest.
func refill(class uint8) *Cell {
	b, _ := fullBatches[class].Get().(*batch)
	if b == nil {
		return nil
	}
	c := b[0]
	withCache(class, func(k *cache) { k.n += uint(copy(k.cells[k.n:], b[1:])) })
	clear(b[:])
	emptyBatches.Put(b)
	return c
}

// spill caches c, and pools a batch if that needs the room. It reports false if there is no cache.
func spill(c *Cell) (ok bool) {
	b, _ := emptyBatches.Get().(*batch)
	if b == nil {
		b = new(batch)
	}
	to, class := &emptyBatches, c.class
	withCache(class, func(k *cache) {
		if k.n == uint(len(k.cells)) {
			k.n -= uint(copy(b[:], k.cells[batchLen:]))
			clear(k.cells[batchLen:])
			to = &fullBatches[class]
		}
		k.cells[k.n], ok = c, true
		k.n++
	})
	to.Put(b)
	return ok
}
