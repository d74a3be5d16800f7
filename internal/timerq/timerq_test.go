package timerq

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

type probe struct {
	Timer
	when time.Duration
	fire func(*probe)
}

func (p *probe) Fire() { p.fire(p) }

// Deadlines are drawn from few values, so that timers that went through different
// buckets, or none, meet at one instant.
func TestFiresExactlyAndInOrder(t *testing.T) {
	for seed := range uint64(20) {
		synctest.Test(t, func(t *testing.T) {
			r, q := rand.New(rand.NewPCG(seed, 0)), New()
			var (
				mu          sync.Mutex
				fired, want []*probe
			)
			fire := func(p *probe) {
				mu.Lock()
				defer mu.Unlock()
				if q.Now() != p.when {
					t.Errorf("seed %d: due at %v, fired at %v", seed, p.when, q.Now())
				}
				fired = append(fired, p)
			}
			for range 500 {
				now, unit := q.Now(), time.Duration(1)<<[]int{20, 24, 30, 36}[r.IntN(4)]
				p := &probe{when: now.Truncate(unit) + unit*time.Duration(1+r.IntN(5)), fire: fire}
				q.Set(&p.Timer, Deadline{p.when, now}, p)
				want = append(want, p)
				if i := r.IntN(len(want)); r.IntN(2) == 0 && want[i].when > now {
					q.Cancel(&want[i].Timer)
					want = slices.Delete(want, i, i+1)
				}
				time.Sleep(time.Duration(r.Int64N(int64(unit) / 8)))
				synctest.Wait()
			}
			time.Sleep(time.Hour)
			synctest.Wait()
			slices.SortStableFunc(want, func(a, b *probe) int { return cmp.Compare(a.when, b.when) })
			if !slices.Equal(fired, want) {
				t.Errorf("seed %d: %d fired of %d, or out of order", seed, len(fired), len(want))
			}
			if q.Len() != 0 || q.tree.Len() != 0 || len(q.buckets) != 0 {
				t.Errorf("seed %d: left %d timers, %d entries, %d buckets", seed, q.Len(), q.tree.Len(), len(q.buckets))
			}
		})
	}
}

func TestCancelledTimersLeaveNoBuckets(t *testing.T) {
	q := New()
	defer q.Trim()
	for i := range 1000 {
		p := new(probe)
		q.Set(&p.Timer, q.Deadline(time.Duration(i+1)*time.Hour), p)
		q.Cancel(&p.Timer)
	}
	if q.tree.Len() > 1 || len(q.buckets) > 1 {
		t.Fatalf("%d entries and %d buckets", q.tree.Len(), len(q.buckets))
	}
}

func TestDeadlineSaturates(t *testing.T) {
	q := New()
	q.epoch = q.epoch.Add(-time.Second)
	if d := q.Deadline(Never - 1); d.When != Never {
		t.Fatal(d)
	}
}
