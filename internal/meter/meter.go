// Package meter has the counters and histograms behind package observe.
//
// Buffers, connections and files belong to no loop, so what they count is the
// program's. Until [Start], counting it is one branch.
package meter

import (
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/gid"
)

// An Event is something that is counted for the whole program.
type Event uint8

// The events.
const (
	PoolTakenBytes    Event = iota // blocks only: small cells are too quick to count
	PoolReturnedBytes              // likewise
	PoolMisses
	PoolMissedBytes

	FramesSent
	FramesReceived
	FrameBytesSent
	FrameBytesReceived

	ZeroCopyCompleted
	ZeroCopyCopied  // the kernel completed it, by a copy
	ZeroCopyRefused // it became an ordinary write
	ZeroCopyOff     // it was not tried

	TLSKernel
	TLSFallback // the kernel was asked for in vain
	TLSUser

	FileReads
	FileWrites
	FileSyncs
	FileBytesRead
	FileBytesWritten
	FileErrors

	events
)

var (
	started atomic.Bool
	program [events]Counter
)

// Start turns the counting of Events on, for good.
func Start() { started.Store(true) }

// Add counts n of e.
func (e Event) Add(n int) {
	if started.Load() {
		program[e].Add(n)
	}
}

// FrameSent counts a frame of n bytes that a connection has accepted.
func FrameSent(n int) {
	if started.Load() {
		frame(FramesSent, FrameBytesSent, n)
	}
}

// FrameReceived counts a frame of n bytes.
func FrameReceived(n int) {
	if started.Load() {
		frame(FramesReceived, FrameBytesReceived, n)
	}
}

func frame(count, bytes Event, n int) {
	program[count].Add(1)
	program[bytes].Add(n)
}

// Load returns the count of e.
func (e Event) Load() uint64 { return program[e].Load() }

// A Counter is a sum that goroutines on different cores seldom contend for.
type Counter struct {
	stripes [16]struct {
		n atomic.Uint64
		_ [56]byte
	}
}

// Add adds n, which is not negative.
func (c *Counter) Add(n int) {
	// A runtime hands ids to each core in blocks of 16, so the low bits alone would collide.
	id := uint64(gid.ID())
	c.stripes[(id+id>>4)%uint64(len(c.stripes))].n.Add(uint64(n))
}

// Load returns the sum.
func (c *Counter) Load() (sum uint64) {
	for i := range c.stripes {
		sum += c.stripes[i].n.Load()
	}
	return sum
}
