package simnet

import (
	"context"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A socket drops datagrams while it has so many, or so many bytes, unread or on
// their way.
const (
	maxDatagrams     = 4096
	maxDatagramBytes = 4 << 20
)

// A PacketConn is a UDP socket. Each datagram takes its own time, so they may
// overtake each other. One that is sent across a partition is lost.
type PacketConn struct {
	socket
	n       *Network
	network string // the TCP network with the same addresses
	at      endpoint
	queue   []datagram // by time of arrival
	held    int        // bytes in the queue
	readBy  time.Time
	waiters core.WaitList
}

type datagram struct {
	data []byte
	from netip.AddrPort
	due  time.Time
}

// ListenPacket is [net.ListenPacket] for UDP.
func (n *Network) ListenPacket(network, addr string) (*PacketConn, error) {
	n.loop.SimEnter("listen for datagrams on "+addr, nil)
	n.mu.Lock()
	defer n.mu.Unlock()
	c := &PacketConn{n: n, network: strings.Replace(network, "udp", "tcp", 1)}
	var err error
	if c.at, err = n.resolve(c.network, addr); err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	clash := func(o *PacketConn) bool { return o.has(c.at) || c.has(o.at) }
	for try, pick := 0, c.at.port == 0; pick && try < portCount; try++ {
		c.at.port = n.freePort()
		pick = slices.ContainsFunc(n.packets, clash)
	}
	if c.at.port == 0 || slices.ContainsFunc(n.packets, clash) {
		return nil, c.fail("listen", os.NewSyscallError("bind", syscall.EADDRINUSE))
	}
	n.packets = append(n.packets, c)
	return c, nil
}

func (c *PacketConn) has(e endpoint) bool { return (&Listener{network: c.network, at: c.at}).has(e) }

// WriteToUDPAddrPort is net.UDPConn's. It never waits.
func (c *PacketConn) WriteToUDPAddrPort(p []byte, addr netip.AddrPort) (int, error) {
	n := c.n
	n.loop.SimEnter("", nil)
	n.mu.Lock()
	defer n.mu.Unlock()
	if c.closed {
		return 0, c.fail("write", net.ErrClosed)
	}
	to, from := endpoint{ip: addr.Addr().Unmap(), port: addr.Port()}, c.at
	if to.ip.IsUnspecified() {
		to.ip = loopback(to.ip.Is6())
	}
	if from.ip.IsUnspecified() {
		from.ip = loopback(to.ip.Is6())
	}
	i := slices.IndexFunc(n.packets, func(o *PacketConn) bool { return o.has(to) })
	if i < 0 {
		return len(p), nil
	}
	peer := n.packets[i]
	there := route{to.key(), peer.at.key()}
	n.mayPartition(there)
	cutThere, _ := n.blocked(there)
	cutHere, _ := n.blocked(route{from.key(), c.at.key()})
	if cutThere || cutHere || len(peer.queue) >= maxDatagrams || peer.held >= maxDatagramBytes {
		n.note("a datagram to " + to.key() + " is lost")
		return len(p), nil
	}
	d := datagram{slices.Clone(p), netip.AddrPortFrom(from.ip, from.port), n.arrival("a datagram", to)}
	at := len(peer.queue)
	for at > 0 && peer.queue[at-1].due.After(d.due) {
		at--
	}
	peer.queue = slices.Insert(peer.queue, at, d)
	peer.held += len(p)
	peer.waiters.WakeAll()
	return len(p), nil
}

// ReadFromUDPAddrPort is net.UDPConn's.
func (c *PacketConn) ReadFromUDPAddrPort(p []byte) (int, netip.AddrPort, error) {
	c.n.loop.SimEnter("", nil)
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	for {
		if err := c.check(c.readBy); err != nil {
			return 0, netip.AddrPort{}, c.fail("read", err)
		}
		var d datagram
		if len(c.queue) > 0 {
			d = c.queue[0]
		}
		if passed(d.due) {
			c.queue[0], c.queue = datagram{}, c.queue[1:]
			c.held -= len(d.data)
			return copy(p, d.data), d.from, nil
		}
		_ = c.n.wait(context.Background(), &c.waiters, earlier(d.due, c.readBy), "a datagram to "+c.at.key())
	}
}

// Close drops what is unread. It is called once.
func (c *PacketConn) Close() error {
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	c.closed, c.queue = true, nil
	c.n.packets = without(c.n.packets, c)
	c.waiters.WakeAll()
	return nil
}

// SetReadDeadline is net.UDPConn's.
func (c *PacketConn) SetReadDeadline(t time.Time) error {
	c.n.mu.Lock()
	defer c.n.mu.Unlock()
	c.readBy = t
	c.waiters.WakeAll()
	return nil
}

// SetWriteDeadline has nothing to limit.
func (*PacketConn) SetWriteDeadline(time.Time) error { return nil }

// SetReadBuffer leaves the socket's bounds as they are.
func (*PacketConn) SetReadBuffer(int) error { return nil }

// LocalAddr is net.UDPConn's.
func (c *PacketConn) LocalAddr() net.Addr {
	return net.UDPAddrFromAddrPort(netip.AddrPortFrom(c.at.ip, c.at.port))
}

func (c *PacketConn) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: "udp", Addr: c.LocalAddr(), Err: err}
}
