package wal

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	magic        = "xwal"
	version      = 1
	segHeaderLen = 28

	// markStride is the distance between the records whose place is kept in memory.
	markStride = 32 << 10
)

// A DamageError says that bytes which had been synced are wrong or missing. The log
// does not start, and changes nothing.
type DamageError struct {
	File   string
	Offset int64
	Err    error
}

func (e *DamageError) Error() string {
	return fmt.Sprintf("wal: %s is damaged at offset %d: %v", e.File, e.Offset, e.Err)
}

// A mark is a place in a segment, and the index of the first record from there on.
type mark struct {
	index uint64
	off   int64
}

// A segment describes one file.
type segment struct {
	path   string
	id     uint64 // random, so that no record passes for one of its seals
	marks  []mark // never empty
	end    mark
	synced int64 // where the last seal begins
}

func segmentName(first uint64) string { return fmt.Sprintf("%020d.wal", first) }

func newSegment(path string, id, first uint64) *segment {
	start := mark{first, segHeaderLen}
	return &segment{path: path, id: id, marks: []mark{start}, end: start, synced: start.off}
}

func (s *segment) header() []byte {
	h := be.AppendUint32([]byte(magic), version)
	h = be.AppendUint64(be.AppendUint64(h, s.id), s.marks[0].index)
	return be.AppendUint32(h, crc32.Checksum(h, castagnoli))
}

// seal returns the entry that says: the records before index have been synced. It is
// written only after that sync, which is how a torn tail is told from damage. A crash
// can leave holes anywhere in an unsynced group, but never a seal beyond them.
func (s *segment) seal(index uint64) []byte {
	e := be.AppendUint32(make([]byte, 4, sealLen), sealMark)
	e = be.AppendUint64(be.AppendUint64(e, s.id), index)
	be.PutUint32(e, crc32.Checksum(e[4:], castagnoli))
	return e
}

// add accounts for entries, known to be whole, at the end of the file.
func (s *segment) add(entries entry) {
	for ; len(entries) > 0; entries = entries[entries.size():] {
		if entries.isSeal() {
			s.synced = s.end.off
		} else {
			if s.end.off-s.marks[len(s.marks)-1].off >= markStride {
				s.marks = append(s.marks, s.end)
			}
			s.end.index++
		}
		s.end.off += int64(entries.size())
	}
}

// parseHeader returns the segment that data begins, as yet with no entries.
func parseHeader(path string, data []byte) (*segment, error) {
	if len(data) < segHeaderLen || string(data[:4]) != magic {
		return nil, &DamageError{path, 0, errors.New("it has no segment header")}
	}
	s := newSegment(path, be.Uint64(data[8:]), be.Uint64(data[16:]))
	switch v := be.Uint32(data[4:]); {
	case v != version:
		return nil, fmt.Errorf("wal: %s has version %d at offset 4, and this program reads %d: %w", path, v, version, errors.ErrUnsupported)
	case !bytes.HasPrefix(data, s.header()):
		return nil, &DamageError{path, 0, errors.New("the header's checksum is wrong")}
	}
	return s, nil
}

// scan reads the segment that should begin with record first. Only the last one may
// have a torn tail, which is what lies beyond the result's end.
func scan(path string, data []byte, first uint64, last bool) (*segment, error) {
	s, err := parseHeader(path, data)
	if err != nil {
		return nil, err
	} else if s.end.index != first {
		return nil, &DamageError{path, 0, fmt.Errorf("it begins with record %d, not %d", s.end.index, first)}
	}
	for s.end.off < int64(len(data)) {
		rest := data[s.end.off:]
		e, err := parse(rest)
		switch {
		case err != nil && last && !s.sealedIn(rest):
			return s, nil
		case err != nil:
			return nil, &DamageError{path, s.end.off, err}
		case e.isSeal() && !bytes.Equal(e, s.seal(s.end.index)):
			return nil, &DamageError{path, s.end.off, errors.New("a seal does not match the records before it")}
		}
		s.add(e)
	}
	return s, nil
}

// sealedIn reports whether rest has a seal for records beyond s's end. It looks at
// every offset, since the lengths that lead there cannot be trusted.
func (s *segment) sealedIn(rest []byte) bool {
	markAndID := s.seal(0)[4 : sealLen-8]
	for found := true; found; {
		_, rest, found = bytes.Cut(rest, markAndID)
		if len(rest) >= 8 && be.Uint64(rest) > s.end.index {
			return true
		}
	}
	return false
}
