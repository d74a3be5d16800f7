package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	xtls "github.com/goxtc/goxtc/tls"
)

// maxGreetings bounds the accepted connections that are not yet links. Others wait.
const maxGreetings = 1024

func (c *Cluster) listen(ctx context.Context) (ln *xnet.Listener, advertised string, err error) {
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
		return nil, "", fmt.Errorf("cluster: %w", err)
	}
	if advertised, err = c.cfg.advertised(ln.Addr()); err != nil {
		_ = ln.Close()
	}
	return ln, advertised, err
}

// hungUp reports whether a client just went away, as a health check does, or a node whose
// dial has crossed another.
func hungUp(err error) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || ok && (op.Op == "read" || op.Op == "write")
}

// accept greets peers until ctx ends.
func (c *Cluster) accept(ctx context.Context) {
	var wg sync.WaitGroup
	defer wg.Wait()
	room := make(chan struct{}, maxGreetings)
	for b := (backOff{}); ; {
		conn, err := c.listener.Accept(ctx)
		if err != nil {
			if ctx.Err() != nil {
				return
			}
			if b.first() {
				c.log.Error("cannot accept a peer", "reason", err)
			}
			b.sleep(ctx)
			continue
		}
		b = backOff{}
		room <- struct{}{} // ctx ends the greetings, which makes room
		wg.Go(func() {
			defer func() { <-room }()
			if err := c.greet(ctx, conn); err != nil {
				c.log.Debug("link refused", "addr", conn.RemoteAddr().String(), "reason", err)
				_ = conn.Close()
			}
		})
	}
}

func (c *Cluster) greet(ctx context.Context, conn *xnet.Conn) error {
	ctx, cancel := context.WithTimeout(ctx, c.cfg.Lease)
	defer cancel()
	frame, err := conn.RecvFrame(ctx)
	if err != nil {
		return err
	}
	defer frame.Release()
	lf := c.life.Load()
	if string(frame.Bytes()) != preamble(c.cfg.Cluster, lf.id) {
		return fmt.Errorf("%.300q is for another cluster, version or node", frame.Bytes())
	}
	link, err := lf.node.Accept(ctx, conn)
	if err == nil { // the peer may have left since it was admitted
		lf.expel([]node.ID{link.Peer().ID})
	}
	return err
}

// dial is [node.Config.Dial].
func (c *Cluster) dial(ctx context.Context, id node.ID) (node.Conn, error) {
	m, err := c.find(ctx, id)
	var conn *xnet.Conn
	switch {
	case err != nil:
	case c.cfg.TLS != nil:
		conn, err = xtls.Dial(ctx, "tcp", m.Addr, c.cfg.TLS)
	case loopback(hostOf(m.Addr)):
		conn, err = xnet.Dial(ctx, "tcp", m.Addr)
	default:
		err = invalid("%q is not on loopback, and TLS is nil", m.Addr)
	}
	if err != nil {
		return nil, err
	}
	if err := conn.SendFrame(ctx, []byte(preamble(c.cfg.Cluster, id))); err != nil {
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
