package aio

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"sync"
	"weak"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/simdisk"
	"github.com/goxtc/goxtc/xtc"
)

// A File is an open file or block device. Any goroutine may use it. Its errors are
// of type [*fs.PathError], except [io.EOF] and those of a context.
type File struct {
	name      string
	loop      *core.Loop // nil if no process opened it
	loopFiles *loopFiles
	store     store
	fd        int
	backend   Backend
	engine    engine
	align     Alignment
	device    Device
	arena     *buf.Arena
	depth     int
	cleanup   runtime.Cleanup

	byCaller bool // the waiting forms bypass the engine

	mu      sync.Mutex
	closed  bool
	users   int                // operations that need the descriptor
	started int                // completions not yet received
	syncs   list.List[request] // waiting for the one in flight
	syncing bool
	syncErr error // of the first sync that failed
}

// A store is an open file as blocking calls see it. Transfers may be short.
type store interface {
	Readv(v [][]byte, off int64) (int, error)
	Writev(v [][]byte, off int64) (int, error)
	Size() (int64, error)
	Truncate(size int64) error
	Close() error
}

var errClosed = fmt.Errorf("%w (%w)", xtc.ErrClosed, fs.ErrClosed)

// Open is [os.OpenFile] for a regular file or a block device. Every write has a
// position, so O_APPEND is refused.
//
// The file does not end with the process that opens it. Like an [os.File], one that nothing
// refers to is closed by the collector, unless it holds a lock. If ctx comes from a
// process, the end of its loop closes the file at the latest, and the loop's files share
// one ring and one pool. Any other file has its own.
func Open(ctx context.Context, name string, flag int, perm fs.FileMode, opts ...Option) (*File, error) {
	c := config{depth: defaultDepth}
	for _, opt := range opts {
		if opt != nil {
			opt(&c)
		}
	}
	if flag&os.O_APPEND != 0 {
		c.err = errs.Invalidf("O_APPEND would override each write's offset")
	}
	if c.lock && flag&os.O_TRUNC != 0 {
		c.err = errs.Invalidf("O_TRUNC would act before WithLock")
	}
	f := &File{name: name, depth: c.depth, align: alignedTo(1, 1)}
	if c.err != nil {
		return nil, f.wrap("open", c.err)
	}
	if err := mayBlock(ctx); err != nil {
		return nil, err
	}
	if p := core.From(ctx); p != nil {
		f.loop = p.Loop()
	}
	var err error
	if f.loopFiles, err = loopFilesOf(f.loop); err != nil {
		return nil, f.wrap("open", err)
	}
	if disk := simdisk.Of(ctx); disk != nil {
		err = f.openSim(disk, flag, &c)
	} else {
		err = f.openOS(flag, perm, &c)
	}
	if err != nil {
		f.loopFiles.leave(weak.Make(f), f.engine)
		return nil, f.wrap("open", err)
	}
	// A simulation must not depend on the collector, and a lock must not end unasked.
	keep := f.backend == Sim || c.lock
	if !keep {
		f.cleanup = runtime.AddCleanup(f, func(destroy func() error) { _ = destroy() }, f.destroyer())
	}
	if !f.loopFiles.add(f, keep) {
		return nil, f.wrap("open", errors.Join(errClosed, f.Close()))
	}
	return f, nil
}

// mayBlock comes before each wait that nothing interrupts.
func mayBlock(ctx context.Context) error {
	err := core.Err(ctx)
	if err == nil {
		core.Block(ctx)
	}
	return err
}

// wrap puts an error in terms of f and op.
func (f *File) wrap(op string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := err.(*fs.PathError); ok { //nolint:errorlint // only an outermost one repeats the name
		err = e.Err
	}
	return &fs.PathError{Op: op, Path: f.name, Err: err}
}

// Name returns the name that was given to [Open].
func (f *File) Name() string { return f.name }

// Backend returns the back end in use, which is never Auto.
func (f *File) Backend() Backend { return f.backend }

// Size returns the file's length, or a device's capacity.
func (f *File) Size(ctx context.Context) (size int64, err error) {
	err = f.call(ctx, "size", func() (err error) {
		size, err = f.store.Size()
		return err
	})
	return size, err
}

// Truncate sets the file's length. That is durable after the next sync.
func (f *File) Truncate(ctx context.Context, size int64) error {
	if size < 0 {
		return f.wrap("truncate", errs.Invalidf("size %d is negative", size))
	}
	return f.call(ctx, "truncate", func() error { return f.store.Truncate(size) })
}

func (f *File) call(ctx context.Context, op string, do func() error) error {
	if err := mayBlock(ctx); err != nil {
		return err
	}
	f.simEnter()
	if err := f.acquire(false); err != nil {
		return f.wrap(op, err)
	}
	defer f.release()
	return f.wrap(op, do())
}

// Close refuses further operations with [xtc.ErrClosed]. It neither syncs nor waits:
// operations in flight run to their end and complete as usual, and the descriptor is
// closed after the last.
func (f *File) Close() error {
	f.simEnter()
	return f.wrap("close", f.close())
}

func (f *File) close() error {
	f.mu.Lock()
	again, idle := f.closed, f.users == 0
	f.closed = true
	f.mu.Unlock()
	switch {
	case again:
		return errClosed
	case idle:
		return f.destroy()
	}
	return nil
}

// simEnter lets a simulation order what the caller is about to do.
func (f *File) simEnter() {
	if f.backend == Sim {
		f.loop.SimEnter("", nil)
	}
}

// acquire keeps the descriptor open until release, and may count towards the depth.
func (f *File) acquire(counts bool) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return errClosed
	case counts && f.started == f.depth:
		return fmt.Errorf("%w: %d completions are outstanding", xtc.ErrFull, f.depth)
	case counts:
		f.started++
	}
	f.users++
	return nil
}

func (f *File) release() {
	f.mu.Lock()
	f.users--
	last := f.closed && f.users == 0
	f.mu.Unlock()
	if last {
		_ = f.destroy() // Close has returned, and only a sync promises anything
	}
}

func (f *File) destroy() error {
	f.cleanup.Stop()
	return f.destroyer()()
}

// destroyer returns what gives up f's descriptor, and does not keep f alive.
func (f *File) destroyer() func() error {
	loopFiles, ref, engine, store := f.loopFiles, weak.Make(f), f.engine, f.store
	return func() error {
		defer loopFiles.leave(ref, engine)
		return store.Close()
	}
}
