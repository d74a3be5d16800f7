package wal

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
)

var (
	firstFile = filepath.Join("d", "00000000000000000000.wal")
	tipFile   = filepath.Join("d", "tip")

	// The golden segment is a header, "alpha", "", a seal, "omega" and a seal.
	goldenRecords = []string{"alpha", "", "omega"}
	goldenStarts  = []int{0, 28, 41, 49, 73, 86}
	goldenEnds    = []int{41, 49, 86} // of the records
)

func golden(tb testing.TB) []byte {
	data, err := os.ReadFile("testdata/v1.wal")
	ok(tb, err)
	return data
}

func TestGoldenSegment(t *testing.T) {
	simulate(t, func(r rig) {
		r.plant(golden(t)[:segHeaderLen]) // for its random id
		log := r.start(Log{Dir: "d"})
		r.append(log, "alpha", "")
		r.append(log, "omega")
		r.stop(log)
		r.want(r.all(r.start(Log{Dir: "d"})), goldenRecords...)
		looptest.Equal(t, string(r.readFile(firstFile)), string(golden(t)))
		looptest.Equal(t, string(r.readFile(tipFile)), string(golden(t)[:segHeaderLen])+string(golden(t)[86:]))
	})
}

func TestTornTailIsCut(t *testing.T) {
	simulate(t, func(r rig) {
		try := func(data []byte, want []string) {
			r.plant(data)
			log := r.start(Log{Dir: "d"})
			looptest.Equal(t, r.append(log, "next"), uint64(len(want)))
			r.stop(log)
			looptest.Equal(t, bytes.Contains(r.readFile(firstFile), []byte("junk")), false)
			log = r.start(Log{Dir: "d"})
			r.want(r.all(log), append(slices.Clone(want), "next")...)
			r.stop(log)
		}
		whole := golden(t)
		for size := segHeaderLen; size <= len(whole); size++ {
			kept, _ := slices.BinarySearch(goldenEnds, size+1)
			try(whole[:size], goldenRecords[:kept])
		}
		junk := []byte(strings.Repeat("junk", 50))
		try(slices.Concat(whole, junk), goldenRecords)
		// An unsynced group with a hole, and after that a whole record.
		try(slices.Concat(whole, make([]byte, 512), Header(junk), junk), goldenRecords)
		// A torn record that holds another segment's seal, and this one's old seals.
		foreign := newSegment("", 7, 0).seal(100)
		try(slices.Concat(whole, Header(make([]byte, 999)), foreign, whole), goldenRecords)
	})
}

func (r rig) wantRefusal(file string, offset int) {
	r.t.Helper()
	_, err := Log{Dir: "d"}.Start(r.p)
	damage, found := errors.AsType[*DamageError](err)
	if !found || damage.File != file || damage.Offset != int64(offset) {
		r.t.Fatalf("got %v, want damage in %s at %d", err, file, offset)
	}
}

func (r rig) wantDamage(file string, offset int) {
	r.t.Helper()
	before := r.readFile(file)
	r.wantRefusal(file, offset)
	looptest.Equal(r.t, string(r.readFile(file)), string(before))
}

func TestDamageIsReportedAndKept(t *testing.T) {
	simulate(t, func(r rig) {
		whole := golden(t)
		for at := range len(whole) - sealLen {
			flipped := slices.Clone(whole)
			flipped[at] ^= 0x10
			for _, data := range [][]byte{flipped, slices.Concat(whole[:at], []byte("?"), whole[at:])} {
				if r.plant(data); at >= 4 && at < 8 {
					_, err := Log{Dir: "d"}.Start(r.p)
					is(t, err, errors.ErrUnsupported)
					continue
				}
				entry, _ := slices.BinarySearch(goldenStarts, at+1)
				r.wantDamage(firstFile, goldenStarts[entry-1])
			}
		}
		r.plant(slices.Concat(whole[:41], whole[49:])) // a whole record is gone
		r.wantDamage(firstFile, 41)
	})
}

func TestOnlyTheLastSegmentMayBeTorn(t *testing.T) {
	simulate(t, func(r rig) {
		r.plant(golden(t))
		log := r.start(Log{Dir: "d", SegmentSize: 1})
		r.append(log, "in the second")
		r.append(log, "in the third")
		r.stop(log)
		r.plant(golden(t)[:80])
		r.wantDamage(firstFile, 73)
		r.plant(golden(t)[:73])
		r.wantDamage(firstFile, 73)
		r.plant(golden(t))
		ok(t, aio.Remove(r.p, filepath.Join("d", segmentName(3))))
		r.wantDamage(firstFile, len(golden(t)))
		ok(t, aio.Remove(r.p, firstFile))
		r.wantRefusal(firstFile, 0)
	})
}

func FuzzSegment(f *testing.F) {
	f.Add(golden(f), true)
	f.Add(golden(f)[:80], true)
	f.Add(golden(f)[:80], false)
	f.Fuzz(func(t *testing.T, data []byte, last bool) {
		s, err := scan("f", data, 0, last)
		if damage, found := errors.AsType[*DamageError](err); found {
			looptest.Equal(t, damage.Offset <= int64(len(data)), true)
			return
		} else if err != nil {
			is(t, err, errors.ErrUnsupported)
			return
		}
		// What is kept is sound, and what is cut has no seal for a lost record.
		kept, cut := data[:s.end.off], data[s.end.off:]
		_, err = scan("f", kept, 0, false)
		ok(t, err)
		records, err := Records(kept[segHeaderLen:])
		ok(t, err)
		looptest.Equal(t, uint64(len(records)), s.end.index)
		looptest.Equal(t, len(cut) == 0 || last, true)
		for n := range uint64(4) {
			looptest.Equal(t, bytes.Contains(cut, s.seal(s.end.index+1+n)), false)
		}
	})
}

// Whatever Append lets in, recovery reads back.
func FuzzBatch(f *testing.F) {
	f.Add(golden(f)[28:49])
	f.Add(golden(f)[28:])
	f.Fuzz(func(t *testing.T, batch []byte) {
		if n, err := checkBatch(batch); err == nil {
			s, err := scan("f", slices.Concat(newSegment("", 1, 0).header(), batch), 0, false)
			ok(t, err)
			looptest.Equal(t, s.end.index, n)
		}
	})
}
