package transport

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/goxtc/goxtc/internal/buf"
)

func released(b buf.Buf) (yes bool) {
	defer func() { yes = recover() != nil }()
	b.Bytes()
	return false
}

// The model numbers calls without wrapping, and completes them in random runs.
// A Buf must be released exactly when it is held and none of its calls is left.
func TestLedgerModel(t *testing.T) {
	type frame struct {
		buf        buf.Buf
		size, left int
		held       bool
	}
	for seed := range uint64(300) {
		r := rand.New(rand.NewPCG(seed, 0))
		start := []uint32{0, math.MaxInt32, math.MaxUint32}[seed%3] - r.Uint32N(30)
		l := ledger{next: start}
		var frames, calls []*frame // calls has nil once completed
		begin := func() {
			size := 1 + r.IntN(100)
			frames = append(frames, &frame{buf: buf.Alloc(size), size: size})
		}
		begin()
		for step := 0; step < 100 || l.pending > 0; step++ {
			switch f, op := frames[len(frames)-1], r.IntN(6); {
			case op < 3 && step < 100:
				l.sent()
				f.left++
				calls = append(calls, f)
			case op == 3:
				f.held = true
				l.hold(f.buf)
				begin()
			case len(calls) > 0:
				lo := r.IntN(len(calls))
				end := lo
				for limit := min(len(calls), lo+1+r.IntN(12)); end < limit && calls[end] != nil; end++ {
					calls[end].left--
					calls[end] = nil
				}
				if end > lo {
					l.complete(start+uint32(lo), start+uint32(end-1))
				}
			}
			held, pending := 0, 0
			for i, f := range frames {
				pending += f.left
				if want := f.held && f.left == 0; released(f.buf) != want {
					t.Fatalf("seed %d, step %d: frame %d released is not %v", seed, step, i, want)
				} else if f.held && !want {
					held += f.size
				}
			}
			if l.held != held || l.pending != pending {
				t.Fatalf("seed %d, step %d: %d bytes and %d calls, want %d and %d", seed, step, l.held, l.pending, held, pending)
			}
			frames = slices.DeleteFunc(frames, func(f *frame) bool { return f.held && f.left == 0 })
		}
	}
}
