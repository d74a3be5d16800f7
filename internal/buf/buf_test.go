package buf

import (
	"bytes"
	"runtime"
	"sync"
	"testing"
)

func TestClassesFitAndWasteAThirdAtMost(t *testing.T) {
	var last uint8
	for n := 0; n <= maxBlock; n += 1 + n/97 {
		class, size := classOf(n)
		if size < n || n > MaxInline && 3*(size-n) > size || class < last || class >= classes {
			t.Fatalf("%d bytes get class %d of %d", n, class, size)
		}
		last = class
	}
}

func TestHandleIsConsumedOnce(t *testing.T) {
	for range 1000 {
		b := Alloc(8)
		var won [2]bool
		var wg sync.WaitGroup
		for i := range won {
			wg.Go(func() { won[i] = b.consume() })
		}
		if wg.Wait(); won[0] == won[1] {
			t.Fatalf("consumed by %v", won)
		}
	}
}

func TestStaleReleaseSparesTheNextOwner(t *testing.T) {
	old := Clone([]byte("old"))
	old.Release()
	next := Clone([]byte("next"))
	old.Release()
	Clone([]byte("other")).Release()
	if got := string(next.Bytes()); got != "next" {
		t.Errorf("got %q", got)
	}
}

func TestPieceOutlastsItsWhole(t *testing.T) {
	for _, n := range []int{10, 200, 5000} {
		left, right := Clone(bytes.Repeat([]byte{1}, n)).Split(n / 2)
		left.Release()
		Clone(bytes.Repeat([]byte{2}, n)).Release()
		if got := right.Bytes(); bytes.Count(got, []byte{1}) != n/2 {
			t.Errorf("%d bytes: the piece has %x", n, got)
		}
	}
}

func TestFootprintIsWhatACellKeepsAlive(t *testing.T) {
	if got := Alloc(4096).Footprint(); got != 4096 {
		t.Errorf("a whole block counts as %d", got)
	}
	if got := Alloc(4096).Slice(0, 1).Footprint(); got != 4096 {
		t.Errorf("a byte of it counts as %d", got)
	}
}

// A sync.Pool alone would lose the cell to two collections.
func TestSmallCellStaysWithItsCore(t *testing.T) {
	if !cached {
		t.Skip("this build has no cache")
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	for _, n := range []int{1, 64, 65, MaxInline} {
		b := Clone(make([]byte, n))
		b.Release()
		runtime.GC()
		runtime.GC()
		if next := Clone(make([]byte, n)); next.c != b.c {
			t.Errorf("%d bytes: the cell was not reused", n)
		}
	}
}

func TestNoCellHasTwoOwnersAcrossCores(t *testing.T) {
	const n = 50_000
	bufs := make(chan Buf, 8*batchLen)
	go func() {
		defer close(bufs)
		for i := range n {
			bufs <- Clone([]byte{byte(i), byte(i >> 8)})
		}
	}()
	i := 0
	for b := range bufs {
		if got := b.Bytes(); int(got[0])|int(got[1])<<8 != i {
			t.Errorf("Buf %d holds %x", i, got)
		}
		b.Release()
		i++
	}
}
