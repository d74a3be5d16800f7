package node

import (
	"runtime"
	"sync/atomic"
	"time"
)

const (
	// A poll follows only an exchange of frames this small: a message, and perhaps a credit.
	// Among many calls it would cost more, in smaller batches, than it saves.
	pollFrame   = 4 << 10
	pollRecords = 2

	// It ends after so many tries. The clock only cuts it short, since in a busy program one
	// try can take long.
	pollTries = 200
	pollTime  = 150 * time.Microsecond

	// Go polls the network only on a core that has nothing to run, so the reader sleeps
	// after this many polls in a row.
	pollRun = 64

	// Each poll that finds no input doubles the number that are left out after the next, up to this.
	maxSkips = 255
)

// A busyPoll is a reader's short spin for the next frame of a conversation in turns. Waking
// the threads of a program that has gone to sleep is most of the time of a call within one
// machine. The spin costs little where it does not help: with a distant or slow peer, a
// busy machine, or frames that the connection has read ahead.
type busyPoll struct {
	hasInput    func() bool  // nil if there is no way to tell
	taken       *atomic.Bool // the loop's, so that polls use one core at most
	run         int
	skip, skips int
}

func newBusyPoll(c Conn, taken *atomic.Bool) busyPoll {
	if runtime.GOMAXPROCS(0) == 1 {
		return busyPoll{}
	}
	return busyPoll{hasInput: inputProbe(c), taken: taken}
}

func (v *busyPoll) poll() {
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
	if v.run++; v.run == pollRun {
		v.run, v.skip = 0, 1
	}
}

// watch reports whether input came in time. Whoever the last frame woke runs meanwhile.
func (v *busyPoll) watch() bool {
	start := time.Now()
	for range pollTries {
		if runtime.Gosched(); time.Since(start) > pollTime {
			break
		}
		if v.hasInput() {
			return true
		}
	}
	return false
}
