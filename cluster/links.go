package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/cluster/internal/env"
	"github.com/goxtc/goxtc/internal/placement"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	xtls "github.com/goxtc/goxtc/tls"
)

// maxGreetings bounds the accepted connections that are not yet links. Others wait.
const maxGreetings = 1024

// A sockets is the real env.Network.
type sockets struct {
	listener *xnet.Listener
	addr     string
	tls      *tls.Config
}

func (c *Cluster) listen(ctx context.Context) (_ env.Network, err error) {
	var ln *xnet.Listener
	if c.cfg.TLS == nil {
		ln, err = xnet.Listen(ctx, "tcp", c.cfg.Listen)
	} else {
		var logged atomic.Int64 // any stranger can cause these, so one a second is logged
		ln, err = xtls.Listen(ctx, "tcp", c.cfg.Listen, c.cfg.TLS, xtls.WithRejected(func(peer net.Addr, err error) {
			if now := time.Now().Unix(); !hungUp(err) && logged.Swap(now) != now {
				c.log.Warn("peer refused", "addr", peer.String(), "reason", err)
			}
		}))
	}
	if err != nil {
		return nil, fmt.Errorf("cluster: %w", err)
	}
	advertised, err := c.cfg.advertised(ln.Addr())
	if err != nil {
		_ = ln.Close()
		return nil, err
	}
	return &sockets{ln, advertised, c.cfg.TLS}, nil
}

func (s *sockets) Addr() string { return s.addr }
func (s *sockets) Close() error { return s.listener.Close() }

func (s *sockets) Accept(ctx context.Context) (node.Conn, error) { return s.listener.Accept(ctx) }

func (s *sockets) Dial(ctx context.Context, addr string) (node.Conn, error) {
	switch {
	case s.tls != nil:
		return xtls.Dial(ctx, "tcp", addr, s.tls)
	case loopback(hostOf(addr)):
		return xnet.Dial(ctx, "tcp", addr)
	}
	return nil, invalid("%q is not on loopback, and TLS is nil", addr)
}

// hungUp reports whether a client just went away, as a health check does, or a node whose
// dial has crossed another.
func hungUp(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || ok && (op.Op == "read" || op.Op == "write")
}

// accept greets peers until ctx ends.
func (c *Cluster) accept(ctx context.Context) {
	var tasks placement.Tasks
	defer tasks.Wait(c.loop)
	room := make(chan struct{}, maxGreetings)
	for tries := 0; ; {
		conn, err := c.env.Network.Accept(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			if tries == 0 {
				c.log.Error("cannot accept a peer", "reason", err)
			}
			c.sleep(ctx, c.backOff(tries))
			tries++
			continue
		}
		tries = 0
		room <- struct{}{} // ctx ends the greetings, which makes room
		tasks.Go(c.loop, func() {
			defer func() { <-room }()
			if err := c.greet(ctx, conn); err != nil {
				c.log.Debug("link refused", "reason", err)
				_ = conn.Close()
			}
		})
	}
}

func (c *Cluster) greet(ctx context.Context, conn node.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Lease)
	defer cancel()
	frame, err := conn.RecvFrame(ctx)
	if err != nil {
		return err
	}
	defer frame.Release()
	inc := c.current.Load()
	if string(frame.Bytes()) != preamble(c.cfg.Cluster, inc.id) {
		return fmt.Errorf("%.300q is for another cluster, version or node", frame.Bytes())
	}
	link, err := inc.node.Accept(ctx, conn)
	if err == nil { // the peer may have left since it was admitted
		inc.expel([]node.ID{link.Peer().ID}, nil)
	}
	return err
}

// dial is [node.Config.Dial].
func (c *Cluster) dial(ctx context.Context, id node.ID) (node.Conn, error) {
	m, err := c.find(ctx, id)
	if err != nil {
		return nil, err
	}
	conn, err := c.env.Network.Dial(ctx, m.Addr)
	if err != nil {
		return nil, err
	}
	if err := conn.SendFramev(ctx, []byte(preamble(c.cfg.Cluster, id))); err != nil {
		_ = conn.Close()
		return nil, err
	}
	return conn, nil
}

// admit is [node.Config.Admit]. A peer must be a member, with a certificate for the host
// that this member advertises.
func (c *Cluster) admit(ctx context.Context, peer node.Peer, conn node.Conn) error {
	m, err := c.find(ctx, peer.ID)
	if err != nil || c.cfg.TLS == nil {
		return err
	}
	chains := xtls.State(conn.(*xnet.Conn)).VerifiedChains
	if len(chains) == 0 { // GetConfigForClient can undo ClientAuth
		return errors.New("cluster: no verified certificate")
	}
	return chains[0][0].VerifyHostname(cmp.Or(c.cfg.TLS.ServerName, hostOf(m.Addr)))
}
