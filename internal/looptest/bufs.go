package looptest

import (
	"bytes"
	"testing"

	"github.com/goxtc/goxtc/xtc"
)

// SoilPool leaves the pool with Bufs of every size up to 1 MiB in which no byte is zero.
func SoilPool() {
	var bufs []xtc.Buf
	for size := 64; size <= 1<<20; size *= 2 {
		for i := range 16 {
			bufs = append(bufs, xtc.Clone(bytes.Repeat([]byte{0xee}, size-i%2*size/4)))
		}
	}
	for _, b := range bufs {
		b.Release()
	}
}

// Only fails the test unless b holds want, and nothing but zeros within reach beyond that.
// It releases b.
func Only(tb testing.TB, b xtc.Buf, want []byte) {
	tb.Helper()
	defer b.Release()
	data := b.Bytes()
	if !bytes.Equal(data, want) {
		tb.Fatalf("got %d bytes %.20q, want %d bytes %.20q", len(data), data, len(want), want)
	}
	if rest := bytes.Trim(data[len(data):cap(data)], "\x00"); len(rest) > 0 {
		tb.Fatalf("past its %d bytes, a Buf shows %.20q", len(data), rest)
	}
}
