package wal

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/goxtc/goxtc/aio"
)

// tipName is the file with a copy of the last segment's header and latest seal. It
// says how far the log had come, which segments that have lost their end cannot.
//
// Its header is durable before the segment takes a record. Its seal is overwritten
// after each sync, and saved when the system likes: a power cut may leave an older
// one or a torn one, but never one that promises too much.
const tipName = "tip"

// A tip is what that file says. The zero tip promises nothing.
type tip struct {
	header      []byte
	first, next uint64 // records: the segment's first, and the first that may be missing
}

func readTip(ctx context.Context, dir string) (tip, error) {
	f, err := aio.Open(ctx, filepath.Join(dir, tipName), os.O_RDONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return tip{}, nil
	} else if err != nil {
		return tip{}, err
	}
	defer f.Close()
	data := make([]byte, segHeaderLen+sealLen)
	if _, err := f.ReadAt(ctx, data, 0); err != nil && err != io.EOF {
		return tip{}, err
	}
	seg, err := parseHeader(f.Name(), data)
	if err != nil {
		return tip{}, err
	}
	t := tip{seg.header(), seg.end.index, seg.end.index}
	if next := be.Uint64(data[len(data)-8:]); bytes.HasSuffix(data, seg.seal(next)) {
		t.next = next
	}
	return t, nil
}

// check reports what seg lacks, or what should have come after it.
func (t tip) check(seg *segment, last bool) error {
	switch first := seg.marks[0].index; {
	case t.header == nil || first > t.first || first < t.first && !last:
		return nil
	case first < t.first:
		return t.missing(filepath.Dir(seg.path))
	case !bytes.Equal(seg.header(), t.header):
		return &DamageError{seg.path, 0, errors.New("it belongs to another log")}
	case seg.end.index < t.next:
		return &DamageError{seg.path, seg.end.off, fmt.Errorf("records %d to %d were synced and are gone", seg.end.index, t.next-1)}
	}
	return nil
}

func (t tip) missing(dir string) error {
	return &DamageError{filepath.Join(dir, segmentName(t.first)), 0, errors.New("the file is missing")}
}

// openTip makes the tip that of the last segment, whose name must be durable, unless
// old shows that it is.
func (s *store) openTip(ctx context.Context, old tip) (err error) {
	closeFile(&s.tip)
	seg, path := s.last(), filepath.Join(s.Dir, tipName)
	if !bytes.Equal(old.header, seg.header()) {
		if err := install(ctx, path, append(seg.header(), seg.seal(seg.marks[0].index)...)); err != nil {
			return err
		}
	}
	s.tip, err = aio.Open(ctx, path, os.O_WRONLY, 0)
	return err
}

func (s *store) moveTip(ctx context.Context, seal []byte) error {
	_, err := s.tip.WriteAt(ctx, seal, segHeaderLen)
	return err
}
