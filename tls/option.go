package xtls

import (
	"net"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
	xnet "github.com/goxtc/goxtc/net"
)

// An Option configures a connection or a listener.
type Option func(*options)

type options struct {
	kernel        bool
	timeout       time.Duration
	maxHandshakes int
	rejected      func(net.Addr, error)
	conn          []xnet.Option
}

// WithKernel hands the records to the kernel after the handshake. Where that
// cannot be done, crypto/tls carries on, and [Kernel] tells why.
func WithKernel() Option { return func(o *options) { o.kernel = true } }

// WithHandshakeTimeout limits a handshake, which then fails with
// [xtc.ErrTimeout]. The default is 10 s.
func WithHandshakeTimeout(d time.Duration) Option { return func(o *options) { o.timeout = d } }

// WithMaxHandshakes limits the clients of a listener that are in their handshake
// or waiting for Accept. The default is 1024. At the limit, a new client takes the
// place of the oldest handshake once that has used a tenth of its time.
func WithMaxHandshakes(n int) Option { return func(o *options) { o.maxHandshakes = n } }

// WithRejected has a listener call f for each client whose handshake fails, which
// Accept never sees. Calls run concurrently, and the listener's Close does not wait
// for them. Any stranger can cause one, so limit what f logs.
func WithRejected(f func(peer net.Addr, err error)) Option {
	return func(o *options) { o.rejected = f }
}

// WithConnOptions applies opts to each connection that is returned or accepted.
func WithConnOptions(opts ...xnet.Option) Option {
	return func(o *options) { o.conn = append(o.conn, opts...) }
}

func newOptions(opts []Option) (*options, error) {
	o := &options{timeout: 10 * time.Second, maxHandshakes: 1024}
	for _, opt := range opts {
		if opt != nil {
			opt(o)
		}
	}
	if o.timeout <= 0 || o.maxHandshakes <= 0 {
		return nil, errs.Invalidf("xtls: the handshake timeout and limit must be positive")
	}
	// Only a listener reports xnet's options as invalid up front.
	_, err := xnet.WrapListener(new(listener), o.conn...)
	return o, err
}
