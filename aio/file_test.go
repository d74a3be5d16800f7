package aio_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/xtc"
)

func TestAgainstAModel(t *testing.T) {
	each(t, func(r rig) {
		f, rnd := r.open("f"), rand.New(rand.NewPCG(1, 2))
		var model []byte
		grow := func(n int) { model = append(model, make([]byte, max(0, n-len(model)))...) }
		for i := range 200 {
			off, data := rnd.IntN(9000), noise(byte(i), 1+rnd.IntN(3000))
			// Some vectors have more pieces than the kernel takes at once.
			v := append(slices.Collect(slices.Chunk(data, 1<<rnd.IntN(13))), nil)
			switch rnd.IntN(7) {
			case 0:
				ok(r.t, f.Truncate(r.p, int64(off)))
				grow(off)
				model = model[:off]
			case 1, 2, 3:
				n, err := f.WritevAt(r.p, v, int64(off))
				ok(r.t, err)
				looptest.Equal(r.t, n, len(data))
				grow(off + n)
				copy(model[off:], data)
			default:
				n, err := f.ReadvAt(r.p, v, int64(off))
				want := model[min(off, len(model)):min(off+len(data), len(model))]
				if !bytes.Equal(data[:n], want) || n < len(data) && err != io.EOF || n == len(data) && err != nil {
					r.t.Fatalf("step %d: read %d bytes with %v, want %d", i, n, err, len(want))
				}
			}
			looptest.Equal(r.t, len(slices.Concat(v...)), len(data))
		}
		ok(r.t, f.Datasync(r.p))
		ok(r.t, f.Sync(r.p))
		looptest.Equal(r.t, r.contents("f") == string(model), true)
	})
}

func TestNames(t *testing.T) {
	each(t, func(r rig) {
		for _, name := range []string{"b", "a", "c"} {
			f := r.open(name)
			r.write(f, []byte(name), 0)
			ok(r.t, f.Close())
		}
		ok(r.t, aio.MkdirAll(r.p, r.path("d/e"), 0o700))
		ok(r.t, aio.Rename(r.p, r.path("a"), r.path("b")))
		ok(r.t, aio.Remove(r.p, r.path("c")))
		ok(r.t, aio.SyncDir(r.p, r.dir))
		names, err := aio.List(r.p, r.dir)
		ok(r.t, err)
		looptest.Equal(r.t, strings.Join(names, " "), "b d")
		looptest.Equal(r.t, r.contents("b"), "a")

		is(r.t, aio.Remove(r.p, r.path("c")), fs.ErrNotExist)
		is(r.t, aio.Rename(r.p, r.path("c"), r.path("a")), fs.ErrNotExist)
		is(r.t, aio.SyncDir(r.p, r.path("c")), fs.ErrNotExist)
		looptest.Equal(r.t, aio.Remove(r.p, r.path("d")) != nil, true)
		_, err = r.tryOpen("c/f", os.O_CREATE)
		is(r.t, err, fs.ErrNotExist)
		_, err = r.tryOpen("b", os.O_CREATE|os.O_EXCL)
		is(r.t, err, fs.ErrExist)
		_, err = r.tryOpen("d", os.O_RDONLY)
		looptest.Equal(r.t, err != nil, true)
		_, err = r.tryOpen("b", os.O_RDWR|os.O_TRUNC)
		ok(r.t, err)
		looptest.Equal(r.t, r.contents("b"), "")
	})
}

func TestBadInput(t *testing.T) {
	each(t, func(r rig) {
		for _, opt := range []aio.Option{aio.WithDepth(0), aio.WithBackend(9), aio.WithRegisteredBuffers(math.MaxInt, 2)} {
			_, err := r.tryOpen("f", os.O_CREATE, opt)
			is(r.t, err, xtc.ErrInvalid)
		}
		_, err := r.tryOpen("f", os.O_CREATE|os.O_APPEND)
		is(r.t, err, xtc.ErrInvalid)

		f, data := r.open("f"), []byte("data")
		for _, off := range []int64{-1, math.MaxInt64} {
			_, err = f.WriteAt(r.p, data, off)
			is(r.t, err, xtc.ErrInvalid)
		}
		is(r.t, f.Truncate(r.p, -1), xtc.ErrInvalid)
		is(r.t, f.StartSync(nil, 0), xtc.ErrInvalid)
		ctx, cancel := context.WithCancel(r.p)
		cancel()
		_, err = f.WriteAt(ctx, data, 0)
		is(r.t, err, context.Canceled)

		ok(r.t, f.Close())
		is(r.t, f.Close(), xtc.ErrClosed)
		is(r.t, f.Sync(r.p), xtc.ErrClosed, fs.ErrClosed)
		_, err = f.Size(r.p)
		is(r.t, err, xtc.ErrClosed)
		looptest.Equal(r.t, r.contents("f"), "")
	})
}

