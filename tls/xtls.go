package xtls

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/simnet"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/xtc"
)

// Dial connects to addr as [xnet.Dial] does, and shakes hands as a client. If cfg
// is nil or has no ServerName, the certificate must be for the host in addr.
func Dial(ctx context.Context, network, addr string, cfg *tls.Config, opts ...Option) (*xnet.Conn, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	if cfg == nil || cfg.ServerName == "" {
		cfg = cmp.Or(cfg.Clone(), new(tls.Config))
		if network != "unix" {
			cfg.ServerName, _, _ = net.SplitHostPort(addr) // dialling reports a bad one
		}
	}
	plain, err := xnet.Dial(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return o.secure(ctx, unwrap(plain, true), cfg)
}

// Client takes over nc and shakes hands as a client. It closes nc if it fails.
func Client(ctx context.Context, nc net.Conn, cfg *tls.Config, opts ...Option) (*xnet.Conn, error) {
	return takeOver(ctx, nc, true, cfg, opts)
}

// Server takes over nc and shakes hands as a server. It closes nc if it fails. The result
// has the default limits of an accepted connection.
func Server(ctx context.Context, nc net.Conn, cfg *tls.Config, opts ...Option) (*xnet.Conn, error) {
	return takeOver(ctx, nc, false, cfg, opts)
}

func takeOver(ctx context.Context, nc net.Conn, client bool, cfg *tls.Config, opts []Option) (*xnet.Conn, error) {
	if nc == nil {
		return nil, errs.Invalidf("xtls: nil connection")
	}
	o, err := newOptions(opts)
	if err == nil && !client {
		err = checkServer(cfg)
	}
	if err != nil {
		nc.Close()
		return nil, err
	}
	return o.secure(ctx, &conn{Conn: nc, under: nc, client: client}, cmp.Or(cfg, new(tls.Config)))
}

func checkServer(cfg *tls.Config) error {
	if cfg == nil || len(cfg.Certificates) == 0 && cfg.GetCertificate == nil && cfg.GetConfigForClient == nil {
		return errs.Invalidf("xtls: a server's Config needs a certificate")
	}
	return nil
}

// unwrap takes over a Conn that nobody has used, and goes straight to its stream.
func unwrap(plain *xnet.Conn, client bool) *conn {
	c := &conn{Conn: plain.NetConn(), under: plain.NetConn(), client: client}
	if _, socket := c.Conn.(syscall.Conn); !socket {
		c.under = plain // through which xnet knows a simulation
	}
	return c
}

func (o *options) secure(ctx context.Context, c *conn, cfg *tls.Config) (*xnet.Conn, error) {
	if err := o.handshake(ctx, simLoop(ctx), c, cfg); err != nil {
		return nil, err
	}
	return xnet.Wrap(c, o.conn...), nil
}

// simLoop returns the loop of ctx if its network is simulated, or else nil.
func simLoop(ctx context.Context) *core.Loop {
	if simnet.Of(ctx) == nil {
		return nil
	}
	return core.From(ctx).Loop()
}

// handshake makes c ready for use, or closes it.
func (o *options) handshake(ctx context.Context, sim *core.Loop, c *conn, cfg *tls.Config) error {
	if err := core.Err(ctx); err != nil {
		c.Conn.Close()
		return err
	}
	c.wire.conn = c
	c.off = errNoKernelOption
	if o.kernel {
		cfg = c.prepareKernel(cfg)
		defer c.wire.dropRecorder()
	}
	if c.client {
		c.tls = tls.Client(&c.wire, cfg)
	} else {
		c.tls = tls.Server(&c.wire, cfg)
	}

	// Closing ends a handshake on any stream, even one without deadlines. It is done
	// here rather than by crypto/tls, whose goroutine a simulation could not order.
	inner, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	var once sync.Once
	var writeFailed bool
	end := func() {
		once.Do(func() {
			writeFailed = true
			c.Conn.Close()
			cancel()
		})
	}
	timer := time.AfterFunc(o.timeout, sim.SimGo(end))
	defer timer.Stop()
	if core.From(ctx) == nil {
		end = sim.SimGo(end) // OnEnd knows no loop then
	}
	defer core.OnEnd(ctx, end)()
	core.Block(ctx)
	err := c.tls.HandshakeContext(inner)
	if once.Do(func() {}); writeFailed {
		return cmp.Or(core.Err(ctx), fmt.Errorf("xtls: no handshake with %v in %v: %w", c.RemoteAddr(), o.timeout, xtc.ErrTimeout))
	}
	if err != nil {
		c.Conn.Close()
		return fmt.Errorf("xtls: handshake with %v: %w", c.RemoteAddr(), err)
	}
	if c.wire.recorder != nil {
		c.off = c.startKernel(cfg)
	}
	switch {
	case c.kernel != nil:
		meter.TLSKernel.Add(1)
	case o.kernel:
		meter.TLSFallback.Add(1)
	default:
		meter.TLSUser.Add(1)
	}
	return nil
}

// State describes c's handshake: the peer's certificates, the protocol that ALPN
// chose, and so on. It is the zero value unless this package made c.
func State(c *xnet.Conn) tls.ConnectionState {
	if tc, ok := c.NetConn().(*conn); ok {
		return tc.tls.ConnectionState()
	}
	return tls.ConnectionState{}
}

// A KernelStatus has, for each direction, nil if the kernel handles its records,
// or else the reason. That matches [errors.ErrUnsupported] if the system, the
// stream or the cipher suite rules it out.
type KernelStatus struct {
	Send, Recv error
	_          struct{}
}

// Kernel tells whether kernel TLS is active on c, which the handshake settled.
func Kernel(c *xnet.Conn) KernelStatus {
	off := fmt.Errorf("xtls: not a connection of this package: %w", errors.ErrUnsupported)
	if tc, ok := c.NetConn().(*conn); ok {
		if tc.kernel != nil {
			return KernelStatus{Recv: tc.off}
		}
		off = tc.off
	}
	return KernelStatus{Send: off, Recv: off}
}
