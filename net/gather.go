package xnet

import (
	"io"
	"sync"
)

// gatherSize is four full TLS records, which package xtls writes with one system call.
const gatherSize = 64 << 10

var gathers = sync.Pool{New: func() any { return new([gatherSize]byte) }}

// writeGathered writes vec to a stream for which each Write has a price, such as
// a TLS record. Every Write but the last has at least gatherSize bytes. Of a
// large piece, only what fills up the Write before it is copied.
func writeGathered(w io.Writer, vec [][]byte) (total int, err error) {
	gathered := gathers.Get().(*[gatherSize]byte)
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
			if held == 0 && (last || len(p) >= gatherSize) {
				write(p)
				break
			}
			n := copy(gathered[held:], p)
			if held, p = held+n, p[n:]; held == gatherSize || last {
				write(gathered[:held])
				held = 0
			}
		}
	}
	return total, err
}
