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
	tip      *aio.File
	segments []*segment
	unsound  bool // a write has failed, and is not yet rolled back
	syncs    int  // of segments, for the benchmark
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
	reached, err := readTip(p, s.Dir)
	if err != nil {
		return err
	}
	if len(names) == 0 {
		if reached.header != nil {
			return reached.missing(s.Dir)
		}
		if err := syncParents(p, s.Dir); err != nil {
			return err
		}
		return s.create(p, 0)
	}
	if err := aio.SyncDir(p, s.Dir); err != nil { // the last run may have died before it did
		return err
	}
	for i, name := range names {
		if err := s.load(p, name, reached, i == len(names)-1); err != nil {
			return err
		}
	}
	return nil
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
func (s *store) use(ctx context.Context, path string) (err error) {
	closeFile(&s.file)
	s.file, err = aio.Open(ctx, path, os.O_RDWR, 0)
	return err
}

func (s *store) load(p *proc.Proc, name string, reached tip, last bool) error {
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
	if err := s.use(p, path); err != nil {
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
	if err := reached.check(seg, last); err != nil {
		return err
	}
	if s.segments = append(s.segments, seg); !last {
		return nil
	}
	if err := s.openTip(p, reached); err != nil {
		return err
	}
	return s.repair(p, data.Bytes())
}

// repair cuts the torn tail of the last segment, which was read as data, and seals the rest.
func (s *store) repair(p *proc.Proc, data []byte) error {
	seg, size := s.last(), int64(len(data))
	if err := s.file.Truncate(p, seg.end.off); err != nil {
		return err
	}
	if seg.end.off < size {
		p.Log().Warn("wal: cut a torn tail", "file", seg.path, "offset", seg.end.off, "bytes", size-seg.end.off)
	}
	// What no seal covers is written again. If its sync failed, Linux still shows it
	// but will never save it.
	tail := entry(data[seg.synced:seg.end.off])
	if _, err := s.file.WriteAt(p, tail, seg.synced); err != nil {
		return err
	}
	if len(tail) == 0 || len(tail) == sealLen && tail.isSeal() {
		return errors.Join(s.sync(p), s.moveTip(p, seg.seal(seg.end.index)))
	}
	return s.syncAndSeal(p, seg.end)
}

// create starts a segment.
func (s *store) create(ctx context.Context, first uint64) error {
	seg := newSegment(filepath.Join(s.Dir, segmentName(first)), rand.Uint64(), first)
	if err := install(ctx, seg.path, seg.header()); err != nil {
		return err
	}
	s.segments = append(s.segments, seg)
	if err := s.openTip(ctx, tip{}); err != nil {
		return err
	}
	return s.use(ctx, seg.path)
}

// install makes a durable file, which gets its name only once it is whole.
func install(ctx context.Context, path string, data []byte) error {
	dir := filepath.Dir(path)
	draft, err := aio.Open(ctx, filepath.Join(dir, "draft"), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if _, err = draft.WriteAt(ctx, data, 0); err == nil {
		err = draft.Datasync(ctx)
	}
	if draft.Close(); err != nil { // Windows renames no open file
		return err
	}
	if err := aio.Rename(ctx, draft.Name(), path); err != nil {
		return err
	}
	return aio.SyncDir(ctx, dir)
}

// write makes checked batches, with count records in all, durable with one sync.
// After an error it may be tried again.
func (s *store) write(ctx context.Context, batches [][]byte, count uint64) error {
	if s.unsound {
		if err := s.rollBack(ctx); err != nil {
			return err
		}
	}
	err := s.extend(ctx, batches, count)
	if err != nil {
		s.unsound = true
		_ = s.rollBack(ctx) // gives back the room at once; if it fails, the next write tries again
	}
	return err
}

// rollBack returns the files to the last group that was acknowledged. It opens them
// anew, since a File whose sync has failed never syncs again.
func (s *store) rollBack(ctx context.Context) error {
	seg := s.last()
	seal := seg.seal(seg.end.index)
	if err := aio.SyncDir(ctx, s.Dir); err != nil { // the failure may have followed a rename
		return err
	}
	// The tip goes back first, or after a crash it could promise records that were cut.
	reached, err := readTip(ctx, s.Dir)
	if err != nil {
		return err
	}
	if err := s.openTip(ctx, reached); err != nil {
		return err
	}
	if err := s.moveTip(ctx, seal); err != nil {
		return err
	}
	if err := s.tip.Datasync(ctx); err != nil {
		return err
	}
	if err := s.use(ctx, seg.path); err != nil {
		return err
	}
	if err := s.file.Truncate(ctx, seg.end.off); err != nil {
		return err
	}
	if seg.synced < seg.end.off { // the last seal, which a failed sync may have dropped
		if _, err := s.file.WriteAt(ctx, seal, seg.synced); err != nil {
			return err
		}
	}
	if err := s.sync(ctx); err != nil {
		return err
	}
	s.unsound = false
	return nil
}

func (s *store) extend(ctx context.Context, batches [][]byte, count uint64) error {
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
	if err := s.moveTip(ctx, seal); err != nil {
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
func closeFile(f **aio.File) {
	if *f != nil {
		(*f).Close()
		*f = nil
	}
}

func (s *store) close() {
	closeFile(&s.file)
	closeFile(&s.tip)
	closeFile(&s.lock)
}
