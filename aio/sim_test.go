package aio_test

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/xtc"
)

// outcomes lists what f returns over many seeds, sorted and without repeats.
func outcomes(t *testing.T, f func(r rig) string, opts ...sim.Option) string {
	var all []string
	simulate(t, func(r rig) { all = append(all, f(r)) }, append(opts, sim.WithSeeds(60))...)
	slices.Sort(all)
	return strings.Join(slices.Compact(all), "|")
}

// durable returns a file whose name survives a crash.
func (r rig) durable(name string) *aio.File {
	f := r.open(name)
	for aio.SyncDir(r.p, r.dir) != nil {
		continue
	}
	return f
}

func TestCrashLosesOnlyTheUnsynced(t *testing.T) {
	run := func(r rig) string {
		f := r.durable("f")
		r.write(f, []byte("s--"), 0)
		ok(t, f.Datasync(r.p))
		r.write(f, []byte("a"), 1)
		r.write(f, []byte("b"), 2)
		sim.CrashDisk(r.p)
		is(t, f.Sync(r.p), syscall.EIO)
		return r.contents("f")
	}
	looptest.Equal(t, outcomes(t, run), "sab")
	looptest.Equal(t, outcomes(t, run, sim.WithDiskLoss(0.5)), "s--|s-b|sa-|sab")
}

func TestCrashTearsAtSectors(t *testing.T) {
	looptest.Equal(t, outcomes(t, func(r rig) string {
		f := r.durable("f")
		r.write(f, []byte("----"), 510)
		ok(t, f.Sync(r.p))
		r.write(f, []byte("abcd"), 510)
		sim.CrashDisk(r.p)
		return r.contents("f")[510:]
	}, sim.WithDiskTearing(1)), "----|--cd|ab--|abcd")
}

func TestSyncOwesNothingToWritesInFlight(t *testing.T) {
	looptest.Equal(t, outcomes(t, func(r rig) string {
		f := r.durable("f")
		ok(t, f.StartSync(r.p, 0))
		r.write(f, []byte("late"), 0)
		ok(t, r.next().Err)
		sim.CrashDisk(r.p)
		return r.contents("f")
	}, sim.WithDiskLoss(1), sim.WithDiskLatency(time.Second)), "")
}

func TestCrashAndRename(t *testing.T) {
	replace := func(syncFile, syncDir bool) string {
		return outcomes(t, func(r rig) string {
			old := r.durable("f")
			r.write(old, []byte("old"), 0)
			ok(t, old.Sync(r.p))
			f := r.open("tmp")
			if r.write(f, []byte("new"), 0); syncFile {
				ok(t, f.Sync(r.p))
			}
			if ok(t, aio.Rename(r.p, r.path("tmp"), r.path("f"))); syncDir {
				ok(t, aio.SyncDir(r.p, r.dir))
			}
			sim.CrashDisk(r.p)
			return r.contents("f")
		}, sim.WithDiskLoss(0.3))
	}
	looptest.Equal(t, replace(true, true), "new")
	looptest.Equal(t, replace(true, false), "new|old")
	looptest.Equal(t, replace(false, true), "|new")
}

func TestFailedSync(t *testing.T) {
	looptest.Equal(t, outcomes(t, func(r rig) string {
		f := r.durable("f")
		if _, err := f.WriteAt(r.p, []byte("x"), 0); err != nil {
			is(t, err, syscall.EIO)
			return "unwritten"
		}
		failed := f.Sync(r.p) != nil
		sim.Calm(r.p)
		looptest.Equal(t, errors.Is(f.Sync(r.p), syscall.EIO), failed)
		looptest.Equal(t, r.contents("f"), "x")
		ok(t, r.open("f").Sync(r.p))
		sim.CrashDisk(r.p)
		return fmt.Sprint(failed, ":", r.contents("f"))
	}, sim.WithDiskErrors(0.4)), "false:x|true:|unwritten")
}

