package node

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A vigil follows only an exchange of frames this small: a message, and perhaps a credit.
	// Among many calls it would cost more, in smaller batches, than it saves.
	vigilFrame   = 4 << 10
	vigilRecords = 2

	// It ends after so many looks. The clock only cuts it short, since in a busy program one
	// look can take long.
	vigilLooks = 200
	vigilTime  = 150 * time.Microsecond

	// Go polls the network only on a core that has nothing to run, so the reader sleeps
	// after this many vigils in a row.
	vigilRun = 64

	// Each vigil in vain doubles the number that are left out after the next, up to this.
	maxSkips = 255
)

// A vigil is a reader's short watch for the next frame of a conversation in turns. Waking
// the threads of a program that has gone to sleep is most of the time of a call within one
// machine. The watch costs little where it does not help: with a distant or slow peer, a
// busy machine, or frames that the connection has read ahead.
type vigil struct {
	hasInput    func() bool  // nil if there is no way to tell
	taken       *atomic.Bool // the loop's, so that vigils use one core at most
	run         int
	skip, skips int
}

func newVigil(c Conn, taken *atomic.Bool) vigil {
	if runtime.GOMAXPROCS(0) == 1 {
		return vigil{}
	}
	return vigil{hasInput: inputProbe(c), taken: taken}
}

func (v *vigil) keep() {
	if v.skip > 0 {
		v.skip--
		return
	}
	if v.hasInput == nil || v.taken.Swap(true) {
		return
	}
	defer v.taken.Store(false)
	if !v.watch() {
		v.run, v.skip, v.skips = 0, v.skips, min(2*v.skips+1, maxSkips)
		return
	}
	v.skips /= 2
	if v.run++; v.run == vigilRun {
		v.run, v.skip = 0, 1
	}
}

// watch reports whether input came in time. Whoever the last frame woke runs meanwhile.
func (v *vigil) watch() bool {
	start := time.Now()
	for range vigilLooks {
		if runtime.Gosched(); time.Since(start) > vigilTime {
			break
		}
		if v.hasInput() {
			return true
		}
	}
	return false
}
