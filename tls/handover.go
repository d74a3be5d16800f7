package xtls

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/goxtc/goxtc/internal/ktls"
)

func kernelOff(err error) error { return fmt.Errorf("xtls: no kernel TLS: %w", err) }

// prepareKernel returns the configuration to shake hands with. It adds the kernel's
// layer first, which is refused once the peer has ended its stream.
func (c *conn) prepareKernel(cfg *tls.Config) *tls.Config {
	tcp, ok := c.Conn.(*net.TCPConn)
	if !ok {
		c.off = kernelOff(fmt.Errorf("%T is not a TCP socket: %w", c.Conn, errors.ErrUnsupported))
		return cfg
	}
	raw, err := tcp.SyscallConn()
	var sock *ktls.Socket
	if err == nil {
		sock, err = ktls.Attach(raw)
	}
	if err != nil {
		c.off = kernelOff(err)
		return cfg
	}
	if !c.client {
		// This has crypto/tls make or rotate its ticket keys, for every copy to share.
		_, _ = cfg.DecryptTicket(nil, tls.ConnectionState{})
	}
	c.wire.recorder = &recorder{kernel: &kernel{c: c, sock: sock, raw: raw}}
	return c.wire.recorder.watch(cfg, c.client)
}

// startKernel hands over what it can. It returns why the kernel does not receive.
func (c *conn) startKernel(cfg *tls.Config) (err error) {
	t, cs := c.wire.recorder, c.tls.ConnectionState()
	k := t.kernel
	k.tls13 = cs.Version == tls.VersionTLS13
	if c.client && !k.tls13 && cfg.Renegotiation != tls.RenegotiateNever {
		return kernelOff(fmt.Errorf("the Config allows renegotiation: %w", errors.ErrUnsupported))
	}
	k.send, k.recv, err = t.keys(cs, c.client)
	if err == nil && k.tls13 && c.client && cfg.ClientSessionCache != nil {
		k.tickets, err = ktls.New13(cs.CipherSuite, t.server)
	}
	if err == nil {
		err = k.sock.SetSend(k.send)
	}
	if err == nil {
		c.kernel = k
		err = k.sock.SetRecv(k.recv)
	}
	if err != nil || !k.tls13 {
		k.clear()
	}
	if err != nil {
		return kernelOff(err)
	}
	return nil
}
