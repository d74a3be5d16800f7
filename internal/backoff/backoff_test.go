package backoff

import (
	"math"
	"testing"
	"time"
)

func TestNext(t *testing.T) {
	const longest = time.Duration(math.MaxInt64)
	for _, c := range []struct{ last, least, most, want time.Duration }{
		{0, 5, 100, 5},
		{5, 5, 100, 10},
		{50, 5, 101, 100},
		{51, 5, 101, 101},
		{100, 5, 100, 100},
		{0, 20, 7, 7},
		{longest/2 + 1, 1, longest, longest},
	} {
		if got := Next(c.last, c.least, c.most); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}

func TestAfter(t *testing.T) {
	for tries, want := range map[int]time.Duration{0: 5, 1: 10, 4: 80, 5: 100, 63: 100, math.MaxInt32: 100} {
		if got := After(tries, 5, 100); got != want {
			t.Errorf("after %d tries: got %v, want %v", tries, got, want)
		}
	}
}

func TestJitter(t *testing.T) {
	for random, want := range map[uint64]time.Duration{0: 100, 50: 50, 51: 100, math.MaxUint64 - 1: 50} {
		if got := Jitter(100, random); got != want {
			t.Errorf("with %d: got %v, want %v", random, got, want)
		}
	}
	if got := Jitter(0, 7); got != 0 {
		t.Errorf("of no pause: got %v", got)
	}
}
