// Package timerq keeps a loop's timers in a B-tree behind one runtime timer.
// They fire one at a time, by deadline and then in the order they were set.
package timerq

import (
	"math"
	"sync"
	"time"

	"github.com/google/btree"

	"github.com/goxtc/goxtc/internal/list"
)

// Never is the deadline that does not come.
const Never time.Duration = math.MaxInt64

// A Target is told that its timer has expired. Fire must not block.
type Target interface{ Fire() }

// A Timer is a place in a Queue. The zero Timer is not set.
type Timer struct {
	key    key
	target Target // nil unless it is pending
	bucket *bucket
	node   list.Node[Timer]
}

type key struct {
	when time.Duration
	seq  int64
}

// An entry is a timer or a bucket.
type entry struct {
	key
	timer  *Timer
	bucket *bucket
}

func less(a, b entry) bool { return a.when < b.when || a.when == b.when && a.seq < b.seq }

// A Queue is a set of timers. Deadlines count from its creation.
type Queue struct {
	epoch time.Time

	mu      sync.Mutex
	tree    *btree.BTreeG[entry]
	buckets map[slot]*bucket
	recent  *bucket
	pending int
	seq     int64
	alarm   *time.Timer
	armed   time.Duration // when alarm rings
	firing  bool          // ring is running, and will arm the alarm when it ends
}

// New returns an empty Queue.
func New() *Queue {
	return &Queue{epoch: time.Now(), tree: btree.NewG(16, less), buckets: map[slot]*bucket{}, armed: Never}
}

// Now returns the time on the Queue's clock.
func (q *Queue) Now() time.Duration { return time.Since(q.epoch) }

// A Deadline is a time on a Queue's clock, and that at which it was chosen.
type Deadline struct{ When, Now time.Duration }

// Deadline returns the time d from now, or Never if that is out of range.
func (q *Queue) Deadline(d time.Duration) Deadline {
	if d == Never {
		return Deadline{When: Never}
	}
	now := q.Now()
	return Deadline{now + min(d, Never-now), now}
}

// Set makes t, which is not pending, fire target at d.
func (q *Queue) Set(t *Timer, d Deadline, target Target) {
	if d.When == Never {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.seq++
	q.pending++
	t.key, t.target = key{d.When, q.seq}, target
	q.place(t, d.Now)
}

func (q *Queue) insert(e entry) {
	q.tree.ReplaceOrInsert(e)
	if e.when < q.armed && !q.firing {
		q.arm(e.when)
	}
}

// Cancel unsets t. Its target may be firing already. The alarm stays as it is:
// one needless ring costs less than moving it at every cancel.
func (q *Queue) Cancel(t *Timer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.target == nil {
		return
	}
	if b := t.bucket; b != nil {
		b.timers.Remove(&t.node)
		q.dropIfEmpty(b)
	} else {
		q.tree.Delete(entry{key: t.key})
	}
	t.target, t.bucket = nil, nil
	q.pending--
}

// Len returns the number of pending timers.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.pending
}

// Trim stops the alarm if no timer is pending.
func (q *Queue) Trim() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.alarm != nil && q.pending == 0 {
		q.tree.Clear(false)
		clear(q.buckets)
		q.recent = nil
		q.alarm.Stop()
		q.armed = Never
	}
}

func (q *Queue) arm(when time.Duration) {
	q.armed = when
	if q.alarm == nil {
		q.alarm = time.AfterFunc(when-q.Now(), q.fire)
	} else {
		q.alarm.Reset(when - q.Now())
	}
}

func (q *Queue) fire() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.firing {
		return
	}
	q.firing, q.armed = true, Never
	for now := q.Now(); ; {
		e, ok := q.tree.Min()
		if !ok {
			break
		}
		if e.when > now {
			q.arm(e.when)
			break
		}
		q.tree.DeleteMin()
		if e.bucket != nil {
			q.spill(e.bucket, now)
			continue
		}
		target := e.timer.target
		e.timer.target = nil
		q.pending--
		q.mu.Unlock()
		target.Fire()
		q.mu.Lock()
	}
	q.firing = false
}
