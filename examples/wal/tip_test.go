package wal

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/sim"
)

func TestLostEndIsNoTornTail(t *testing.T) {
	simulate(t, func(r rig) {
		whole := golden(t)
		r.plant(whole[:segHeaderLen])
		log := r.start(Log{Dir: "d"})
		r.append(log, "alpha", "")
		r.append(log, "omega")
		log.Kill()
		_ = log.Wait(r.p) // it reports the kill
		for size := segHeaderLen; size < goldenEnds[2]; size++ {
			entry, _ := slices.BinarySearch(goldenStarts, size+1)
			r.writeFile(firstFile, whole[:size])
			r.wantDamage(firstFile, goldenStarts[entry-1])
		}
		r.writeFile(firstFile, slices.Concat(whole[:41], make([]byte, len(whole)-41)))
		r.wantDamage(firstFile, 41)
		r.writeFile(firstFile, newSegment("", 7, 0).header())
		r.wantDamage(firstFile, 0)

		r.writeFile(firstFile, whole[:goldenEnds[2]]) // only a seal is gone
		r.want(r.all(r.start(Log{Dir: "d"})), goldenRecords...)
	})
}

func TestDeletedLastSegmentIsNoticed(t *testing.T) {
	simulate(t, func(r rig) {
		log := r.start(Log{Dir: "d", SegmentSize: 1})
		r.append(log, "in the first")
		r.append(log, "in the second")
		sim.CrashDisk(r.p)
		r.stop(log)
		second := filepath.Join("d", segmentName(1))
		for _, file := range []string{second, firstFile} {
			ok(t, aio.Remove(r.p, file))
			r.wantRefusal(second, 0)
		}
	}, sim.WithDiskLoss(1))
}

func TestTipIsRebuiltOrReported(t *testing.T) {
	simulate(t, func(r rig) {
		r.plant(golden(t))
		r.stop(r.start(Log{Dir: "d"}))
		sim.CrashDisk(r.p)
		whole := r.readFile(tipFile)
		r.writeFile(firstFile, golden(t)[:73])
		r.wantDamage(firstFile, 73)

		r.writeFile(firstFile, golden(t))
		for at := 8; at < len(whole); at++ {
			flipped := slices.Clone(whole)
			flipped[at] ^= 0x10
			if r.writeFile(tipFile, flipped); at < segHeaderLen {
				r.wantDamage(tipFile, 0)
				continue
			}
			r.stop(r.start(Log{Dir: "d"})) // a crash may tear the seal
			r.want([]string{string(r.readFile(tipFile))}, string(whole))
		}
	}, sim.WithDiskLoss(1))
}
