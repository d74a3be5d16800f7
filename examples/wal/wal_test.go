package wal

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func syncs(tb testing.TB, p *proc.Proc, log proc.PID) (n int) {
	ok(tb, svr.Inspect(p, log, func(w *writer) { n = w.syncs }))
	return n
}

func (r rig) queue(log proc.PID, n int) (calls []svr.Future[uint64]) {
	for i := range n {
		calls = append(calls, Append.Go(r.p, log, Batch(fmt.Append(nil, i))))
	}
	return calls
}

func (r rig) wantInOrder(calls []svr.Future[uint64]) {
	for i, call := range calls {
		index, err := call.Wait(r.p)
		ok(r.t, err)
		looptest.Equal(r.t, index, uint64(i))
	}
}

func TestWaitingAppendsShareASync(t *testing.T) {
	simulate(t, func(r rig) {
		log := r.start(Log{Dir: "d"})
		before := syncs(t, r.p, log)
		r.wantInOrder(r.queue(log, 256))
		looptest.Equal(t, syncs(t, r.p, log)-before, 1)
	}, sim.WithSeeds(3))
}

func TestDrainCommitsWhatWasAccepted(t *testing.T) {
	simulate(t, func(r rig) {
		log := r.start(Log{Dir: "d"})
		calls := r.queue(log, 10)
		r.stop(log)
		r.wantInOrder(calls)
		sim.CrashDisk(r.p)
		looptest.Equal(t, len(r.all(r.start(Log{Dir: "d"}))), 10)
	}, sim.WithSeeds(10), sim.WithDiskLoss(1))
}

func TestLocateFindsEveryRecord(t *testing.T) {
	simulate(t, func(r rig) {
		spec, rng := Log{Dir: "d", SegmentSize: 1500 << 10}, sim.Rand(r.p)
		log := r.start(spec)
		var want []string
		for i := range 60 {
			size := rng.IntN(50 << 10)
			if i == 20 {
				size = MaxRecord
			}
			want = append(want, strings.Repeat(string(rune('A'+i)), size))
			r.append(log, want[i])
		}
		for i := range want {
			if !testenv.Race || i%10 == 0 {
				looptest.Equal(t, r.from(log, uint64(i))[0], want[i])
			}
		}
		r.stop(log)
		log = r.start(spec)
		r.want(r.all(log), want...)
		_, err := Locate.Call(r.p, log, 61)
		is(t, err, xtc.ErrInvalid)
	})
}

func TestBadInputChangesNothing(t *testing.T) {
	simulate(t, func(r rig) {
		for _, spec := range []Log{{}, {Dir: "d", SegmentSize: -1}, {Dir: "d", SegmentSize: 1 << 40}} {
			_, err := spec.Start(r.p)
			is(t, err, xtc.ErrInvalid)
		}
		log := r.start(Log{Dir: "d"})
		_, err := Log{Dir: "d"}.Start(r.p)
		is(t, err, aio.ErrLocked)
		good, huge := golden(t)[28:41], make([]byte, MaxRecord+1)
		for _, bad := range [][]byte{
			nil, good[:12], slices.Concat(good, []byte{0}), slices.Concat(good[:12], []byte("?")),
			golden(t)[28:73], // with a seal
			slices.Concat(Header(huge), huge),
		} {
			_, err = Append.Call(r.p, log, xtc.Clone(bad))
			is(t, err, xtc.ErrInvalid)
		}
		_, err = Append.Call(r.p, log, Batch(huge[1:], huge[1:]))
		is(t, err, xtc.ErrTooLarge)
		looptest.Equal(t, r.append(log, "first"), 0)
	})
}

// After a failed sync the data can still be read but will never be saved. A log that
// trusted it would build on a hole, which the crash at the end would show.
func TestGoesOnAfterFailedWritesAndSyncs(t *testing.T) {
	failedSyncs := 0
	simulate(t, func(r rig) {
		spec, rng := Log{Dir: "d", SegmentSize: 1000}, sim.Rand(r.p)
		start := func() proc.PID {
			for {
				log, err := spec.Start(r.p)
				if err == nil {
					return log
				}
				is(t, err, syscall.EIO)
			}
		}
		log := start()
		acked := map[uint64]string{}
		for i := range 30 {
			record := fmt.Sprint(i, strings.Repeat("x", rng.IntN(600)))
			index, err := tryAppend(r.p, log, record)
			if err == nil {
				acked[index] = record
				continue
			}
			is(t, err, ErrFailed, syscall.EIO)
			if e, _ := errors.AsType[*fs.PathError](err); e != nil && e.Op == "datasync" {
				failedSyncs++
			}
			if fate := rng.IntN(6); fate < 2 { // a restart, with or without a power cut
				if fate == 0 {
					sim.CrashDisk(r.p)
				}
				log.Kill()
				ok(t, log.Wait(r.p))
				log = start()
			}
		}
		sim.Calm(r.p)
		acked[r.append(log, "the disk is well")] = "the disk is well"
		sim.CrashDisk(r.p)
		r.stop(log)
		got := r.all(r.start(spec))
		for index, record := range acked {
			looptest.Equal(t, got[index], record)
		}
	}, sim.WithSeeds(60), sim.WithDiskErrors(0.07), sim.WithDiskLoss(0.5), sim.WithDiskTearing(0.5), sim.WithDiskLatency(time.Millisecond))
	if failedSyncs == 0 {
		t.Error("no seed failed a sync")
	}
}

// The disk fills at each point of a write: in a record, a seal, a new segment or its tip.
func TestRecoversOnceAFullDiskHasRoom(t *testing.T) {
	for room := 90; room < 400; room += 7 {
		simulate(t, func(r rig) {
			r.writeFile("ballast", make([]byte, 1000))
			spec := Log{Dir: "d", SegmentSize: 100}
			log := r.start(spec)
			var acked []string
			for refusals := 0; refusals < 3; {
				record := fmt.Sprint("record ", len(acked))
				if _, err := tryAppend(r.p, log, record); err == nil {
					acked = append(acked, record)
				} else {
					is(t, err, ErrFailed, syscall.ENOSPC)
					refusals++
				}
			}
			r.want(r.all(log), acked...)
			ok(t, aio.Remove(r.p, "ballast"))
			looptest.Equal(t, r.append(log, "room again"), uint64(len(acked)))
			sim.CrashDisk(r.p)
			r.stop(log)
			r.want(r.all(r.start(spec)), append(acked, "room again")...)
		}, sim.WithDiskCapacity(int64(1000+room)), sim.WithDiskLoss(1))
	}
}

func TestBatchThatDoesNotFitTakesNoRoom(t *testing.T) {
	simulate(t, func(r rig) {
		log := r.start(Log{Dir: "d"})
		_, err := tryAppend(r.p, log, "whole, but refused", strings.Repeat("x", 1000))
		is(t, err, ErrFailed, syscall.ENOSPC)
		looptest.Equal(t, len(r.readFile(firstFile)), segHeaderLen)
		r.append(log, "fits")
		r.stop(log)
		r.want(r.all(r.start(Log{Dir: "d"})), "fits")
	}, sim.WithDiskCapacity(500))
}
