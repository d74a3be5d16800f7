package transport

import (
	"io"
	"sync"
)

// GatherSize is four full TLS records, which package xtls writes with one system call.
const GatherSize = 64 << 10

var gathers = sync.Pool{New: func() any { return new([GatherSize]byte) }}

// writeGathered writes vec to a stream for which each Write has a price, such as
// a TLS record. Every Write but the last has at least GatherSize bytes. Of a
// large piece, only what fills up the Write before it is copied.
func writeGathered(w io.Writer, vec [][]byte) (total int, err error) {
	gathered := gathers.Get().(*[GatherSize]byte)
	defer gathers.Put(gathered)
	write := func(p []byte) {
		var n int
		n, err = w.Write(p)
		if total += n; err == nil && n < len(p) {
			err = io.ErrShortWrite
		}
	}
	held := 0
	for i, p := range vec {
		last := i == len(vec)-1
		for len(p) > 0 && err == nil {
			if held == 0 && (last || len(p) >= GatherSize) {
				write(p)
				break
			}
			n := copy(gathered[held:], p)
			if held, p = held+n, p[n:]; held == GatherSize || last {
				write(gathered[:held])
				held = 0
			}
		}
	}
	return total, err
}
