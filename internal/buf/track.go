package buf

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
)

// trackers is nil unless a test is looking for unreleased Bufs.
var (
	trackers   atomic.Pointer[[]*Tracker]
	trackersMu sync.Mutex // guards changes to trackers, and each Tracker's cells
)

// A Tracker remembers where the Bufs that are still unreleased were made.
type Tracker struct {
	mine  func() bool
	cells map[*Cell]Site
}

// Track follows each Buf that is made on a goroutine for which mine reports true.
func Track(mine func() bool) *Tracker {
	t := &Tracker{mine, map[*Cell]Site{}}
	trackersMu.Lock()
	defer trackersMu.Unlock()
	all := append(slices.Clone(current()), t)
	trackers.Store(&all)
	return t
}

// Stop ends the tracking, and counts the unreleased Bufs by where they were made.
func (t *Tracker) Stop() map[string]int {
	trackersMu.Lock()
	defer trackersMu.Unlock()
	if rest := slices.DeleteFunc(slices.Clone(current()), func(x *Tracker) bool { return x == t }); len(rest) > 0 {
		trackers.Store(&rest)
	} else {
		trackers.Store(nil)
	}
	left := map[string]int{}
	for _, site := range t.cells {
		left[site.String()]++
	}
	return left
}

func current() []*Tracker {
	if all := trackers.Load(); all != nil {
		return *all
	}
	return nil
}

// Tracking reports whether it matters where a Buf is made.
func Tracking() bool { return trackers.Load() != nil }

// made is called for each cell that is about to get a handle.
func (c *Cell) made() *Cell {
	if trackers.Load() != nil {
		c.track()
	}
	return c
}

func (c *Cell) track() {
	for _, t := range current() {
		if t.mine() {
			site := here()
			trackersMu.Lock()
			t.cells[c], c.tracked = site, true
			trackersMu.Unlock()
		}
	}
}

func (c *Cell) untrack() {
	trackersMu.Lock()
	defer trackersMu.Unlock()
	c.tracked = false
	for _, t := range current() {
		delete(t.cells, c)
	}
}

// A Site is a place in the program, kept as a few frames of a call stack.
type Site [16]uintptr

func here() (s Site) {
	runtime.Callers(2, s[:])
	return s
}

// String names the innermost frame that is the user's code, or else the library's
// outermost.
func (s Site) String() string {
	const library = "github.com/goxtc/goxtc/"
	pcs := s[:]
	if n := slices.Index(pcs, 0); n >= 0 {
		pcs = pcs[:n]
	}
	place := "an unknown place"
	for frames, more := runtime.CallersFrames(pcs), len(pcs) > 0; more; {
		var f runtime.Frame
		f, more = frames.Next()
		if strings.HasPrefix(f.Function, "runtime.") {
			continue
		}
		place = fmt.Sprintf("%s:%d", f.File, f.Line)
		if rest, ours := strings.CutPrefix(f.Function, library); !ours ||
			strings.HasPrefix(rest, "examples/") || strings.HasSuffix(f.File, "_test.go") {
			break
		}
	}
	return place
}
