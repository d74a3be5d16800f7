package aio_test

import (
	"os"
	"testing"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

func (r rig) wantLocked(name string) {
	r.t.Helper()
	_, err := r.tryOpen(name, os.O_RDWR, aio.WithLock())
	is(r.t, err, aio.ErrLocked)
}

func TestLockHasOneHolder(t *testing.T) {
	each(t, func(r rig) {
		f := r.open("f", aio.WithLock())
		r.write(f, []byte("kept"), 0)
		ok(r.t, f.Sync(r.p))
		r.wantLocked("f")
		_, err := r.tryOpen("f", os.O_RDWR|os.O_TRUNC, aio.WithLock())
		is(r.t, err, xtc.ErrInvalid)
		looptest.Equal(r.t, r.contents("f"), "kept")
		r.wantLocked("f") // closing those others did not free it
		ok(r.t, f.Close())
		r.open("f", aio.WithLock())
	})
}

func TestCrashFreesALock(t *testing.T) {
	simulate(t, func(r rig) {
		old := r.open("f", aio.WithLock())
		sim.CrashDisk(r.p)
		r.open("f", aio.WithLock())
		ok(r.t, old.Close())
		r.wantLocked("f")
	}, sim.WithSeeds(1))
}
