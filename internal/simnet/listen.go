package simnet

import (
	"context"
	"net"
	"os"
	"slices"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// These are Linux's defaults.
const (
	backlog        = 4096
	connectTimeout = 127 * time.Second
)

// A Listener is a [net.Listener] with a deadline.
type Listener struct {
	socket
	n        *Network
	network  string
	at       endpoint
	queue    []*conn
	deadline time.Time
	waiters  core.WaitList
}

// Listen is [net.Listen].
func (n *Network) Listen(network, addr string) (net.Listener, error) {
	n.loop.SimEnter("listen on "+addr, nil)
	n.mu.Lock()
	defer n.mu.Unlock()
	at, err := n.resolve(network, addr)
	if err != nil {
		return nil, &net.OpError{Op: "listen", Net: network, Err: err}
	}
	if !at.unix() && at.port == 0 {
		at.port = n.freePort()
	}
	l := &Listener{n: n, network: network, at: at}
	if !at.unix() && at.port == 0 || slices.ContainsFunc(n.listeners, func(o *Listener) bool { return o.has(at) || l.has(o.at) }) {
		return nil, &net.OpError{Op: "listen", Net: network, Addr: at.addr(), Err: os.NewSyscallError("bind", syscall.EADDRINUSE)}
	}
	n.listeners = append(n.listeners, l)
	return l, nil
}

// has reports whether l listens on e.
func (l *Listener) has(e endpoint) bool {
	if l.at.ip.IsUnspecified() && !e.unix() && l.at.port == e.port {
		return l.network == "tcp" || l.at.ip.Is4() == e.ip.Is4()
	}
	return l.at == e
}

// Dial is [net.Dialer.DialContext]. The end of ctx gives core.Err.
func (n *Network) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	n.loop.SimEnter("dial "+addr, nil)
	n.mu.Lock()
	defer n.mu.Unlock()
	to, err := n.resolve(network, addr)
	if err != nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: err}
	}
	if to.ip.IsUnspecified() {
		to.ip = loopback(network == "tcp6")
	}
	fail := func(errno syscall.Errno) error {
		return &net.OpError{Op: "dial", Net: network, Addr: to.addr(), Err: os.NewSyscallError("connect", errno)}
	}
	_, r := n.find(to)
	n.mayPartition(r)
	arrival := n.arrival("a dial", to)
	for giveUp := arrival.Add(connectTimeout); !passed(giveUp); {
		l, r := n.find(to)
		cut, until := n.blocked(r)
		switch {
		case cut:
		case !passed(arrival):
			until = arrival
		case l == nil && to.unix():
			return nil, fail(syscall.ENOENT)
		case l == nil:
			return nil, fail(syscall.ECONNREFUSED)
		case len(l.queue) < backlog:
			return l.connect(network, to, r), nil
		case to.unix():
			return nil, fail(syscall.EAGAIN)
		default:
			until = time.Time{}
		}
		if err := n.wait(ctx, &n.dialers, earlier(until, giveUp), "an answer from "+addr); err != nil {
			return nil, err
		}
	}
	return nil, fail(syscall.ETIMEDOUT)
}

// find returns the listener on e, if any, and the route there. The lock is held.
func (n *Network) find(e endpoint) (*Listener, route) {
	for _, l := range n.listeners {
		if l.has(e) {
			return l, route{e.key(), l.at.key()}
		}
	}
	return nil, route{e.key(), e.key()}
}

// connect queues a new connection, and returns the client's end. The lock is held.
func (l *Listener) connect(network string, to endpoint, r route) *conn {
	from := endpoint{path: "@"} // as package net shows a socket with no name
	if !to.unix() {
		from = endpoint{ip: loopback(to.ip.Is6()), port: l.n.freePort()}
	}
	k := &link{n: l.n, network: network, route: r}
	client, server := &k.ends[0], &k.ends[1]
	client.link, client.peer, client.at = k, server, from
	server.link, server.peer, server.at = k, client, to
	l.n.links = append(l.n.links, k)
	l.queue = append(l.queue, server)
	l.waiters.WakeAll()
	return client
}

// Accept is net.Listener's.
func (l *Listener) Accept() (net.Conn, error) {
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	for {
		if err := l.check(l.deadline); err != nil {
			return nil, l.fail("accept", err)
		}
		if len(l.queue) > 0 {
			c := l.queue[0]
			l.queue[0], l.queue = nil, l.queue[1:]
			l.n.dialers.WakeAll()
			return c, nil
		}
		_ = l.n.wait(context.Background(), &l.waiters, l.deadline, "a connection to "+l.at.key())
	}
}

// Close resets the connections that were not accepted.
func (l *Listener) Close() error {
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	if l.closed {
		return l.fail("close", net.ErrClosed)
	}
	for _, c := range l.queue {
		c.close(true)
	}
	l.closed, l.queue = true, nil
	l.n.listeners = without(l.n.listeners, l)
	l.waiters.WakeAll()
	l.n.dialers.WakeAll()
	return nil
}

// SetDeadline limits Accept.
func (l *Listener) SetDeadline(t time.Time) error {
	l.n.mu.Lock()
	defer l.n.mu.Unlock()
	l.deadline = t
	l.waiters.WakeAll()
	return nil
}

// Addr is net.Listener's.
func (l *Listener) Addr() net.Addr { return l.at.addr() }

func (l *Listener) fail(op string, err error) error {
	return &net.OpError{Op: op, Net: l.network, Addr: l.Addr(), Err: err}
}
