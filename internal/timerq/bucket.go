package timerq

import (
	"time"

	"github.com/goxtc/goxtc/internal/list"
)

// Most distant timers are timeouts that get cancelled. So they wait in a plain
// list with the others of their slice of time, and only that bucket is in the
// tree. When the slice begins, those that are left take their own places.
type bucket struct {
	key    key
	slot   slot
	timers list.List[Timer]
}

type slot struct{ start, width time.Duration }

// slotOf returns the slot for a timer, or a zero one if it is too near for any.
func slotOf(when, now time.Duration) slot {
	for _, width := range [...]time.Duration{1 << 36, 1 << 30, 1 << 24} { // 69 s, 1.1 s, 17 ms
		if when-now >= 2*width {
			return slot{when &^ (width - 1), width}
		}
	}
	return slot{}
}

// place puts t, whose key is set, in a bucket or in the tree.
func (q *Queue) place(t *Timer, now time.Duration) {
	s := slotOf(t.key.when, now)
	if s.width == 0 {
		q.insert(entry{key: t.key, timer: t})
		return
	}
	b := q.recent
	if b == nil || b.slot != s {
		if b = q.buckets[s]; b == nil {
			q.seq++
			b = &bucket{slot: s}
			// It comes before every timer of its first instant, to keep their order.
			b.key = key{s.start, q.seq - 1<<62}
			q.buckets[s] = b
			q.insert(entry{key: b.key, bucket: b})
		}
		old := q.recent
		q.recent = b
		q.dropIfEmpty(old)
	}
	t.bucket = b
	b.timers.Push(&t.node, t)
}

// dropIfEmpty spares the most recent bucket, which is likely to be used again.
func (q *Queue) dropIfEmpty(b *bucket) {
	if b != nil && b != q.recent && b.timers.Front() == nil {
		q.tree.Delete(entry{key: b.key})
		delete(q.buckets, b.slot)
	}
}

// spill empties a bucket whose slice has begun.
func (q *Queue) spill(b *bucket, now time.Duration) {
	delete(q.buckets, b.slot)
	if q.recent == b {
		q.recent = nil
	}
	for t := b.timers.Pop(); t != nil; t = b.timers.Pop() {
		t.bucket = nil
		q.place(t, now)
	}
}
