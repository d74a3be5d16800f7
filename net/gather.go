package xnet

import (
	"io"
	"sync"
)

// recordSize is the most that one TLS record carries.
const recordSize = 16 << 10

var records = sync.Pool{New: func() any { return new([recordSize]byte) }}

// writeGathered writes vec to a stream for which each Write has a price, such as
// a TLS record. Every Write but the last has at least recordSize bytes. Of a
// large piece, only what fills up the Write before it is copied.
func writeGathered(w io.Writer, vec [][]byte) (total int, err error) {
	record := records.Get().(*[recordSize]byte)
	defer records.Put(record)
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
			if held == 0 && (last || len(p) >= recordSize) {
				write(p)
				break
			}
			n := copy(record[held:], p)
			if held, p = held+n, p[n:]; held == recordSize || last {
				write(record[:held])
				held = 0
			}
		}
	}
	return total, err
}
