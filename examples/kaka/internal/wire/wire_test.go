package wire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/xtc"
)

func TestFailureKeepsItsKind(t *testing.T) {
	for cause, want := range map[error]byte{io.EOF: 1, xtc.ErrInvalid: 2, errors.ErrUnsupported: 3, wal.ErrFailed: 4} {
		reply := Failure(fmt.Errorf("wrapped: %w", cause))
		looptest.Equal(t, reply[1], want)
		_, err := ParseReply(reply)
		looptest.Is(t, err, statuses[want])
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(Request{Op: Fetch, Partition: 2, From: 9}.Encode())
	f.Add(append(Request{Op: Produce}.Encode(), wal.Header(nil)...))
	f.Fuzz(func(t *testing.T, frame []byte) {
		r, err := ParseRequest(frame)
		if err != nil {
			looptest.Equal(t, errors.Is(err, xtc.ErrInvalid) || errors.Is(err, errors.ErrUnsupported), true)
			return
		}
		rest, same := bytes.CutPrefix(frame, r.Encode())
		looptest.Equal(t, same && (r.Op == Produce || len(rest) == 0), true)
	})
}

func FuzzReply(f *testing.F) {
	f.Add(Success(1, 2))
	f.Add(Failure(wal.ErrFailed))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var first, end uint64
		if rest, err := ParseReply(frame, &first, &end); err == nil {
			looptest.Equal(t, string(Success(first, end))+string(rest), string(frame))
		}
	})
}
