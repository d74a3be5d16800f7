package aio

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
)

// A caller that gives its place back must not strand what queued meanwhile.
func TestBorrowedPlaceIsBoundedAndPassedOn(t *testing.T) {
	f, err := Open(t.Context(), filepath.Join(testenv.TempDir(t), "f"), os.O_RDWR|os.O_CREATE, 0o600, WithBackend(Pool))
	looptest.OK(t, err)
	defer f.Close()
	write := func(off int64) *request {
		r := &request{Completion: Completion{File: f, Op: Write, Offset: off}}
		looptest.OK(t, r.prepare([][]byte{{1}}))
		return r
	}
	p, own, queued := &pool{workers: poolSize}, write(0), write(1)
	looptest.Equal(t, p.runInline(own), false)
	p.submit(queued)
	p.workers--
	looptest.Equal(t, p.runInline(own) && own.done.Load(), true)
	for end := time.Now().Add(looptest.Patience); !queued.done.Load(); time.Sleep(time.Millisecond) {
		looptest.Equal(t, time.Now().Before(end), true)
	}
}
