package wal

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// A store is a log's files. It uses aio's waiting forms, so that even a killed
// process has no write in flight when it lets go of the lock.
type store struct {
	Log
	lock     *aio.File
	file     *aio.File // of the last segment
	segments []*segment
	syncs    int // of segments, for the benchmark
}

func (s *store) last() *segment { return s.segments[len(s.segments)-1] }

// open locks the directory, verifies every segment and makes the last one writable.
func (s *store) open(p *proc.Proc) (err error) {
	if err = aio.MkdirAll(p, s.Dir, 0o700); err != nil {
		return err
	}
	if s.lock, err = aio.Open(p, filepath.Join(s.Dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600, aio.WithLock()); err != nil {
		return err
	}
	names, err := aio.List(p, s.Dir)
	if err != nil {
		return err
	}
	names = slices.DeleteFunc(names, func(name string) bool { return filepath.Ext(name) != ".wal" })
	if len(names) == 0 {
		if err := syncParents(p, s.Dir); err != nil {
			return err
		}
		return s.create(p, 0)
	}
	for i, name := range names {
		if err := s.load(p, name, i == len(names)-1); err != nil {
			return err
		}
	}
	return aio.SyncDir(p, s.Dir) // the last run may have died before it did
}

// syncParents makes the way to dir durable. A directory that may not or cannot be
// synced is not one of ours.
func syncParents(ctx context.Context, dir string) error {
	for dir = filepath.Clean(dir); dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		err := aio.SyncDir(ctx, filepath.Dir(dir))
		if err != nil && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.EINVAL) {
			return err
		}
	}
	return nil
}

// use makes path the open segment.
func (s *store) use(ctx context.Context, path string, flag int) (err error) {
	s.closeFile()
	s.file, err = aio.Open(ctx, path, flag, 0o600)
	return err
}

func (s *store) load(p *proc.Proc, name string, last bool) error {
	path, first := filepath.Join(s.Dir, name), uint64(0)
	if len(s.segments) > 0 {
		first = s.last().end.index
	}
	if name != segmentName(first) {
		err := fmt.Errorf("record %d comes next, but the next file is %s", first, name)
		if len(s.segments) == 0 {
			return &DamageError{filepath.Join(s.Dir, segmentName(0)), 0, err}
		}
		return &DamageError{s.last().path, s.last().end.off, err}
	}
	if err := s.use(p, path, os.O_RDWR); err != nil {
		return err
	}
	size, err := s.file.Size(p)
	if err != nil {
		return err
	}
	if size > 2*maxSegmentSize {
		return &DamageError{path, 2 * maxSegmentSize, errors.New("no segment is this long")}
	}
	data := xtc.Alloc(int(size))
	defer data.Release()
	if _, err := s.file.ReadAt(p, data.Bytes(), 0); err != nil {
		return err
	}
	seg, err := scan(path, data.Bytes(), first, last)
	if err != nil {
		return err
	}
	if s.segments = append(s.segments, seg); !last {
		return nil
	}
	if err := s.file.Truncate(p, seg.end.off); err != nil {
		return err
	}
	if seg.end.off < size {
		p.Log().Warn("wal: cut a torn tail", "file", path, "offset", seg.end.off, "bytes", size-seg.end.off)
	}
	// What no seal covers is written again. If its sync failed, Linux still shows it
	// but will never save it.
	tail := entry(data.Bytes()[seg.synced:seg.end.off])
	if _, err := s.file.WriteAt(p, tail, seg.synced); err != nil {
		return err
	}
	if len(tail) == 0 || len(tail) == sealLen && tail.isSeal() {
		return s.sync(p)
	}
	return s.syncAndSeal(p, seg.end)
}

// create starts a segment. It gets its name only once its header is durable.
func (s *store) create(ctx context.Context, first uint64) error {
	seg := newSegment(filepath.Join(s.Dir, segmentName(first)), rand.Uint64(), first)
	draft := filepath.Join(s.Dir, "draft")
	if err := s.use(ctx, draft, os.O_WRONLY|os.O_CREATE|os.O_TRUNC); err != nil {
		return err
	}
	if _, err := s.file.WriteAt(ctx, seg.header(), 0); err != nil {
		return err
	}
	if err := s.sync(ctx); err != nil {
		return err
	}
	s.closeFile() // Windows renames no open file
	if err := aio.Rename(ctx, draft, seg.path); err != nil {
		return err
	}
	if err := aio.SyncDir(ctx, s.Dir); err != nil {
		return err
	}
	s.segments = append(s.segments, seg)
	return s.use(ctx, seg.path, os.O_RDWR)
}

// write makes checked batches, with count records in all, durable with one sync.
func (s *store) write(ctx context.Context, batches [][]byte, count uint64) error {
	if seg := s.last(); seg.end.off >= s.SegmentSize && seg.end != seg.marks[0] {
		if err := s.sync(ctx); err != nil { // its last seal: only the last segment may be torn
			return err
		}
		if err := s.create(ctx, seg.end.index); err != nil {
			return err
		}
	}
	end := s.last().end
	n, err := s.file.WritevAt(ctx, batches, end.off)
	if err != nil {
		return err
	}
	return s.syncAndSeal(ctx, mark{end.index + count, end.off + int64(n)}, batches...)
}

// syncAndSeal ends a group at end, and only then lets readers see its batches. The
// seal is saved by the next sync.
func (s *store) syncAndSeal(ctx context.Context, end mark, batches ...[]byte) error {
	if err := s.sync(ctx); err != nil {
		return err
	}
	seal := s.last().seal(end.index)
	if _, err := s.file.WriteAt(ctx, seal, end.off); err != nil {
		return err
	}
	for _, b := range batches {
		s.last().add(b)
	}
	s.last().add(seal)
	return nil
}

func (s *store) sync(ctx context.Context) error {
	s.syncs++
	return s.file.Datasync(ctx)
}

// Only a sync promises anything, so the errors of Close say nothing.
func (s *store) closeFile() {
	if s.file != nil {
		s.file.Close()
		s.file = nil
	}
}

func (s *store) close() {
	if s.closeFile(); s.lock != nil {
		s.lock.Close()
	}
}
