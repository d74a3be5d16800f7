package wal

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"math"

	"github.com/goxtc/goxtc/xtc"
)

// Limits, in bytes.
const (
	MaxRecord = 1 << 20
	MaxBatch  = 2 << 20 // with each record's header
)

// An entry is a checksum of the rest, a length, and then a record. If the length is
// sealMark, it is a seal instead: see [seal].
const (
	headerLen = 8
	sealMark  = math.MaxUint32
	sealLen   = headerLen + 16
)

var (
	be         = binary.BigEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Header returns what goes before a record in a batch.
func Header(record []byte) []byte {
	h := be.AppendUint32(make([]byte, 4, headerLen), uint32(len(record)))
	be.PutUint32(h, crc32.Update(crc32.Checksum(h[4:], castagnoli), castagnoli, record))
	return h
}

// Batch copies records into a batch for [Append]. To do without the copy, lay each
// record out after its [Header].
func Batch(records ...[]byte) xtc.Buf {
	size := 0
	for _, r := range records {
		size += headerLen + len(r)
	}
	b := xtc.Alloc(size).Slice(0, 0)
	for _, r := range records {
		b = b.Append(Header(r)...).Append(r...)
	}
	return b
}

// Records returns the records in the bytes of a [Span], as slices of data, and
// verifies their checksums.
func Records(data []byte) (records [][]byte, err error) {
	for off := 0; off < len(data); {
		e, err := parse(data[off:])
		if err != nil {
			return records, fmt.Errorf("wal: at byte %d: %w", off, err)
		}
		if off += len(e); !e.isSeal() {
			records = append(records, e[headerLen:])
		}
	}
	return records, nil
}

// checkBatch keeps out of the log whatever recovery would stumble on.
func checkBatch(data []byte) (records uint64, err error) {
	switch {
	case len(data) == 0:
		return 0, fmt.Errorf("wal: %w: a batch has no record", xtc.ErrInvalid)
	case len(data) > MaxBatch:
		return 0, fmt.Errorf("wal: %w: a batch has %d bytes, and the limit is %d", xtc.ErrTooLarge, len(data), MaxBatch)
	}
	for ; len(data) > 0; records++ {
		e, err := parse(data)
		if err == nil && e.isSeal() {
			err = errors.New("it is a seal")
		}
		if err != nil {
			return 0, fmt.Errorf("wal: %w: record %d of a batch: %w", xtc.ErrInvalid, records, err)
		}
		data = data[len(e):]
	}
	return records, nil
}

type entry []byte

func (e entry) isSeal() bool { return be.Uint32(e[4:]) == sealMark }

// size is the length of the entry that e begins with.
func (e entry) size() int {
	if e.isSeal() {
		return sealLen
	}
	return headerLen + int(be.Uint32(e[4:]))
}

var errCutShort = errors.New("an entry is cut short")

// parse returns the entry that data begins with.
func parse(data []byte) (entry, error) {
	e := entry(data)
	switch {
	case len(e) < headerLen:
		return nil, errCutShort
	case !e.isSeal() && be.Uint32(e[4:]) > MaxRecord:
		return nil, fmt.Errorf("a length of %d is over the limit of %d", be.Uint32(e[4:]), MaxRecord)
	case len(e) < e.size():
		return nil, errCutShort
	case be.Uint32(e) != crc32.Checksum(e[4:e.size()], castagnoli):
		return nil, errors.New("an entry's checksum is wrong")
	}
	return e[:e.size():e.size()], nil
}
