package xnet

import (
	"cmp"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/xtc"
)

// defaultStall is how long an accepted peer may make no progress while it is waited for.
const defaultStall = time.Minute

// WithIdleTimeout closes a connection once this side has waited for d, to read
// or to write, with no byte moving in either direction. By default a quiet peer stays,
// unless it has never moved a byte and its [Server] is full. [xtc.Forever] keeps that
// one too. Zero means the default, as it does for the other two limits.
//
// Only waiting counts, so the peer is not blamed while nobody reads, or while
// pumped frames lie unreceived. After this limit or the other two has passed, the
// connection's errors, and that of [Closed], name it and match both
// [xtc.ErrTimeout] and [xtc.ErrClosed].
func WithIdleTimeout(d time.Duration) Option { return func(c *config) { c.limits[idleLimit] = d } }

// WithReadTimeout closes a connection once this side has waited for d in all for
// the rest of a frame that has begun, however steadily it trickles.
//
// It replaces the default, by which an accepted connection is closed once nothing more
// of a frame has arrived for a minute. [xtc.Forever] means no limit. See [WithIdleTimeout].
func WithReadTimeout(d time.Duration) Option { return func(c *config) { c.limits[readLimit] = d } }

// WithWriteTimeout resets a connection once a write has waited for d with the peer taking
// nothing. A send of any length goes on while the peer reads. The default is a minute for
// an accepted connection, and otherwise [xtc.Forever]. See [WithIdleTimeout].
func WithWriteTimeout(d time.Duration) Option { return func(c *config) { c.limits[writeLimit] = d } }

// A limit is one way to wait too long for the peer.
type limit int

const (
	idleLimit  limit = iota // for any byte, either way
	readLimit               // for the whole of a frame
	stallLimit              // for the next byte of a frame
	writeLimit              // for the peer to take a byte
	closeLimit              // the same, during Close
	numLimits
)

func (k limit) String() string { return [...]string{"idle", "read", "read", "write", "close"}[k] }

// limits has a duration for each limit.
type limits [numLimits]time.Duration

func (ls *limits) check() error {
	for k, d := range ls {
		if d < 0 {
			return errs.Invalidf("xnet: %v timeout %v is negative", limit(k), d)
		}
	}
	return nil
}

func (ls *limits) has(k limit) bool { return ls[k] > 0 && ls[k] != xtc.Forever }

// forAccepted adds the defaults of a connection that a stranger may have made.
func (ls *limits) forAccepted() {
	if ls[readLimit] == 0 {
		ls[stallLimit] = defaultStall
	}
	ls[writeLimit] = cmp.Or(ls[writeLimit], defaultStall)
}
