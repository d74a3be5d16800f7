package xnet

import (
	"fmt"
	"math"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultMaxFrame     = 16 << 20
	defaultCloseTimeout = 5 * time.Second
)

// An Option configures a connection, or each one that a listener accepts.
type Option func(*config)

// A config is shared by connections and never changes once it is made.
type config struct {
	maxFrame     int
	maxFDs       int
	sendQueue    int
	closeTimeout time.Duration
	limits       limits
	zeroCopy     *zeroCopyConfig // or nil
	ring         *sharedRing     // or nil
	sim          *core.Loop      // set if the network is simulated
}

// WithMaxFrame limits the payload of a frame, sent or received, to n bytes,
// from 1 to 2 GiB - 1. The default is 16 MiB.
func WithMaxFrame(n int) Option { return func(c *config) { c.maxFrame = n } }

// WithSendQueue makes [Conn.SendFrameOwned] and [Conn.WriteOwned] wait while n
// bytes are queued, or one buffer for each 256 of n. A queue that is not full
// admits a buffer of any size. The default is 1 MiB, and so 4096 buffers.
func WithSendQueue(n int) Option { return func(c *config) { c.sendQueue = n } }

// WithCloseTimeout limits how long [Conn.Close] waits for queued frames to be
// written. The default is 5 s.
func WithCloseTimeout(d time.Duration) Option { return func(c *config) { c.closeTimeout = d } }

// testHookConfig lets the tests run again with other defaults.
var testHookConfig Option

func newConfig(opts []Option) (*config, error) {
	c := &config{maxFrame: defaultMaxFrame, sendQueue: maxQueuedBytes, closeTimeout: defaultCloseTimeout}
	if testHookConfig != nil {
		testHookConfig(c)
	}
	for _, o := range opts {
		if o != nil {
			o(c)
		}
	}
	if z := c.zeroCopy; z != nil && z.threshold < 0 {
		return c, invalid("zero-copy threshold %d is negative", z.threshold)
	}
	if c.maxFDs < 0 || c.maxFDs > maxFDs {
		return c, invalid("descriptor limit %d is not from 0 to %d", c.maxFDs, maxFDs)
	}
	if c.maxFrame < 1 || c.maxFrame > math.MaxInt32 {
		return c, invalid("frame limit %d is not from 1 to %d", c.maxFrame, math.MaxInt32)
	}
	if c.sendQueue < 1 {
		return c, invalid("send queue limit %d is less than 1", c.sendQueue)
	}
	return c, c.limits.check()
}

func invalid(format string, args ...any) error {
	return fmt.Errorf("xnet: %s: %w", fmt.Sprintf(format, args...), xtc.ErrInvalid)
}

func tooLarge(size uint64, limit int) error {
	return fmt.Errorf("xnet: frame of %d bytes, limit %d: %w", size, limit, xtc.ErrTooLarge)
}