// direct runs test on a file that is opened for direct I/O, if the system has that. It cannot
// skip, which would end the test's process.
func (r rig) direct(name string, test func(*aio.File)) {
	f, err := r.tryOpen(name, os.O_RDWR|os.O_CREATE, aio.WithDirect())
	if errors.Is(err, errors.ErrUnsupported) && r.backend != aio.Sim {
		r.t.Log("left out:", err)
		return
	}
	ok(r.t, err)
	test(f)
}

func TestDirect(t *testing.T) {
	each(t, func(r rig) { r.direct("f", func(f *aio.File) { checkDirect(r, f) }) })
}

func checkDirect(r rig, f *aio.File) {
	a := f.Alignment()
	for _, n := range []int{1, 513, 1500, 4096, 6000, 70_000} {
		out, in := f.Alloc(n), f.Alloc(n)
		looptest.Equal(r.t, out.Len(), (n+a.Length-1)/a.Length*a.Length)
		copy(out.Bytes(), noise(byte(n), out.Len()))
		r.write(f, out.Bytes(), int64(a.Offset))
		_, err := f.ReadAt(r.p, in.Bytes(), int64(a.Offset))
		ok(r.t, err)
		looptest.Equal(r.t, bytes.Equal(in.Bytes(), out.Bytes()), true)
		out.Release()
		in.Release()
	}
	b := f.Alloc(2 * a.Length)
	defer b.Release()
	broken := func(rule string, p []byte, off int64) {
		_, err := f.WriteAt(r.p, p, off)
		if is(r.t, err, xtc.ErrInvalid); !strings.Contains(err.Error(), ": "+rule) {
			r.t.Errorf("%q does not name the %s", err, rule)
		}
	}
	broken("offset", b.Bytes(), 1)
	broken("length", b.Bytes()[:1], 0)
	broken("address", b.Bytes()[1:][:a.Length], 0)
}

func TestDirectReadOfARaggedEnd(t *testing.T) {
	each(t, func(r rig) {
		r.write(r.open("f"), noise(1, 5000), 0)
		r.direct("f", func(f *aio.File) {
			b := f.Alloc(16 << 10)
			defer b.Release()
			n, err := f.ReadAt(r.p, b.Bytes(), 0)
			looptest.Equal(r.t, err, io.EOF)
			looptest.Equal(r.t, bytes.Equal(b.Bytes()[:n], noise(1, 5000)), true)
		})
	})
}

func TestOutsideAProcess(t *testing.T) {
	name := filepath.Join(testenv.TempDir(t), "f")
	_, err := aio.Open(t.Context(), name, os.O_CREATE, 0o600, aio.WithBackend(aio.Sim))
	is(t, err, errors.ErrUnsupported)
	f, err := aio.Open(t.Context(), name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o600)
	ok(t, err)
	_, err = f.WriteAt(t.Context(), []byte("plain"), 0)
	ok(t, errors.Join(err, f.Close()))
	data, err := os.ReadFile(name)
	ok(t, err)
	looptest.Equal(t, string(data), "plain")
}

func TestTheLoopsEndClosesFiles(t *testing.T) {
	var files []*aio.File
	eachReal(t, func(r rig) { files = append(files, r.open("f")) })
	for _, f := range files {
		is(t, f.Close(), xtc.ErrClosed)
	}
}

func TestTheCollectorClosesAForgottenFile(t *testing.T) {
	eachReal(t, func(r rig) {
		r.open("locked", aio.WithLock())
		raw, err := r.open("f").ReaderAt(r.p).(syscall.Conn).SyscallConn()
		ok(r.t, err)
		for end := time.Now().Add(looptest.Patience); raw.Control(func(uintptr) {}) == nil; runtime.GC() {
			if time.Now().After(end) {
				r.t.Fatal("the descriptor is still open")
			}
		}
		_, err = r.tryOpen("locked", os.O_RDWR, aio.WithLock())
		is(r.t, err, aio.ErrLocked)
	})
}
