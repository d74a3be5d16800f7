// Package zerocopy sends Bufs on a TCP socket with Linux's MSG_ZEROCOPY.
//
// The kernel reads such bytes until the peer has acknowledged them, and then
// puts a completion on the socket's error queue. Memory that was reused any
// earlier, through the pool or the collector, would change what is on the wire.
package zerocopy

import (
	"errors"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/poll"
)

// ErrCopied is why a Sender turns itself off on a route that cannot lend pages.
var ErrCopied = errors.New("the kernel copies on this route")

// A Sender lends Bufs to the kernel. It stands in for its socket's RawConn,
// which no reader may use any more: completions would make its waits fail.
//
// One caller at a time uses Ready, Send and Hold.
type Sender interface {
	syscall.RawConn

	// Ready says whether another Buf should be lent rather than copied.
	Ready() bool
	// Send is like poll.Write. It lends the last piece, which is part of the Buf
	// that Hold is given next, and copies the others, which may be reused at once.
	Send(vec [][]byte, b poll.Blocker) (int, error)
	// Hold releases b once the kernel has no use for it. It does not block, and
	// may follow Close.
	Hold(b buf.Buf)

	// SetReadDeadline must be told of each read deadline that the socket gets.
	SetReadDeadline(t time.Time)
	Stats() Stats
	// Close comes before the socket's own. It does not wait for completions.
	Close()
}

// Stats is a Sender's state. Package xnet describes the fields.
type Stats struct {
	Err                   error
	Sent, Copied, Refused uint64
	Held                  int
}

// A Config has a Sender's limits.
type Config struct {
	// MaxHeld is the number of held bytes from which Ready says no.
	MaxHeld int
	// Linger is how long the peer may take nothing, after Close, before the
	// connection is dropped to get the Bufs back.
	Linger time.Duration
	// Persist ignores ErrCopied, so that tests can lend on loopback.
	Persist bool
}
