// Package simdisk is the in-memory disk of a simulation. Package sim makes one for
// each run, and package aio finds it with [Of].
//
// Names and contents each exist twice: as programs see them, and as they would
// survive a crash. A list of unsynced changes leads from the second to the first.
package simdisk

import (
	"context"
	"fmt"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

const (
	// Sector is the unit of a torn write, and the alignment of direct I/O.
	Sector = 512

	// MaxFileSize keeps a stray offset from using up the test's memory.
	MaxFileSize = 1 << 30
)

// Faults says what goes wrong. The zero Faults is a perfect disk.
type Faults struct {
	MaxLatency time.Duration
	ShortRate  float64
	ErrorRate  float64
	LossRate   float64
	TearRate   float64
	Limited    bool // to Capacity bytes
	Capacity   int64
}

// A Disk is one file system.
type Disk struct {
	loop *core.Loop
	draw func(stream string) uint64
	note func(event string)

	mu       sync.Mutex // guards files too; never held across a wait
	faults   Faults
	boots    int // crashes so far
	names    map[string]*inode
	durable  map[string]*inode
	journal  []relink
	used     int64
	sleepers core.WaitList
}

// New returns a disk for l. It takes random numbers from draw, which has one
// generator for each name, and tells note of each fault.
func New(l *core.Loop, f Faults, draw func(stream string) uint64, note func(event string)) *Disk {
	root := &inode{dir: true}
	return &Disk{
		loop: l, faults: f, draw: draw, note: note,
		names: map[string]*inode{"/": root}, durable: map[string]*inode{"/": root},
	}
}

// Of returns the disk of the simulation that ctx's process is in, or nil.
func Of(ctx context.Context) *Disk {
	if p := core.From(ctx); p != nil {
		if d, ok := p.Loop().World().(interface{ Disk() *Disk }); ok {
			return d.Disk()
		}
	}
	return nil
}

// Calm ends the delays, short transfers and errors. What a crash does, and the
// capacity, stay as they are.
func (d *Disk) Calm() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.faults.MaxLatency, d.faults.ShortRate, d.faults.ErrorRate = 0, 0, 0
	d.sleepers.WakeAll()
}

// The lock is held in each unexported method of this package, except do.

func (d *Disk) chance(stream string, rate float64) bool {
	return rate > 0 && float64(d.draw(stream)>>11)/(1<<53) < rate
}

// do runs f, with the lock, once the operation's time has passed. It fails instead if
// the disk has crashed since boot.
func (d *Disk) do(what string, boot int, f func() error) error {
	d.loop.SimEnter(what, nil)
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.faults.MaxLatency > 0 {
		delay := time.Duration(d.draw("disk latency") % (uint64(d.faults.MaxLatency) + 1))
		d.note(fmt.Sprintf("%s takes %v", what, delay))
		d.sleep(delay)
	}
	if boot != d.boots {
		return fmt.Errorf("the disk has crashed: %w", syscall.EIO)
	}
	return f()
}

// sleep gives up the lock for a while. Like a real disk, it heeds no context.
func (d *Disk) sleep(delay time.Duration) {
	w := core.NewWaiter(context.Background(), d.loop)
	defer w.Close()
	end := time.Now().Add(delay)
	defer time.AfterFunc(delay, w.Waker().Wake).Stop()
	over := func() bool { return d.faults.MaxLatency <= 0 || !time.Now().Before(end) }
	_ = w.Await(&d.mu, &d.sleepers, "the disk", over) // cannot fail under this context
}

// fails decides whether an operation meets an I/O error.
func (d *Disk) fails(what string) bool {
	failed := d.chance("disk errors", d.faults.ErrorRate)
	if failed {
		d.note("I/O error in " + what)
	}
	return failed
}

// shorten returns how many of size bytes a transfer takes, in whole units.
func (d *Disk) shorten(what string, size, unit int) int {
	const stream = "disk short"
	if size < 2*unit || !d.chance(stream, d.faults.ShortRate) {
		return size
	}
	part := unit * (1 + int(d.draw(stream)%uint64(size/unit-1)))
	d.note(fmt.Sprintf("short %s: %d of %d bytes", what, part, size))
	return part
}
