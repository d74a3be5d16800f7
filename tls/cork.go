package xtls

import (
	"io"
	"sync"
	"sync/atomic"
)

const (
	fullRecord = 16 << 10 // of plaintext
	corkSize   = 68 << 10 // room for four full records, with what encryption adds
)

var corks = sync.Pool{New: func() any { return new([corkSize]byte) }}

// A cork joins the records of one large Write, for each of which crypto/tls would make a
// system call. It holds no memory between writes.
type cork struct {
	due atomic.Int64 // at most the plaintext that the Write has yet to encrypt

	// Guarded by crypto/tls's lock on writing.
	held []byte
}

// write holds a record back only if another is sure to follow. So the last, and any alert,
// reach w within crypto/tls's own call, and it sees every error.
func (k *cork) write(w io.Writer, record []byte) (int, error) {
	more := k.due.Add(-int64(len(record))) > 0 && len(record) > fullRecord
	if k.held == nil {
		if !more {
			return w.Write(record)
		}
		k.held = corks.Get().(*[corkSize]byte)[:0]
	}
	if k.held = append(k.held, record...); more && len(k.held)+len(record) <= corkSize {
		return len(record), nil
	}
	_, err := w.Write(k.held)
	corks.Put((*[corkSize]byte)(k.held[:corkSize]))
	if k.held = nil; err != nil {
		return 0, err
	}
	return len(record), nil
}
