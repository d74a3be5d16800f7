package xnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/simnet"
	"github.com/goxtc/goxtc/internal/zerocopy"
	"github.com/goxtc/goxtc/xtc"
)

// A Conn is a stream that carries frames. It also implements [net.Conn].
//
// Any goroutine may use it, and frames from concurrent senders never
// interleave. Once it is closed, its errors match both [xtc.ErrClosed] and
// [net.ErrClosed].
type Conn struct {
	nc  net.Conn
	raw syscall.RawConn // set if package poll can do the I/O
	cfg *config
	dog *watchdog // nil without limits
	dec decoder   // belongs to whoever set reading

	mu      sync.Mutex // never held while taking a pump's
	out     *sendQueue // set only while something is being sent
	pump    *pump
	session *session // set once a Server has started its process
	rare    *rareState
	reading bool
	closing bool // no new send is accepted
	closed  bool
}

var _ net.Conn = (*Conn)(nil)

// rareState is what a healthy pumped connection never needs, kept apart so
// that an idle one stays small.
type rareState struct {
	readErr  error // why the stream ended
	writeErr error // why nothing more can be sent
	ringErr  error // why no io_uring could be had
	lost     bool  // queued frames were dropped for writeErr

	deadline [2]time.Time // the user's, by direction
	cut      [2]bool      // a context's end has put a past deadline in their place

	files *Transfer // set once a file has been sent

	wrapped bool // it is simulated, and another Conn runs over it

	readers   waitList // for Conn.reading
	readGuard guard    // belongs to whoever set reading
	undone    *xtc.Buf // likewise: a frame that a pump read and could not deliver
	fds       *fdQueue // likewise
}

// more returns c.rare, making it if need be. The caller holds c.mu.
func (c *Conn) more() *rareState {
	if c.rare == nil {
		c.rare = new(rareState)
	}
	return c.rare
}

// A tie is a Conn as the resource of the process that it is pumped to or served
// by. Those are usually the same, and a process's first resource is the cheapest.
// It is attached and detached under Conn.mu.
type tie Conn

// Release is called when p exits, and must not block.
func (t *tie) Release(p *core.Proc) {
	t.mu.Lock()
	pm, ss := t.pump, t.session
	t.mu.Unlock()
	if pm != nil && pm.to == p {
		pm.halt(nil)
	}
	if ss.runs(p) {
		ss.exited()
	}
}

type closedError struct{}

func (closedError) Error() string        { return "xnet: closed" }
func (closedError) Is(target error) bool { return target == xtc.ErrClosed || target == net.ErrClosed }

var errClosed error = closedError{}

// Dial connects to addr. The network is "tcp", "tcp4", "tcp6" or "unix".
func Dial(ctx context.Context, network, addr string, opts ...Option) (*Conn, error) {
	cfg, err := prepare(ctx, network, opts)
	if err != nil {
		return nil, err
	}
	var nc net.Conn
	if cfg.sim != nil {
		nc, err = simnet.Of(ctx).Dial(ctx, network, addr)
	} else {
		nc, err = await(ctx, func(ctx context.Context) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, addr)
		})
	}
	if err != nil {
		return nil, err
	}
	return newConn(nc, cfg), nil
}

// prepare checks the arguments of Dial and Listen.
func prepare(ctx context.Context, network string, opts []Option) (*config, error) {
	switch network {
	case "tcp", "tcp4", "tcp6", "unix":
	default:
		return nil, invalid("network %q is not tcp, tcp4, tcp6 or unix", network)
	}
	cfg, err := newConfig(opts)
	if simnet.Of(ctx) != nil {
		cfg.sim = core.From(ctx).Loop()
		cfg.enter("")
	}
	return cfg, cmp.Or(core.Err(ctx), err)
}

// Wrap takes over any stream, such as a TLS connection. From then on, read,
// write, set deadlines and close through the result only.
//
// Contexts interrupt c through its deadlines, or by closing it if it has none.
// If an option is invalid, every send and receive says so.
func Wrap(c net.Conn, opts ...Option) *Conn {
	cfg, err := newConfig(opts)
	cfg.sim = simUnder(c)
	conn := newConn(c, cfg)
	if err != nil {
		conn.rare = &rareState{readErr: err, writeErr: err}
	}
	return conn
}

func newConn(nc net.Conn, cfg *config) *Conn {
	c := &Conn{nc: nc, cfg: cfg}
	c.dog = newWatchdog(c)
	// Only these very types: one that embeds them may have its own Read or Write.
	switch nc.(type) {
	case *net.TCPConn, *net.UnixConn:
		if raw, err := nc.(syscall.Conn).SyscallConn(); err == nil && poll.Supported {
			c.raw = c.ringing(raw)
		}
	}
	return c
}

// NetConn returns the stream that c runs over, for queries and socket options.
// Reading, writing or closing it directly corrupts c.
func (c *Conn) NetConn() net.Conn { return c.nc }

// LocalAddr returns this end's address.
func (c *Conn) LocalAddr() net.Addr { return c.nc.LocalAddr() }

// RemoteAddr returns the peer's address.
func (c *Conn) RemoteAddr() net.Addr { return c.nc.RemoteAddr() }

// Close writes the queued frames, waiting no longer than [WithCloseTimeout]
// allows, and closes the connection. It gives an error if any was dropped.
//
// TCP resets a connection that is closed with input unread, and the peer may
// then miss the last frames. Where the peer may still be sending, call
// [Conn.CloseWrite] and receive until the end first.
func (c *Conn) Close() error {
	c.cfg.enter("close a connection")
	c.mu.Lock()
	again := c.closing
	c.closing = true
	queued := c.queued()
	if c.out != nil {
		c.out.room.wakeAll()
	}
	c.mu.Unlock()
	if queued {
		t := time.AfterFunc(c.cfg.closeTimeout, c.cfg.sim.Fork(func() {
			_ = c.abort(fmt.Errorf("%w with frames unsent: %w", errClosed, xtc.ErrTimeout))
		}))
		if q, err := c.takeTurn(context.Background(), true); err == nil {
			c.drain(q, false)
		}
		t.Stop()
	}
	err := c.abort(errClosed)
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case again:
		return errClosed
	case c.rare.lost:
		return c.rare.writeErr
	}
	return err
}

// CloseWrite writes the queued frames and then ends the stream in this
// direction. The peer receives [io.EOF], and may still send.
func (c *Conn) CloseWrite(ctx context.Context) error {
	c.cfg.enter("end a stream")
	half, ok := c.nc.(interface{ CloseWrite() error })
	if !ok {
		return fmt.Errorf("xnet: half-close of %T: %w", c.nc, errors.ErrUnsupported)
	}
	q, err := c.takeTurn(ctx, false)
	if err != nil {
		return err
	}
	defer c.drain(q, false)
	c.failWrites(errClosed)
	return half.CloseWrite()
}

// abort closes the connection at once. Sends fail with cause from then on.
func (c *Conn) abort(cause error) error {
	c.failWrites(cause)
	c.mu.Lock()
	again, pm := c.closed, c.pump
	c.closed = true
	c.rare.readers.wakeAll()
	if !c.reading {
		c.dropInput()
	}
	c.mu.Unlock()
	if again {
		return nil
	}
	c.dog.stop()
	if pm != nil {
		pm.halt(cause)
	}
	if zc, ok := c.raw.(zerocopy.Sender); ok {
		zc.Close()
	}
	return c.nc.Close()
}
