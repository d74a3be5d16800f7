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
