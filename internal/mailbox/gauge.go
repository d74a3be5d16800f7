package mailbox

import "github.com/goxtc/goxtc/internal/list"

// An annex is what most Boxes do without. The lock guards it.
type annex struct {
	senders list.List[Sender]
	queued  uint64 // messages that were not handed over
	refused uint64
	peak    uint32
	mark    uint32 // see SetMark
	high    bool   // the mark has been reported
}

func (b *Box) annexed() *annex {
	if b.annex == nil {
		b.annex = new(annex)
	}
	return b.annex
}

func (b *Box) depth() uint32 { return uint32((b.in - b.out.Load()) >> byteBits) }

// Watch makes the Box count from now on.
func (b *Box) Watch() {
	b.Lock()
	defer b.Unlock()
	if b.state.Or(watched)&watched == 0 && b.depth() > 0 {
		a := b.annexed()
		a.peak = b.depth()
		a.queued = uint64(a.peak)
	}
}

// SetMark makes the admission that brings a Box to n messages report High. It does so
// again after the Box has been down to half that. The Box is not yet shared.
func (b *Box) SetMark(n int) {
	b.annexed().mark = uint32(min(n, MaxCount))
	b.Watch()
}

// gauge follows a push to a watched Box.
func (b *Box) gauge() {
	a := b.annexed()
	a.queued++
	// What is known of the receiver's total bounds the depth, and mostly settles it.
	if uint32((b.in-b.seen)>>byteBits) > a.peak || a.mark != 0 {
		b.seen = b.out.Load()
		depth := uint32((b.in - b.seen) >> byteBits)
		a.peak = max(a.peak, depth)
		a.high = a.high && depth > a.mark/2+1 // it was one less before this push
	}
}

// crossed returns High if the latest push, which took room, is to report the mark.
func (b *Box) crossed() Sleep {
	a := b.annex
	if a.mark == 0 || a.high || uint32((b.in-b.seen)>>byteBits) < a.mark {
		return Awake
	}
	a.high = true
	return High
}

// CountRefusal counts a message that found no room.
func (b *Box) CountRefusal() {
	b.Lock()
	b.annexed().refused++
	b.Unlock()
}

// Stats describe a Box. Mail that takes no room is never part of its depth, and counts
// as received when it is admitted.
type Stats struct {
	Sleep             Sleep
	Depth, Bytes      int
	Peak              int // this and the rest are since Watch
	Received, Refused uint64
}

// StatsLocked returns the Box's Stats.
func (b *Box) StatsLocked() Stats {
	state, used := b.state.Load(), b.in-b.out.Load()
	s := Stats{Sleep: Sleep(state & asleep), Depth: int(used >> byteBits), Bytes: int(used & byteMask), Received: state / oneClaim}
	if a := b.annex; a != nil {
		s.Peak, s.Refused = int(a.peak), a.refused
		s.Received += a.queued - min(a.queued, used>>byteBits)
	}
	s.Peak = max(s.Peak, s.Depth)
	return s
}
