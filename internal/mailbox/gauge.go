package mailbox

// A gauge is what a watched Box records.
type gauge struct {
	refused uint64
	peak    int32
	mark    int32 // see SetMark
	high    bool  // the mark has been reported
}

func (b *Box[P]) lockedGauge() *gauge {
	if b.gauge == nil {
		b.gauge = new(gauge)
	}
	return b.gauge
}

// Watch makes the Box record its peak from now on.
func (b *Box[P]) Watch() {
	b.Lock()
	defer b.Unlock()
	b.watched = true
	if depth, _ := b.queue.depth(); depth > 0 {
		b.lockedGauge().peak = int32(depth)
	}
}

// SetMark makes the Put that brings a Box to n messages that take room report High. It does
// so again after the Box has been down to half that. The Box is not yet shared.
func (b *Box[P]) SetMark(n int) { b.lockedGauge().mark, b.watched = int32(min(n, MaxCount)), true }

// CountRefusal counts a message that found no room.
func (b *Box[P]) CountRefusal() {
	b.Lock()
	defer b.Unlock()
	b.lockedGauge().refused++
}

// measure follows a push, and returns High if that is to report the mark.
func (b *Box[P]) measure(q *queue[P], tookRoom bool) Sleep {
	g := b.lockedGauge()
	// What is known of the receiver's total bounds the depth, and mostly spares a read of it.
	if g.mark == 0 && tookRoom && int32((q.added-q.seen)>>byteBits) <= g.peak && q.addedOther == q.seenOther {
		return Awake
	}
	depth, _ := q.depth()
	g.peak = max(g.peak, int32(depth))
	n := int32((q.added - q.seen) >> byteBits)
	g.high = g.high && n > g.mark/2+1 // it was one less before this push
	if g.mark == 0 || g.high || !tookRoom || n < g.mark {
		return Awake
	}
	g.high = true
	return High
}

// depth returns how much mail waits in q, which may be nil. The lock is held.
func (q *queue[P]) depth() (count, bytes int) {
	if q == nil {
		return 0, 0
	}
	q.seen, q.seenOther = q.freed.Load(), q.freedOther.Load()
	room, other := q.added-q.seen, q.addedOther-q.seenOther
	return int(room>>byteBits + other>>byteBits), int(room&byteMask + other&byteMask)
}

// Backlog returns the number of messages that wait, plus one unless the receiver is asleep.
func (b *Box[P]) Backlog() int {
	b.Lock()
	defer b.Unlock()
	n, _ := b.queue.depth()
	if b.state.Load()&asleep == 0 {
		n++
	}
	return n
}

// Stats describe a Box.
type Stats struct {
	Sleep        Sleep
	Depth, Bytes int
	Peak         int // this and Refused are since Watch
	Refused      uint64
}

// StatsLocked returns the Box's Stats.
func (b *Box[P]) StatsLocked() Stats {
	s := Stats{Sleep: Sleep(b.state.Load() & asleep)}
	s.Depth, s.Bytes = b.queue.depth()
	if g := b.gauge; g != nil {
		s.Peak, s.Refused = int(g.peak), g.refused
	}
	s.Peak = max(s.Peak, s.Depth)
	return s
}
