package aio_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ok, is = looptest.OK, looptest.Is

// A rig is a process and a directory on one back end.
type rig struct {
	t       *testing.T
	p       *proc.Proc
	dir     string
	backend aio.Backend
}

// each runs f on every back end.
func each(t *testing.T, f func(r rig)) {
	eachReal(t, f)
	t.Run("sim", func(t *testing.T) {
		simulate(t, f, sim.WithSeeds(4), sim.WithDiskLatency(time.Millisecond), sim.WithDiskShortIO(0.3))
	})
}

func eachReal(t *testing.T, f func(r rig)) {
	for _, b := range []aio.Backend{aio.Ring, aio.Pool, aio.Auto} {
		t.Run(b.String(), func(t *testing.T) {
			dir := testenv.TempDir(t)
			if b == aio.Ring {
				needRing(t)
			}
			looptest.Run(t, func(p *proc.Proc) { f(rig{t, p, dir, b}) })
		})
	}
}

// needRing skips even in CI, whose container may forbid io_uring.
func needRing(t *testing.T) {
	f, err := aio.Open(t.Context(), filepath.Join(testenv.TempDir(t), "f"), os.O_CREATE, 0o600, aio.WithBackend(aio.Ring))
	if errors.Is(err, errors.ErrUnsupported) {
		t.Skip(err)
	}
	ok(t, err)
	ok(t, f.Close())
}

func simRoot(t *testing.T, f func(r rig)) proc.Func {
	return func(p *proc.Proc) error {
		ok(t, aio.MkdirAll(p, "/data", 0o700))
		f(rig{t, p, "/data", aio.Sim})
		return nil
	}
}

func simulate(t *testing.T, f func(r rig), opts ...sim.Option) {
	sim.Test(t, simRoot(t, f), append(opts, sim.WithLeakCheck())...)
}

func (r rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r rig) tryOpen(name string, flag int, opts ...aio.Option) (*aio.File, error) {
	return aio.Open(r.p, r.path(name), flag, 0o600, append(opts, aio.WithBackend(r.backend))...)
}

// open leaves the closing to the loop's end.
func (r rig) open(name string, opts ...aio.Option) *aio.File {
	r.t.Helper()
	f, err := r.tryOpen(name, os.O_RDWR|os.O_CREATE, opts...)
	ok(r.t, err)
	if r.backend != aio.Auto {
		looptest.Equal(r.t, f.Backend(), r.backend)
	}
	return f
}

func (r rig) write(f *aio.File, data []byte, off int64) {
	r.t.Helper()
	n, err := f.WriteAt(r.p, data, off)
	ok(r.t, err)
	looptest.Equal(r.t, n, len(data))
}

func (r rig) contents(name string) string {
	r.t.Helper()
	f := r.open(name)
	defer f.Close()
	size, err := f.Size(r.p)
	ok(r.t, err)
	data := make([]byte, size)
	_, err = f.ReadAt(r.p, data, 0)
	ok(r.t, err)
	return string(data)
}

func (r rig) next() aio.Completion {
	r.t.Helper()
	return looptest.Recv[aio.Completion](r.t, r.p)
}

func (r rig) wait(pid proc.PID) { ok(r.t, pid.Wait(context.WithoutCancel(r.p))) }

func noise(seed byte, n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data)
	return data
}
