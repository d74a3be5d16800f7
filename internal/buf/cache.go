//go:build !race

package buf

import (
	"sync"
	_ "unsafe" // for go:linkname
)

// Every message takes a small cell and frees one, so these have a cache per core
// in front of the pools. It is quicker than sync.Pool, and it trades with the
// pools in whole chains, which matters when one core allocates and another frees.
// It holds two chains of each class at most: about 90 KiB a core.
const (
	chainLen    = 64
	cachedCores = 256
)

var caches [cachedCores]struct {
	classes [firstBlock]cache
	_       [128 - 24*firstBlock]byte
}

var chains [firstBlock]sync.Pool // of full chains

type cache struct {
	head *Cell // linked by Next
	full *Cell
	n    int32
	cold bool // head may have been filled on another core
}

// These two keep a goroutine on its core, as sync.Pool does. The runtime has
// promised to keep them: see go.dev/issue/67401.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

func get(class uint8) *Cell {
	if class >= firstBlock {
		return unpool(class)
	}
	core := uint(procPin())
	if core >= cachedCores {
		procUnpin()
		return unpool(class)
	}
	k := &caches[core].classes[class]
	c := k.head
	if c == nil {
		if k.full == nil {
			procUnpin()
			return refill(class)
		}
		c, k.full, k.n, k.cold = k.full, nil, chainLen, true
	}
	k.head, c.Next = c.Next, nil
	k.n--
	if k.cold && k.head != nil {
		Prefetch(k.head)
	}
	procUnpin()
	return c
}

// refill fetches a chain, which cannot be done while pinned, and tries again.
func refill(class uint8) *Cell {
	chain, _ := chains[class].Get().(*Cell)
	if chain == nil {
		return nil
	}
	if core := procPin(); core < cachedCores {
		k := &caches[core].classes[class]
		chain, k.full = k.full, chain
	}
	procUnpin()
	if chain != nil {
		chains[class].Put(chain)
	}
	return get(class)
}

func put(c *Cell) {
	if c.class >= firstBlock {
		pools[c.class].Put(c)
		return
	}
	core := uint(procPin())
	if core >= cachedCores {
		procUnpin()
		pools[c.class].Put(c)
		return
	}
	k := &caches[core].classes[c.class]
	var spill *Cell
	if k.n >= chainLen {
		spill, k.full, k.head, k.n = k.full, k.head, nil, 0
	}
	c.Next, k.head = k.head, c
	k.n++
	k.cold = false
	procUnpin()
	if spill != nil {
		chains[c.class].Put(spill)
	}
}
