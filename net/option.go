package xnet

import (
	"fmt"
	"math"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultMaxFrame     = 16 << 20
	defaultCloseTimeout = 5 * time.Second
	defaultPumpBytes    = 4 << 20
	maxPumpBytes        = 1 << 30
)

// An Option configures a connection, or each one that a listener accepts.
type Option func(*config)

// A config is shared by connections and never changes once it is made.
type config struct {
	maxFrame     int
	maxFDs       int
	sendQueue    int
	pumpBytes    int
	closeTimeout time.Duration // zero unless it was given
	limits       limits
	budget       *budget               // set for accepted connections
	zeroCopy     *zeroCopyConfig       // or nil
	ring         *transport.SharedRing // or nil
	sim          *core.Loop            // set if the network is simulated
}

// WithMaxFrame limits the payload of a frame, sent or received, to n bytes,
// from 1 to 2 GiB - 1. The default is 16 MiB.
func WithMaxFrame(n int) Option { return func(c *config) { c.maxFrame = n } }

// WithSendQueue makes [Conn.SendFrameOwned] and [Conn.WriteOwned] wait while n
// bytes are queued, or one buffer for each 256 of n. A queue that is not full
// admits a buffer of any size. The default is 1 MiB, and so 4096 buffers.
func WithSendQueue(n int) Option { return func(c *config) { c.sendQueue = n } }

// WithPumpBytes makes a pump stop reading while its unreceived messages keep n bytes
// alive, from 1 to 1 GiB. One that is under the limit delivers a frame of any size. The
// default is 4 MiB.
func WithPumpBytes(n int) Option { return func(c *config) { c.pumpBytes = n } }

// WithCloseTimeout limits how long [Conn.Close] waits for queued frames to be written,
// and then how long the socket stays open for the peer to get them. By default both go on
// while the peer reads.
func WithCloseTimeout(d time.Duration) Option {
	return func(c *config) { c.closeTimeout = max(d, 1) }
}

func newConfig(opts []Option) (*config, error) {
	c := &config{maxFrame: defaultMaxFrame, sendQueue: maxQueuedBytes, pumpBytes: defaultPumpBytes}
	for _, o := range opts {
		if o != nil {
			o(c)
		}
	}
	if z := c.zeroCopy; z != nil && z.threshold < 0 {
		return c, errs.Invalidf("xnet: zero-copy threshold %d is negative", z.threshold)
	}
	if c.maxFDs < 0 || c.maxFDs > maxFDs {
		return c, errs.Invalidf("xnet: descriptor limit %d is not from 0 to %d", c.maxFDs, maxFDs)
	}
	if c.maxFrame < 1 || c.maxFrame > math.MaxInt32 {
		return c, errs.Invalidf("xnet: frame limit %d is not from 1 to %d", c.maxFrame, math.MaxInt32)
	}
	if c.sendQueue < 1 {
		return c, errs.Invalidf("xnet: send queue limit %d is less than 1", c.sendQueue)
	}
	if c.pumpBytes < 1 || c.pumpBytes > maxPumpBytes {
		return c, errs.Invalidf("xnet: pump limit of %d bytes is not from 1 to %d", c.pumpBytes, maxPumpBytes)
	}
	return c, c.limits.check()
}

// forAccepted adds the defaults of connections that a stranger may have made.
func (c *config) forAccepted() {
	c.limits.forAccepted()
	c.budget = &budget{limit: math.MaxInt} // a Server has one with a real limit
}

func (c *config) limitsFrames() bool { return c.limits.has(readLimit) || c.limits.has(stallLimit) }
func (c *config) limitsWrites() bool { return c.limits.has(writeLimit) || c.limits.has(idleLimit) }

func tooLarge(size uint64, limit int) error {
	return fmt.Errorf("xnet: frame of %d bytes, limit %d: %w", size, limit, xtc.ErrTooLarge)
}
