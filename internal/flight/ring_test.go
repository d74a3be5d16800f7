package flight

import (
	"testing"
	"time"
)

func add(r *Ring[int], key uint64, n int64) {
	e, part := r.Begin(key)
	e.N = n
	part.End()
}

func TestRingKeepsTheLatestInOrder(t *testing.T) {
	r := NewRing[int](100, 2)
	for n := range int64(1000) {
		add(r, 7, n)
	}
	all, tags := r.All(), map[uint16]bool{0: true}
	for i, e := range all {
		if e.N != int64(1000-64+i) || tags[e.Tag] {
			t.Fatalf("event %d is %+v", i, e)
		}
		tags[e.Tag] = true
	}
	if odd := r.Last(7, 2, func(e *Event[int]) bool { return e.N%2 == 1 }); len(all) != 64 || odd[0].N != 997 || odd[1].N != 999 {
		t.Fatalf("%d events, and the last odd ones are %+v", len(all), odd)
	}
}

func TestAReadingOfTheClockExpires(t *testing.T) {
	r := NewRing[int](1024, 1)
	left := func() int32 {
		r.parts[0].mu.Lock()
		defer r.parts[0].mu.Unlock()
		return r.parts[0].left
	}
	for left() < maxShare/4 { // until events share one
		add(r, 0, 0)
	}
	for end := time.Now().Add(time.Minute); left() > 0 && time.Now().Before(end); {
		time.Sleep(maxStale)
	}
	now := time.Since(r.Began())
	add(r, 0, 0)
	if at := r.Last(0, 1, nil)[0].At; at < now {
		t.Fatalf("an event after %v has the time %v", now, at)
	}
}
