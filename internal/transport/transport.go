// Package transport does the I/O of an xnet.Conn. [New] chooses one of four ways, once:
//
//   - a stream uses the Read and Write of any net.Conn, which block a goroutine. It serves TLS,
//     simulated sockets, and all sockets outside Linux.
//   - a plain socket makes non-blocking system calls through package poll.
//   - a zero-copy socket is a plain one that can also lend with MSG_ZEROCOPY.
//   - a ring socket receives through io_uring, and can lend with SEND_ZC.
//
// To lend a Buf is to let the kernel send from its memory. The kernel reads it until the
// peer has acknowledged the bytes, and then reports a completion. Memory that was reused any
// earlier, through the pool or the collector, would change what is on the wire.
//
// The errors that users see begin with "xnet".
package transport

import (
	"errors"
	"net"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/poll"
)

// BlockSize is the size of the buffers that io_uring reads into.
const BlockSize = 16 << 10

// A Transport moves the bytes of one connection. It has one reader and one writer at a time.
//
// A method that takes a Blocker calls it before each wait. If that is nil, it gives
// poll.ErrAgain rather than wait, which only a NonBlocking transport can do.
type Transport interface {
	// NonBlocking says whether the transport can work without a goroutine of its own.
	NonBlocking() bool

	// Read reads once into p, which must not be empty.
	Read(p []byte, b poll.Blocker) (int, error)
	// Fill reads once into in. If more is false, the read has emptied the socket, subject to
	// what poll.Watcher says of short reads.
	Fill(in Input, b poll.Blocker) (n int, more bool, err error)
	// Watch has w told of input, until Unwatch. The reader calls both. It calls poller only if
	// it needs one.
	Watch(w poll.Watcher, poller func() (*poll.Poller, error)) error
	Unwatch()

	// Write writes all of vec, and may change its elements. None may be empty.
	Write(vec [][]byte, b poll.Blocker) (int, error)
	// Lender returns nil unless zero copy was asked for, on a TCP socket on Linux.
	Lender() Lender

	// Socket returns the socket, if the connection's bytes are that socket's own.
	Socket() (syscall.RawConn, error)
	// SpliceSource is Socket for a reader, which also needs that nothing reads ahead of it.
	SpliceSource() (syscall.RawConn, error)
	// WithWriteSocket calls f with a socket that takes the connection's bytes, or says why there
	// is none. Unlike Socket, it works under kernel TLS, and may wait for the handshake.
	WithWriteSocket(f func(syscall.RawConn) error) error

	// RingErr says why the transport does not receive through io_uring, or nil if it does.
	RingErr() error

	// OnReadDeadline must be told of each read deadline that the net.Conn gets.
	OnReadDeadline(t time.Time)
	// OnClose is called once, before the net.Conn is closed. It does not wait for completions.
	OnClose()
}

// An Input is the reader's buffer. A transport either reads into it or gives it a block.
type Input interface {
	// Space returns where the next bytes go, and Filled says how many did.
	Space() []byte
	Filled(n int)
	// Missing returns how many bytes an unfinished frame needs next, or 0 if there is none.
	Missing() int
	// Adopt takes over a block whose bytes from start to end come next. Missing must be 0.
	Adopt(block buf.Buf, start, end int32)
}

// Fill is Transport.Fill for a transport that can only copy into in, with read.
func Fill(in Input, read func(p []byte) (int, error)) (n int, more bool, err error) {
	p := in.Space()
	n, err = read(p)
	in.Filled(n)
	return n, n == len(p), err
}

// A Lender lends Bufs to the kernel. Only the transport's writer uses Ready, Lend and Hold.
type Lender interface {
	// Ready says whether another Buf should be lent rather than copied.
	Ready() bool
	// Lend is like Transport.Write. It lends the last piece, which is part of the Buf
	// that Hold is given next, and copies the others, which may be reused at once.
	Lend(vec [][]byte, b poll.Blocker) (int, error)
	// Hold releases b once the kernel has no use for it. It does not block, and
	// may follow OnClose.
	Hold(b buf.Buf)
	Stats() LendStats
}

// ErrCopied is why a Lender turns itself off on a route that cannot lend pages.
var ErrCopied = errors.New("the kernel copies on this route")

// LendStats is a Lender's state. xnet.ZeroCopyStats describes the fields.
type LendStats struct {
	Err                   error
	Sent, Copied, Refused uint64
	Held                  int
}

// LendLimits are a Lender's limits.
type LendLimits struct {
	// MaxHeld is the number of held bytes from which Ready says no.
	MaxHeld int
	// MaxCopied is how many sends the kernel may copy after all, before the Lender turns
	// itself off with ErrCopied.
	MaxCopied uint64
	// Linger is how long the peer may take nothing, after OnClose, before the
	// connection is dropped to get the Bufs back.
	Linger time.Duration
}

// A Config says what a connection asks for. New falls back to what the system can do.
type Config struct {
	Lend  *LendLimits // nil for no zero copy
	Ring  *SharedRing // nil for no io_uring
	Pacer Pacer
}

// New returns the transport for nc.
func New(nc net.Conn, cfg Config) Transport {
	// Only these very types: one that embeds them may have its own Read or Write.
	switch nc.(type) {
	case *net.TCPConn, *net.UnixConn:
		return newSocket(nc, cfg)
	}
	return &stream{nc: nc, pacer: cfg.Pacer}
}