func TestSyncedWriteSavesOnlyItself(t *testing.T) {
	looptest.Equal(t, outcomes(t, func(r rig) string {
		r.write(r.durable("f"), []byte("lost"), 0)
		f, err := r.tryOpen("f", os.O_WRONLY|os.O_SYNC)
		ok(t, err)
		r.write(f, []byte("s"), 0)
		sim.CrashDisk(r.p)
		return r.contents("f")
	}, sim.WithDiskLoss(1)), "s")
}

func TestNoSyncOvertakesAFailedOne(t *testing.T) {
	looptest.Equal(t, outcomes(t, func(r rig) string {
		f := r.open("f")
		ok(t, f.StartSync(r.p, 0))
		ok(t, f.StartDatasync(r.p, 1))
		var failed [2]bool
		for range failed {
			c := r.next()
			failed[c.Tag] = c.Err != nil
		}
		return fmt.Sprint(failed)
	}, sim.WithDiskErrors(0.4), sim.WithDiskLatency(time.Second)), "[false false]|[false true]|[true true]")
}

func TestFullDisk(t *testing.T) {
	simulate(t, func(r rig) {
		f, g := r.open("f"), r.open("g")
		ok(t, f.StartWrite(r.p, xtc.Alloc(150), 0, 0))
		c := r.next()
		defer c.Release()
		is(t, c.Err, syscall.ENOSPC)
		looptest.Equal(t, c.N, 100)
		r.write(f, c.Buf.Bytes()[:100], 0)
		ok(t, aio.Remove(r.p, r.path("f")))
		is(t, g.Truncate(r.p, 1), syscall.ENOSPC) // f is still open
		ok(t, f.Close())
		r.write(g, c.Buf.Bytes()[:100], 0)
	}, sim.WithDiskCapacity(100), sim.WithSeeds(3))
}

func TestKillWaitsForTheOperation(t *testing.T) {
	simulate(t, func(r rig) {
		f, wrote := r.open("f"), 0
		pid := looptest.Start(t, r.p, proc.Func(func(p *proc.Proc) (err error) {
			wrote, err = f.WriteAt(p, []byte("whole"), 0)
			return err
		}))
		sim.Settle(r.p)
		looptest.Equal(t, wrote, 0)
		pid.Kill()
		r.wait(pid)
		looptest.Equal(t, wrote, 5)
		ok(t, f.StartWrite(r.p, xtc.Alloc(1), 0, 0)) // outlives the loop, and is no leak
	}, sim.WithDiskLatency(24*time.Hour), sim.WithSeeds(10))
}

func TestFaultsReplay(t *testing.T) {
	trace := func(seed uint64) string {
		var log strings.Builder
		simulate(t, func(r rig) {
			f := r.durable("f")
			for i := range 20 {
				ok(t, f.StartWrite(r.p, xtc.Clone(noise(byte(i), 900)), int64(i*300), uint64(i)))
			}
			for i := range 20 {
				if i == 12 {
					sim.CrashDisk(r.p)
				}
				c := r.next()
				fmt.Fprintln(&log, c.Tag, c.N, c.Err, time.Now())
				c.Release()
			}
			sim.Calm(r.p)
			log.WriteString(r.contents("f"))
		}, sim.WithSeed(seed), sim.WithDiskLatency(3), sim.WithDiskShortIO(0.4), sim.WithDiskErrors(0.1),
			sim.WithDiskLoss(0.2), sim.WithDiskTearing(0.3), sim.WithDelays(0.2, 2))
		return log.String()
	}
	for seed := range uint64(20) {
		if first := trace(seed); first != trace(seed) || first == trace(seed+1) {
			t.Errorf("seed %d does not decide the run", seed)
		}
	}
}

func TestBadDiskOptions(t *testing.T) {
	for _, opt := range []sim.Option{
		sim.WithDiskLatency(-1), sim.WithDiskShortIO(2), sim.WithDiskErrors(-1),
		sim.WithDiskCapacity(-1), sim.WithDiskLoss(2), sim.WithDiskTearing(2),
	} {
		is(t, sim.Check(t, func(*proc.Proc) error { return nil }, opt), xtc.ErrInvalid)
	}
}
