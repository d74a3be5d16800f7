package main

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/goxtc/goxtc/examples/internal/kaka/wire"
	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/xtc"
)

func TestFailureKeepsItsKind(t *testing.T) {
	for cause, want := range map[error]byte{io.EOF: 1, xtc.ErrInvalid: 2, errors.ErrUnsupported: 3, wal.ErrFailed: 4} {
		reply := wire.Failure(fmt.Errorf("wrapped: %w", cause))
		looptest.Equal(t, reply[1], want)
		_, err := wire.ParseReply(reply)
		if want == 1 {
			cause = wire.ErrUnavailable
		}
		is(t, err, cause)
	}
}

func FuzzRequest(f *testing.F) {
	f.Add(wire.Request{Op: wire.Fetch, Partition: 2, From: 9}.Encode())
	f.Add(append(wire.Request{Op: wire.Produce}.Encode(), wal.Header(nil)...))
	f.Fuzz(func(t *testing.T, frame []byte) {
		r, err := wire.ParseRequest(frame)
		if err != nil {
			looptest.Equal(t, errors.Is(err, xtc.ErrInvalid) || errors.Is(err, errors.ErrUnsupported), true)
			return
		}
		rest, same := bytes.CutPrefix(frame, r.Encode())
		looptest.Equal(t, same && (r.Op == wire.Produce || len(rest) == 0), true)
	})
}

func FuzzReply(f *testing.F) {
	f.Add(wire.Success(1, 2))
	f.Add(wire.Failure(wal.ErrFailed))
	f.Fuzz(func(t *testing.T, frame []byte) {
		var first, end uint64
		if rest, err := wire.ParseReply(frame, &first, &end); err == nil {
			looptest.Equal(t, string(wire.Success(first, end))+string(rest), string(frame))
		}
	})
}
