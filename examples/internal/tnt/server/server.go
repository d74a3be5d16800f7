// Package server is a TCP echo server of stackless handlers. Each sends back the
// very buffer that it received.
package server

import (
	"cmp"
	"context"
	"net"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
)

const (
	// Listener is the name of the process that accepts clients.
	Listener = "tnt.listener"
	// Clients is the [pg] group of the clients' processes.
	Clients = "tnt.clients"

	window = 8 // reads that may wait in a client's mailbox
)

// A Config sets up a server. A zero field means its default.
type Config struct {
	MaxClients int           // more wait in the kernel's backlog; default 10,000
	Idle       time.Duration // a client that neither sends nor reads for this long is dropped; default 5 min
	IOUring    bool          // receive through io_uring where the system has it
}

// Listen opens the listener for [Config.Tree]. The caller closes it.
func (c Config) Listen(ctx context.Context, addr string) (*xnet.Listener, error) {
	opts := []xnet.Option{xnet.WithIdleTimeout(cmp.Or(c.Idle, 5*time.Minute))}
	if c.IOUring {
		opts = append(opts, xnet.WithIOUring())
	}
	return xnet.Listen(ctx, "tcp", addr, opts...)
}

// Tree returns the server. A loop can run one at a time.
func (c Config) Tree(ln *xnet.Listener) sup.Tree {
	return sup.Tree{MaxRestarts: 100, Within: time.Second, Children: []sup.Child{{
		Name:     Listener,
		Spec:     xnet.Server{Listener: ln, Conn: client, MaxConns: cmp.Or(c.MaxClients, 10_000)},
		Shutdown: 10 * time.Second, // more than the Server gives its clients
	}}}
}

func client(c *xnet.Conn) proc.Spec {
	return proc.Init(func(p *proc.Proc) (proc.Body, error) {
		if err := pg.Named(p.Loop(), Clients).Join(p.Self()); err != nil {
			return nil, err
		}
		_, err := c.PumpRaw(p.Self(), window)
		return proc.Handler(echo), err
	})
}

func echo(p *proc.Proc, m proc.Msg) error {
	defer m.Release()
	// Anything else is xnet.Closed. A client that goes away is no fault of ours.
	if c, ok := m.Value.(*xnet.Conn); !ok || c.WriteOwned(p, m.Buf) != nil {
		return proc.ErrDone
	}
	return nil
}

// ProbeRing says why connections will not get io_uring, since they fall back in silence.
func ProbeRing(ctx context.Context) error {
	ln, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer ln.Close()
	c, err := xnet.Dial(ctx, "tcp", ln.Addr().String(), xnet.WithIOUring())
	if err != nil {
		return err
	}
	defer c.Close()
	return c.IOUring()
}
