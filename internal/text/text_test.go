package text

import (
	"strconv"
	"strings"
	"testing"
)

func TestList(t *testing.T) {
	full := strings.Repeat("0,", maxListed-1) + "0"
	for n, want := range map[int]string{0: "", 2: "0,0", maxListed: full, maxListed + 3: full + ",and 3 more"} {
		if got := List(make([]int, n), ",", strconv.Itoa); got != want {
			t.Errorf("%d items: got %q, want %q", n, got, want)
		}
	}
}
