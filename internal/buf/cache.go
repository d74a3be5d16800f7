//go:build !race

package buf

import (
	"sync"
	_ "unsafe" // for go:linkname
)

// Every message takes a small cell and frees one, so these have a cache per core
// in front of the pools. It is quicker than sync.Pool, and it trades with the
// pools in whole trays, which matters when one core allocates and another frees.
// It holds two trays of each class at most: about 90 KiB a core.
const (
	trayLen     = 64
	cachedCores = 256
)

var (
	caches [cachedCores]struct {
		classes [firstBlock]cache
		_       [256 - 24*firstBlock]byte // cores prefetch their neighbours' lines too
	}
	fullTrays  [firstBlock]sync.Pool
	emptyTrays sync.Pool
)

type tray [trayLen]*Cell

type cache struct {
	cells  *tray // the first n are set
	spare  *tray // full, if loaded is set, and else empty
	n      int32
	loaded bool
	cold   bool // cells may have been filled on another core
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
	if k.n == 0 {
		if !k.loaded {
			procUnpin()
			return refill(class)
		}
		k.cells, k.spare, k.n, k.loaded, k.cold = k.spare, k.cells, trayLen, false, true
	}
	k.n--
	i := uint(k.n) % trayLen
	c := k.cells[i]
	k.cells[i] = nil
	if k.cold && i >= Lookahead {
		Prefetch(k.cells[i-Lookahead])
	}
	procUnpin()
	return c
}

func put(c *Cell) {
	if c.class >= firstBlock {
		repool(c)
		return
	}
	core := uint(procPin())
	if core >= cachedCores {
		procUnpin()
		pools[c.class].Put(c)
		return
	}
	k := &caches[core].classes[c.class]
	if k.n == trayLen || k.cells == nil {
		if k.loaded || k.spare == nil {
			procUnpin()
			unload(c)
			return
		}
		k.cells, k.spare, k.n, k.loaded = k.spare, k.cells, 0, k.cells != nil
	}
	k.cells[uint(k.n)%trayLen] = c
	k.n++
	k.cold = false
	procUnpin()
}

// Fill returns a cell with a copy of b. It is get, by hand for the commonest message.
func Fill(b []byte) *Cell {
	if len(b) > 64 || checked || trackers.Load() != nil {
		return fill(b)
	}
	core := uint(procPin())
	if core >= cachedCores || caches[core].classes[inline64].n == 0 {
		procUnpin()
		return fill(b)
	}
	k := &caches[core].classes[inline64]
	k.n--
	i := uint(k.n) % trayLen
	c := k.cells[i]
	k.cells[i] = nil
	if k.cold && i >= Lookahead {
		Prefetch(k.cells[i-Lookahead])
	}
	procUnpin()
	mem := (*[64]byte)(c.mem)
	c.data, c.owned = mem[:len(b)], len(b)
	copy(mem[:], b)
	return c
}

// Release consumes b, if it is still valid, and recycles its memory. It is Free and put,
// by hand for the same.
func (b Buf) Release() {
	c := b.c
	if c == nil || !b.consume() {
		return
	}
	if c.class == inline64 && !checked && !c.tracked && c.shares.Load() == 0 {
		if core := uint(procPin()); core < cachedCores {
			if k := &caches[core].classes[inline64]; k.n < trayLen && k.cells != nil {
				k.cells[uint(k.n)%trayLen] = c
				k.n++
				k.cold = false
				procUnpin()
				return
			}
		}
		procUnpin()
	}
	b.free()
}

// refill and unload go to the pools, which cannot be done while pinned, and then
// try again.

func refill(class uint8) *Cell {
	t, _ := fullTrays[class].Get().(*tray)
	if t == nil {
		return nil
	}
	for _, c := range t[trayLen-Lookahead:] {
		Prefetch(c)
	}
	trade(class, t, true)
	return get(class)
}

func unload(c *Cell) {
	t, _ := emptyTrays.Get().(*tray)
	if t == nil {
		t = new(tray)
	}
	trade(c.class, t, false)
	put(c)
}

// trade makes t this core's spare tray, and pools the old one.
func trade(class uint8, t *tray, full bool) {
	if core := procPin(); core < cachedCores {
		k := &caches[core].classes[class]
		t, full, k.spare, k.loaded = k.spare, k.loaded, t, full
	}
	procUnpin()
	if full {
		fullTrays[class].Put(t)
	} else if t != nil {
		emptyTrays.Put(t)
	}
}
