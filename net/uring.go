package xnet

import (
	"errors"
	"fmt"

	"github.com/goxtc/goxtc/internal/transport"
)

// WithIOUring makes a TCP connection receive through io_uring. Together with
// [WithZeroCopy], it also lends payloads with SEND_ZC instead of MSG_ZEROCOPY.
// It needs Linux 6.0. Wherever it cannot be used the connection works as usual,
// and [Conn.IOUring] says why. Measure before choosing it: see docs/zerocopy.md.
//
// All connections that are given the same Option value share one ring, which
// has a thread of its own while any of them uses it. From its first read on,
// each uses one more descriptor and 128 KiB of buffers, and reads that far ahead.
func WithIOUring() Option {
	shared := new(transport.SharedRing)
	return func(c *config) { c.ring = shared }
}

var errNoRing = errors.New("xnet: io_uring is off: WithIOUring was not given")

// IOUring returns nil if c receives through io_uring, and otherwise says why
// not. The error matches [errors.ErrUnsupported] if the system or the stream
// cannot do it. A lack of memory or descriptors shows after the first read.
func (c *Conn) IOUring() error {
	if c.cfg.ring == nil {
		return errNoRing
	}
	if err := c.io.RingErr(); err != nil {
		return fmt.Errorf("xnet: io_uring is off: %w", err)
	}
	return nil
}
