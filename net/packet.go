package xnet

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/simnet"
)

// A PacketConn is a UDP socket. Any goroutine may use it. Once it is closed, its
// errors match both xtc.ErrClosed and [net.ErrClosed].
//
// The IPv4 addresses that it reports are never in IPv6 form.
type PacketConn struct {
	sock    packetSocket
	raw     syscall.RawConn // set if package poll can do the I/O
	flagged *net.UDPConn    // set if its reads say when they truncate
	cfg     config
	addr    netip.AddrPort
	dual    bool // an IPv6 socket that reaches IPv4 too

	// The reader's.
	spare []byte       // takes any datagram, where truncation cannot be seen otherwise
	held  []heldPacket // read by a pump and not delivered

	mu     sync.Mutex // never held while taking a pump's
	sides  [2]packetSide
	pump   *packetPump
	closed bool
}

// A packetSocket is a *net.UDPConn or its simulation.
type packetSocket interface {
	ReadFromUDPAddrPort(b []byte) (int, netip.AddrPort, error)
	WriteToUDPAddrPort(b []byte, to netip.AddrPort) (int, error)
	SetReadDeadline(t time.Time) error
	SetWriteDeadline(t time.Time) error
	SetReadBuffer(bytes int) error
	LocalAddr() net.Addr
	Close() error
}

// A packetSide is one direction. It has one deadline, and so one user at a time.
type packetSide struct {
	busy   bool
	others core.WaitList

	// That user's.
	ioWatch ioWatch
	batch   poll.Batch
}

// ListenPacket opens a UDP socket on addr, for a server or a client. The network
// is "udp", "udp4" or "udp6".
//
// An empty addr is a free port on loopback, which reaches this host only. Any
// other means what it does to [net.ListenPacket], so ":0" is a free port on
// every interface.
func ListenPacket(ctx context.Context, network, addr string) (*PacketConn, error) {
	loopback := "127.0.0.1:0"
	switch network {
	case "udp", "udp4":
	case "udp6":
		loopback = "[::1]:0"
	default:
		return nil, errs.Invalidf("xnet: network %q is not udp, udp4 or udp6", network)
	}
	if addr == "" {
		addr = loopback
	}
	c := new(PacketConn)
	if err := c.open(ctx, network, addr); err != nil {
		return nil, err
	}
	c.addr = unmapped(c.sock.LocalAddr().(*net.UDPAddr).AddrPort())
	c.dual = network == "udp" && c.addr.Addr().IsUnspecified()
	return c, nil
}

func (c *PacketConn) open(ctx context.Context, network, addr string) (err error) {
	if err := core.Err(ctx); err != nil {
		return err
	}
	if n := simnet.Of(ctx); n != nil {
		c.cfg.sim = core.From(ctx).Loop()
		c.sock, err = n.ListenPacket(network, addr)
		return err
	}
	pc, err := await(ctx, func(ctx context.Context) (net.PacketConn, error) {
		return new(net.ListenConfig).ListenPacket(ctx, network, addr)
	})
	if err != nil {
		return err
	}
	udp := pc.(*net.UDPConn)
	c.sock = udp
	if poll.MsgTrunc != 0 {
		c.flagged = udp
	}
	if raw, err := udp.SyscallConn(); err == nil && poll.Supported {
		c.raw = raw
	}
	return nil
}

func unmapped(a netip.AddrPort) netip.AddrPort { return netip.AddrPortFrom(a.Addr().Unmap(), a.Port()) }

// Addr returns the address that c is bound to.
func (c *PacketConn) Addr() netip.AddrPort { return c.addr }

// SetReadBuffer asks the kernel to keep up to so many bytes of unreceived
// datagrams. It drops what does not fit, and may grant less than is asked.
func (c *PacketConn) SetReadBuffer(bytes int) error {
	if bytes < 1 {
		return errs.Invalidf("xnet: read buffer of %d bytes", bytes)
	}
	return packetError(c.sock.SetReadBuffer(bytes))
}

// Close closes the socket, which ends its pump and every wait on it.
func (c *PacketConn) Close() error {
	c.cfg.simEnter("close a UDP socket")
	c.mu.Lock()
	again, pm := c.closed, c.pump
	c.closed = true
	c.wakeWaiters(inbound)
	c.wakeWaiters(outbound)
	c.mu.Unlock()
	if again {
		return errClosed
	}
	if pm != nil {
		pm.halt(errClosed)
	}
	return c.sock.Close()
}

// lock waits to become the user of one side, on behalf of pm if that is not nil.
func (c *PacketConn) lock(ctx context.Context, d direction, pm *packetPump) error {
	if err := core.Err(ctx); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &c.sides[d]
	pumpedByOther := func() bool { return d == inbound && c.pump != pm }
	err := waitIn(ctx, &s.others, c.cfg.sim, &c.mu, "another user of the socket", func() bool {
		return !s.busy || c.closed || pumpedByOther()
	})
	switch {
	case err != nil:
		return err
	case c.closed:
		return errClosed
	case pumpedByOther():
		return errs.Invalidf("xnet: the socket is being pumped")
	}
	s.busy = true
	return nil
}

func (c *PacketConn) unlock(d direction) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sides[d].busy = false
	c.wakeWaiters(d)
}

// wakeWaiters follows a change that those who wait for a side must see. The caller
// holds c.mu.
func (c *PacketConn) wakeWaiters(d direction) {
	c.sides[d].others.WakeAll()
	if c.closed && !c.sides[inbound].busy {
		for _, h := range c.held {
			h.data.Release()
		}
		c.held = nil
	}
}

// watch returns the guard for one I/O call by the user of a side.
func (c *PacketConn) watch(ctx context.Context, d direction) *ioWatch {
	g := &c.sides[d].ioWatch
	*g = ioWatch{ctx: ctx, target: c, dir: d}
	return g
}

func (c *PacketConn) simulation() *core.Loop { return c.cfg.sim }

func (c *PacketConn) interrupt(d direction, on bool) {
	set, t := c.sock.SetReadDeadline, time.Time{}
	if d == outbound {
		set = c.sock.SetWriteDeadline
	}
	if on {
		t = longAgo()
	}
	_ = set(t) // fails only once closed, which ends the wait too
}

func packetError(err error) error {
	if errors.Is(err, net.ErrClosed) {
		return errClosed
	}
	return err
}
