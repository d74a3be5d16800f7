package xtc_test

import (
	"bytes"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	lt "github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/xtc"
)

func TestAllocSizes(t *testing.T) {
	for shift := range 27 {
		for _, n := range []int{1<<shift - 1, 1 << shift, 1<<shift + 1, 3<<shift/4 + 1} {
			if testenv.Race && n > 1<<22 {
				continue
			}
			b := xtc.Alloc(n)
			if b.Len() != n || b.Cap() < n || b.Cap() > max(256, n+n/2) {
				t.Errorf("Alloc(%d) has length %d and capacity %d", n, b.Len(), b.Cap())
			}
			b.Release()
		}
	}
	lt.Panics(t, func() { xtc.Alloc(-1) })
}

// dirtyPool leaves secrets in the pooled memory that the next Buf of n bytes gets.
func dirtyPool(n int) {
	b := xtc.Alloc(n + 10) // of the same size class, for the sizes used here
	copy(b.Bytes(), bytes.Repeat([]byte("s"), b.Len()))
	b.Release()
}

func TestNoBufShowsAnEarlierOwnersBytes(t *testing.T) {
	makers := map[string]func(n int) xtc.Buf{
		"Alloc":  xtc.Alloc,
		"Clone":  func(n int) xtc.Buf { return xtc.Clone(make([]byte, n)) },
		"Append": func(n int) xtc.Buf { return xtc.Buf{}.Append(make([]byte, n)...) },
		"Split": func(n int) xtc.Buf {
			left, right := xtc.Alloc(n).Split(1)
			left.Release()
			return right
		},
		"a short read": func(n int) xtc.Buf {
			b := xtc.AllocUncleared(n)
			clear(b.Bytes()[:2])
			return b.Slice(0, 2)
		},
		"what the last owner cut off": func(n int) xtc.Buf {
			return xtc.Clone(append([]byte{0}, bytes.Repeat([]byte("s"), n-1)...)).Slice(0, 1).Move()
		},
	}
	views := map[string]func(b xtc.Buf) []byte{
		"the capacity of Bytes": func(b xtc.Buf) []byte { return b.Bytes()[:cap(b.Bytes())] },
		"Bytes up to Cap":       func(b xtc.Buf) []byte { return b.Bytes()[:b.Cap()] },
		"Slice past the length": func(b xtc.Buf) []byte { return b.Slice(0, b.Cap()).Bytes() },
		"an Append":             func(b xtc.Buf) []byte { b = b.Append(0); return b.Bytes()[:b.Cap()] },
	}
	for made, maker := range makers {
		for seen, view := range views {
			for _, n := range []int{40, 200, 4000, 1<<20 - 10} {
				dirtyPool(n)
				if bytes.ContainsRune(view(maker(n)), 's') {
					t.Errorf("%s of %d bytes shows a secret in %s", made, n, seen)
				}
			}
		}
	}
}

func TestOwnerKeepsWhatItCutOff(t *testing.T) {
	b := xtc.Clone([]byte("hello")).Slice(0, 1).Slice(0, 5)
	lt.Equal(t, string(b.Bytes()), "hello")
	lt.Equal(t, string(b.Slice(0, 2).Move().Slice(0, 5).Bytes()), "he\x00\x00\x00")
}

func TestZeroBuf(t *testing.T) {
	var b xtc.Buf
	b.Release()
	left, right := b.Move().Slice(0, 0).Append().Split(0)
	lt.Equal(t, b.Len()+b.Cap()+left.Len()+right.Len(), 0)
	lt.Equal(t, string(b.Append('x').Bytes()), "x")
}

func TestConsumedHandlePanics(t *testing.T) {
	consumers := []func(xtc.Buf){
		func(b xtc.Buf) { b.Move() },
		func(b xtc.Buf) { b.Slice(0, 1) },
		func(b xtc.Buf) { b.Split(1) },
		func(b xtc.Buf) { b.Append(1) },
		func(b xtc.Buf) { b.Append(make([]byte, 1000)...) },
	}
	for _, consume := range append(consumers, xtc.Buf.Release) {
		b := xtc.Alloc(8)
		consume(b)
		successor := xtc.Alloc(8) // it may have b's memory
		b.Release()
		lt.Equal(t, successor.Len(), 8)
		for _, use := range append(consumers, func(b xtc.Buf) { b.Len() }) {
			lt.Panics(t, func() { use(b) }) //xtcvet:ignore the use must panic
		}
	}
}

func TestBadBoundsLeaveTheHandle(t *testing.T) {
	b := xtc.Clone([]byte("abc"))
	lt.Panics(t, func() { b.Slice(2, 1) })
	lt.Panics(t, func() { b.Slice(0, b.Cap()+1) })
	lt.Panics(t, func() { b.Split(4) })
	lt.Panics(t, func() { b.Split(-1) })
	lt.Equal(t, string(b.Bytes()), "abc")
}

