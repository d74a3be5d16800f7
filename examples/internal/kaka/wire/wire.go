// Package wire is kaka's protocol, which README.md describes. Each request is one
// frame and gets one reply.
package wire

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/examples/wal"
	"github.com/goxtc/goxtc/xtc"
)

// Version begins every frame. A request's body begins at HeadLen.
const (
	Version  = 1
	HeadLen  = 4
	MaxFrame = HeadLen + wal.MaxBatch
)

// The operations.
const (
	Produce = 'P'
	Fetch   = 'F'
)

var be = binary.BigEndian

// A Request is all of a request but the batch that follows a Produce.
type Request struct {
	Op        byte
	Partition uint16
	From      uint64 // of a Fetch
}

func (r Request) Encode() []byte {
	b := be.AppendUint16([]byte{Version, r.Op}, r.Partition)
	if r.Op == Fetch {
		b = be.AppendUint64(b, r.From)
	}
	return b
}

// ParseRequest leaves a batch for the log to check.
func ParseRequest(frame []byte) (r Request, err error) {
	if err := checkVersion(frame, HeadLen); err != nil {
		return r, err
	}
	r = Request{Op: frame[1], Partition: be.Uint16(frame[2:])}
	switch body := frame[HeadLen:]; {
	case r.Op == Fetch && len(body) == 8:
		r.From = be.Uint64(body)
	case r.Op != Produce:
		return r, fmt.Errorf("%w: no request has operation %q and %d bytes", xtc.ErrInvalid, r.Op, len(frame))
	}
	return r, nil
}

func checkVersion(frame []byte, least int) error {
	switch {
	case len(frame) > 0 && frame[0] != Version:
		return fmt.Errorf("protocol version %d where %d was expected: %w", frame[0], Version, errors.ErrUnsupported)
	case len(frame) < least:
		return fmt.Errorf("%w: a frame of %d bytes is too short", xtc.ErrInvalid, len(frame))
	}
	return nil
}

// ErrUnavailable is any failure that is not the request's fault nor the disk's.
var ErrUnavailable = errors.New("the partition is unavailable")

// statuses gives each status but 0, which is success, its error.
var statuses = []error{1: ErrUnavailable, 2: xtc.ErrInvalid, 3: errors.ErrUnsupported, 4: wal.ErrFailed}

// Success returns the start of a reply.
func Success(numbers ...uint64) []byte {
	b := []byte{Version, 0}
	for _, n := range numbers {
		b = be.AppendUint64(b, n)
	}
	return b
}

// Failure returns the reply that reports err.
func Failure(err error) []byte {
	status := len(statuses) - 1
	for status > 1 && !errors.Is(err, statuses[status]) {
		status--
	}
	return append([]byte{Version, byte(status)}, err.Error()...)
}

// ParseReply fills in the numbers of a success and returns what follows them.
func ParseReply(frame []byte, numbers ...*uint64) ([]byte, error) {
	if err := checkVersion(frame, 2); err != nil {
		return nil, err
	}
	status, body := int(frame[1]), frame[2:]
	if status >= len(statuses) {
		status = 1
	}
	if status != 0 {
		return nil, refusal{statuses[status], string(body)}
	}
	if err := checkVersion(frame, 2+8*len(numbers)); err != nil {
		return nil, err
	}
	for _, n := range numbers {
		*n, body = be.Uint64(body), body[8:]
	}
	return body, nil
}

type refusal struct {
	kind error
	text string
}

func (r refusal) Error() string { return fmt.Sprintf("the server says %q", r.text) }
func (r refusal) Unwrap() error { return r.kind }
