package xnet

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/goxtc/goxtc/internal/transport"
)

// A tape is a stream that records its Writes, and breaks when it is full.
type tape struct {
	net.Conn
	room   int
	data   []byte
	writes [][]byte
}

func (w *tape) Write(p []byte) (int, error) {
	n := min(len(p), w.room-len(w.data))
	w.data, w.writes = append(w.data, p[:n]...), append(w.writes, p)
	if n < len(p) {
		return n, io.ErrClosedPipe
	}
	return n, nil
}

func TestWrappedStreamGetsFewWrites(t *testing.T) {
	w := &tape{room: overflow}
	c := Wrap(w)
	check(t, c.SendFramev(t.Context(), []byte("a"), []byte("bc"), []byte("def")))
	if len(w.writes) != 1 || !bytes.Equal(w.data, wire([]byte("abcdef"))) {
		t.Fatalf("got %q in %d writes", w.data, len(w.writes))
	}
	large := noise(36 * transport.GatherSize)
	check(t, c.SendFrame(t.Context(), large))
	if len(w.writes) != 3 || &w.writes[2][0] != &large[transport.GatherSize-prefixLen] {
		t.Fatalf("a large piece was copied, in %d writes", len(w.writes)-1)
	}
}

// unpaced lets a transport write as it likes, and wait.
type unpaced struct{}

func (unpaced) Step() int { return transport.NoStep }
func (unpaced) Wrote()    {}
func (unpaced) Blocking() {}

func writeTo(nc net.Conn, vec [][]byte) (int, error) {
	return transport.New(nc, transport.Config{Pacer: unpaced{}}).Write(vec, unpaced{})
}

func TestWriteGathered(t *testing.T) {
	source := noise(1 << 20)
	for seed := range uint64(100) {
		r := rand.New(rand.NewPCG(seed, 0))
		var vec [][]byte
		size := 0
		for range 1 + r.IntN(12) {
			n := []int{1 + r.IntN(9), 1 + r.IntN(3*transport.GatherSize), transport.GatherSize}[r.IntN(3)]
			vec, size = append(vec, source[size:size+n]), size+n
		}
		w := &tape{room: r.IntN(2 * size)}
		n, err := writeTo(w, vec)
		if n != min(size, w.room) || (err != nil) != (n < size) || !bytes.Equal(w.data, source[:n]) {
			t.Fatalf("seed %d: wrote %d of %d bytes into %d: %v", seed, n, size, w.room, err)
		}
		for _, p := range w.writes[:len(w.writes)-1] {
			if len(p) < transport.GatherSize {
				t.Fatalf("seed %d: a write of only %d bytes", seed, len(p))
			}
		}
	}
}