func TestMethodsDoNotCopy(t *testing.T) {
	data := make([]byte, 100, 101)
	lt.Equal(t, &xtc.Clone(data).Bytes()[0] == &data[0], false)
	left, right := xtc.Adopt(data).Move().Slice(10, 100).Append(1).Split(40)
	lt.Equal(t, &left.Bytes()[0], &data[10])
	lt.Equal(t, &right.Bytes()[0], &data[50])
	lt.Equal(t, left.Cap(), 40)
	left.Release()
	right.Release()
	for _, n := range []int{0, 40, 51, 100} { // an adopted slice is never pooled
		b := xtc.Alloc(n)
		copy(b.Bytes(), bytes.Repeat([]byte{9}, n))
		lt.Equal(t, slices.Contains(data, 9), false)
	}
}

func TestOneOfRacingOwnersWins(t *testing.T) {
	for range 2000 {
		var wins atomic.Int32
		var wg sync.WaitGroup
		b := xtc.Alloc(1)
		for range 2 {
			wg.Go(func() {
				defer func() { _ = recover() }()
				b.Move().Release()
				wins.Add(1)
			})
		}
		wg.Wait()
		lt.Equal(t, wins.Load(), 1)
	}
}

func TestSplitAcrossOwners(t *testing.T) {
	var wg sync.WaitGroup
	for id := range byte(4) {
		pieces := make(chan xtc.Buf, 4)
		wg.Go(func() {
			for b := range pieces {
				if bytes.Count(b.Bytes(), []byte{id}) != b.Len() {
					t.Error("a piece was recycled under its owner")
				}
				b.Release()
			}
		})
		wg.Go(func() {
			defer close(pieces)
			for i := range 3000 {
				left, rest := xtc.Clone(bytes.Repeat([]byte{id}, 30+i%500)).Split(10)
				middle, right := rest.Split(10)
				parts := []xtc.Buf{left, middle, right}
				pieces <- parts[i%3]
				parts[(i+1)%3].Release()
				pieces <- parts[(i+2)%3]
			}
		})
	}
	wg.Wait()
}

func TestBufAgainstModel(t *testing.T) {
	type pair struct {
		b    xtc.Buf
		want []byte
	}
	for seed := range uint64(20) {
		r := rand.New(rand.NewPCG(seed, 0))
		random := func() []byte {
			return bytes.Repeat([]byte{byte(r.Uint32()), byte(r.Uint32())}, r.IntN(1<<r.IntN(10)))
		}
		live := make([]pair, 12)
		for step := range 2000 {
			x, data := &live[r.IntN(len(live))], random()
			j := r.IntN(len(x.want) + 1)
			i := r.IntN(j + 1)
			switch r.IntN(7) {
			case 0:
				x.b.Release()
				*x = pair{xtc.Clone(data), data}
			case 1:
				x.b.Release()
				*x = pair{xtc.Adopt(slices.Clone(data)), data}
			case 2:
				*x = pair{x.b.Move().Slice(i, j), x.want[i:j]}
			case 3:
				*x = pair{x.b.Append(data...), slices.Concat(x.want, data)}
			case 4:
				*x = pair{x.b.Append(x.b.Bytes()[i:j]...), slices.Concat(x.want, x.want[i:j])}
			default:
				left, right := x.b.Split(j)
				other := pair{right, x.want[j:]}
				*x = pair{left, x.want[:j]}
				y := &live[r.IntN(len(live))]
				y.b.Release()
				*y = other
			}
			for _, x := range live {
				if !bytes.Equal(x.b.Bytes(), x.want) {
					t.Fatalf("seed %d, step %d: got %x, want %x", seed, step, x.b.Bytes(), x.want)
				}
			}
		}
	}
}

func TestPoolRecycles(t *testing.T) {
	if testenv.Race {
		t.Skip("the race detector makes pools drop items")
	}
	for _, n := range []int{2, 256, 257, 1 << 20} {
		lt.Equal(t, testing.AllocsPerRun(100, func() {
			left, right := xtc.Alloc(n).Split(1)
			left.Release()
			right.Append(1).Release()
		}), 0)
	}
}

func TestPoolGivesMemoryBack(t *testing.T) {
	before := lt.Heap()
	var bufs []xtc.Buf
	for i := range 1000 {
		bufs = append(bufs, xtc.Alloc(64*i))
	}
	if held := lt.Heap() - before; held < 30e6 {
		t.Fatalf("the Bufs hold only %d bytes", held)
	}
	for _, b := range bufs {
		b.Release()
	}
	runtime.KeepAlive(bufs)
	if kept := lt.Heap() - before; kept > 1e6 {
		t.Errorf("the pool kept %d bytes", kept)
	}
}
