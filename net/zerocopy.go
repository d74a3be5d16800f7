package xnet

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/goxtc/goxtc/internal/transport"
)

const (
	defaultZeroCopyThreshold = 64 << 10
	maxLentBytes             = 16 << 20
	lentLinger               = time.Minute
)

type zeroCopyConfig struct {
	threshold int
	transport.LendLimits
}

// WithZeroCopy makes [Conn.SendFrameOwned] lend payloads of at least threshold
// bytes to the kernel, with MSG_ZEROCOPY, instead of having them copied. A
// threshold of 0 means 64 KiB. It needs Linux and a TCP socket, and pays only
// between real hosts. Wherever it cannot be used the same bytes are sent by
// copying, and [Conn.ZeroCopy] says why.
//
// A lent Buf is released when the peer has acknowledged it, even after Close.
// If the peer takes nothing for a minute once the socket is closed, it is dropped. While
// 16 MiB are held, further payloads are copied. A connection that has lent a Buf
// uses two more descriptors.
func WithZeroCopy(threshold int) Option {
	return func(c *config) {
		c.zeroCopy = &zeroCopyConfig{
			threshold:  cmp.Or(threshold, defaultZeroCopyThreshold),
			LendLimits: transport.LendLimits{MaxHeld: maxLentBytes, MaxCopied: 1, Linger: lentLinger},
		}
	}
}

// ZeroCopyStats tells what [WithZeroCopy] has done for a connection.
type ZeroCopyStats struct {
	// Fallback is nil while zero copy is active, and otherwise says why it is off. It
	// matches [errors.ErrUnsupported] if the system, the stream or the route
	// cannot do it. A route is known only after the first completed send.
	Fallback error

	Sent    uint64 // bytes lent to the kernel
	Copied  uint64 // system calls whose lent bytes the kernel copied after all
	Refused uint64 // bytes copied for want of locked or socket memory (ENOBUFS)
	Held    int    // bytes of the sent Bufs that the kernel is still using
	_       struct{}
}

var errNoZeroCopy = errors.New("xnet: zero copy is off: WithZeroCopy was not given")

// ZeroCopy says whether zero copy is really active. It also works after Close.
func (c *Conn) ZeroCopy() ZeroCopyStats {
	zc := c.io.Lender()
	switch {
	case c.cfg.zeroCopy == nil:
		return ZeroCopyStats{Fallback: errNoZeroCopy}
	case zc == nil:
		return ZeroCopyStats{Fallback: fmt.Errorf("xnet: zero copy is off: it needs a TCP socket on Linux: %w", errors.ErrUnsupported)}
	}
	s := zc.Stats()
	c.mu.Lock()
	if c.closed { // its socket may be lingering
		s.Err = cmp.Or(s.Err, net.ErrClosed)
	}
	c.mu.Unlock()
	switch s.Err {
	case nil:
	case net.ErrClosed:
		s.Err = errClosed
	case transport.ErrCopied:
		s.Err = fmt.Errorf("xnet: zero copy is off: %w: %w", s.Err, errors.ErrUnsupported)
	default:
		s.Err = fmt.Errorf("xnet: zero copy is off: %w", s.Err)
	}
	return ZeroCopyStats{Fallback: s.Err, Sent: s.Sent, Copied: s.Copied, Refused: s.Refused, Held: s.Held}
}

// lendable says whether a payload of this size ends in q.zc's Hold.
func (q *sendQueue) lendable(size int) bool {
	return q.zc != nil && size >= q.c.cfg.zeroCopy.threshold
}
