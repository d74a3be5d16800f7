// Package timerq keeps a loop's timers in a B-tree behind one runtime timer.
// They fire one at a time, by deadline and then in the order they were set.
package timerq

import (
	"math"
	"sync"
	"time"

	"github.com/google/btree"
)

// Never is the deadline that does not come.
const Never time.Duration = math.MaxInt64

// A Target is told that its timer has expired. Fire must not block.
type Target interface{ Fire() }

// A Timer is a place in a Queue. The zero Timer is not set.
type Timer struct{ key key }

type key struct {
	when time.Duration
	seq  uint64
}

type entry struct {
	key
	target Target
}

func less(a, b entry) bool { return a.when < b.when || a.when == b.when && a.seq < b.seq }

// A Queue is a set of timers. Deadlines count from its creation.
type Queue struct {
	epoch time.Time

	mu     sync.Mutex
	tree   *btree.BTreeG[entry]
	seq    uint64
	alarm  *time.Timer
	armed  time.Duration // when alarm rings
	firing bool          // ring is running, and will arm the alarm when it ends
}

// New returns an empty Queue.
func New() *Queue {
	return &Queue{epoch: time.Now(), tree: btree.NewG(16, less), armed: Never}
}

// Now returns the time on the Queue's clock.
func (q *Queue) Now() time.Duration { return time.Since(q.epoch) }

// Deadline returns the time d from now, or Never if that is out of range.
func (q *Queue) Deadline(d time.Duration) time.Duration {
	if d == Never {
		return Never
	}
	now := q.Now()
	return now + min(d, Never-now)
}

// Set makes t, which is not pending, fire target at when.
func (q *Queue) Set(t *Timer, when time.Duration, target Target) {
	if when == Never {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.seq++
	t.key = key{when, q.seq}
	q.tree.ReplaceOrInsert(entry{t.key, target})
	if when < q.armed && !q.firing {
		q.arm(when)
	}
}

// Cancel unsets t. Its target may be firing already. The alarm stays as it is:
// one needless ring costs less than moving it at every cancel.
func (q *Queue) Cancel(t *Timer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if t.key.seq != 0 {
		q.tree.Delete(entry{key: t.key})
		t.key = key{}
	}
}

// Len returns the number of pending timers.
func (q *Queue) Len() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.tree.Len()
}

// Trim stops the alarm if no timer is pending.
func (q *Queue) Trim() {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.alarm != nil && q.tree.Len() == 0 {
		q.alarm.Stop()
		q.armed = Never
	}
}

func (q *Queue) arm(when time.Duration) {
	q.armed = when
	if q.alarm == nil {
		q.alarm = time.AfterFunc(when-q.Now(), q.ring)
	} else {
		q.alarm.Reset(when - q.Now())
	}
}

func (q *Queue) ring() {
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
		q.mu.Unlock()
		e.target.Fire()
		q.mu.Lock()
	}
	q.firing = false
}
