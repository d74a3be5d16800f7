package xnet

import (
	"cmp"
	"context"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/simnet"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/xtc"
)

// How a Conn works:
//
//   - Its transport, chosen in newConn, does all I/O; see package transport.
//   - "The reader" is the one caller or pump that has set Conn.reading. It alone uses the decoder
//     (frame.go), which cuts the bytes into frames. A Server's budget (budget.go) limits the memory
//     of frames that are still arriving.
//   - A pump (pump.go) is a reader that posts each frame to a process. Its window is how many may
//     wait there.
//   - "The owner" of the sendQueue (queue.go) is the one goroutine that writes. A caller that
//     writes its own bytes first waits in the queue for a turn.
//   - An ioWatch (wait.go) ends a blocked read or write when its context ends, by setting a
//     deadline in the past.
//   - The watchdog (watchdog.go) closes a connection whose peer has been waited for too long.
//   - After Close the socket may linger (linger.go), so that the peer gets the last bytes.
//
// Locks are taken in this order: pump.mu, Conn.mu, and then one of watchdog.mu, budget.mu and
// the transport's own.

// A Conn is a stream that carries frames. It also implements [net.Conn].
//
// Any goroutine may use it, and frames from concurrent senders never
// interleave. Once it is closed, its errors match both [xtc.ErrClosed] and
// [net.ErrClosed].
type Conn struct {
	nc  net.Conn
	io  transport.Transport // reads and writes nc
	cfg *config
	dec decoder // belongs to whoever set reading

	timeouts atomic.Pointer[watchdog] // nil until a limit applies
	received atomic.Uint64

	mu      sync.Mutex // never held while taking a pump's
	out     *sendQueue // set only while something is being sent
	pump    *pump
	session *session // set once a Server has started its process
	cold    *coldState
	reading bool
	sent    bool // a send has been begun
	closing bool // no new send is accepted
	closed  bool
	relayed bool // a Relay has yet to finish, so any close cuts the stream
}

var _ net.Conn = (*Conn)(nil)

// coldState is what a healthy pumped connection never needs, kept apart so
// that an idle one stays small.
type coldState struct {
	readErr   error // why the stream ended
	writeErr  error // why nothing more can be sent
	lost      bool  // queued frames were dropped for writeErr
	dropCause error // why this side gave up on the peer
	reset     error // a reset that a write has seen, which the kernel reports only once

	stopLinger  context.CancelFunc // set while the socket outlives Close
	evictReader bool               // Close has put a past deadline in the reader's way

	deadline    [2]time.Time // the user's, by direction
	interrupted [2]bool      // a context's end has put a past deadline in their place

	files *Transfer // set once a file has been sent

	wrapped bool // it is simulated, and another Conn runs over it

	readers     core.WaitList // for Conn.reading
	readWatch   ioWatch       // belongs to whoever set reading
	undelivered *xtc.Buf      // likewise: a frame that a pump read and could not deliver
	fds         *fdQueue      // likewise; set only by newConn
	claim       *claim        // likewise: the unfinished frame's part of cfg.budget
}

// ensureCold returns c.rare, making it if need be. The caller holds c.mu.
func (c *Conn) ensureCold() *coldState {
	if c.cold == nil {
		c.cold = new(coldState)
	}
	return c.cold
}

// A connResource is a Conn as the resource of the process that it is pumped to or served
// by. Those are usually the same, and a process's first resource is the cheapest.
// It is attached and detached under Conn.mu.
type connResource Conn

// Release is called when p exits, and must not block.
func (t *connResource) Release(p *core.Proc) {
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
		return nil, errs.Invalidf("xnet: network %q is not tcp, tcp4, tcp6 or unix", network)
	}
	cfg, err := newConfig(opts)
	if simnet.Of(ctx) != nil {
		cfg.sim = core.From(ctx).Loop()
		cfg.simEnter("")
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
	if s, ok := c.(serverSide); ok && s.ServerSide() {
		cfg.forAccepted()
	}
	conn := newConn(c, cfg)
	if err != nil {
		r := conn.ensureCold()
		r.readErr, r.writeErr = err, err
	}
	return conn
}

func newConn(nc net.Conn, cfg *config) *Conn {
	c := &Conn{nc: nc, cfg: cfg}
	if in, ok := nc.(inputWatcher); ok && (cfg.limitsFrames() || cfg.limits.has(idleLimit)) {
		in.WatchInput(c.layerInput)
	}
	choice := transport.Config{Ring: cfg.ring, Pacer: (*pacer)(c)}
	if cfg.zeroCopy != nil {
		choice.Lend = &cfg.zeroCopy.LendLimits
	}
	c.io = transport.New(nc, choice)
	if cfg.maxFDs > 0 {
		c.acceptFDs()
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

// Received returns how many bytes have been read from the stream so far, prefixes and
// unfinished frames included. It never waits, so another goroutine can use it to tell a
// slow frame from a silent peer. Under TLS it grows by a record at a time.
func (c *Conn) Received() uint64 { return c.received.Load() }
