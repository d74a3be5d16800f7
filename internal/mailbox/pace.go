package mailbox

// A receiver that keeps up with a stream from another core fetches a message or two at a
// time, and each fetch takes the lock's and the slots' cache lines from the sender. So after
// a run of small batches it pauses for a few microseconds, touching nothing. If that brings
// no more mail, as when the sender is waiting for this very core, it does so ever more rarely.
const (
	smallBatch   = 16
	largeBatch   = 256
	minRun       = 4
	maxDoublings = 10
	pauseSteps   = 8000
)

type pace struct {
	run       int32 // of small batches
	doublings uint8 // of the run that a pause needs
}

func (p *pace) due() bool { return p.run >= minRun<<p.doublings }

// pause comes before a fetch, and reports whether it did pause.
func (p *pace) pause() bool {
	if !p.due() {
		return false
	}
	for range pauseSteps { //nolint:revive // the wait is the loop
	}
	return true
}

// fetched follows a fetch of n messages.
func (p *pace) fetched(n int, paused bool) {
	switch {
	case n > largeBatch: // the receiver is behind
		p.run = 0
	case paused && n < smallBatch/2:
		p.run, p.doublings = 0, min(p.doublings+1, maxDoublings)
	case paused:
		p.doublings = 0
	case n < smallBatch:
		p.run++
	}
}
