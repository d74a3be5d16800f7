package wal

import (
	"context"
	"os"
	"testing"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var ok, is = looptest.OK, looptest.Is

// A rig is a process on the simulated disk.
type rig struct {
	t *testing.T
	p *proc.Proc
}

func simulate(t *testing.T, f func(r rig), opts ...sim.Option) {
	sim.Test(t, func(p *proc.Proc) error {
		f(rig{t, p})
		return nil
	}, append([]sim.Option{sim.WithSeeds(1), sim.WithLeakCheck()}, opts...)...)
}

func (r rig) start(l Log) proc.PID {
	r.t.Helper()
	return looptest.Start(r.t, r.p, l)
}

func (r rig) stop(log proc.PID) {
	log.Stop(nil)
	ok(r.t, log.Wait(r.p))
}

func tryAppend(ctx context.Context, log proc.PID, records ...string) (uint64, error) {
	var raw [][]byte
	for _, s := range records {
		raw = append(raw, []byte(s))
	}
	b := Batch(raw...)
	defer b.Release()
	return Append.Call(ctx, log, b)
}

func (r rig) append(log proc.PID, records ...string) uint64 {
	r.t.Helper()
	index, err := tryAppend(r.p, log, records...)
	ok(r.t, err)
	return index
}

func (r rig) readFile(name string) []byte {
	f, err := aio.Open(r.p, name, os.O_RDONLY, 0)
	ok(r.t, err)
	defer f.Close()
	size, err := f.Size(r.p)
	ok(r.t, err)
	data := make([]byte, size)
	_, err = f.ReadAt(r.p, data, 0)
	ok(r.t, err)
	return data
}

// plant makes data the first segment of the log in "d", which then has no tip.
func (r rig) plant(data []byte) {
	ok(r.t, aio.MkdirAll(r.p, "d", 0o700))
	_ = aio.Remove(r.p, tipFile) // if there is one
	r.writeFile(firstFile, data)
}

func (r rig) writeFile(name string, data []byte) {
	f, err := aio.Open(r.p, name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	ok(r.t, err)
	defer f.Close()
	_, err = f.WriteAt(r.p, data, 0)
	ok(r.t, err)
}

// from returns the records of the span that has index, from that one on.
func (r rig) from(log proc.PID, index uint64) (records []string) {
	span, err := Locate.Call(r.p, log, index)
	if ok(r.t, err); span.Len == 0 {
		return nil
	}
	looptest.Equal(r.t, span.Len < MaxBatch, true)
	raw, err := Records(r.readFile(span.File)[span.Offset:][:span.Len])
	ok(r.t, err)
	for _, b := range raw[index-span.First:] {
		records = append(records, string(b))
	}
	return records
}

func (r rig) all(log proc.PID) (all []string) {
	for more := r.from(log, 0); more != nil; more = r.from(log, uint64(len(all))) {
		all = append(all, more...)
	}
	return all
}

func (r rig) want(got []string, want ...string) {
	r.t.Helper()
	looptest.Equal(r.t, len(got), len(want))
	for i := range got {
		looptest.Equal(r.t, got[i], want[i])
	}
}
