package xtls

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/ktls"
)

// ErrKeyUpdate ends a connection under kernel TLS whose peer has changed its
// keys, if the kernel cannot follow. Linux can from 6.14.
var ErrKeyUpdate = errors.New("xtls: the kernel cannot follow the peer's KeyUpdate")

const (
	warning, fatal = 1, 2

	closeNotify       tls.AlertError = 0
	unexpectedMessage tls.AlertError = 10
	badRecordMAC      tls.AlertError = 20
	recordOverflow    tls.AlertError = 22
	decodeError       tls.AlertError = 50
	internalError     tls.AlertError = 80
	userCanceled      tls.AlertError = 90

	newSessionTicket, keyUpdate = 4, 24

	// maxIdle bounds the messages between one byte of data and the next.
	maxIdle = 32
)

// A socket is a *ktls.Socket's handling of records.
type socket interface {
	SetSend(*ktls.Keys) error
	SetRecv(*ktls.Keys) error
	Recv(p []byte) (kind byte, n int, err error)
	Send(kind byte, payload []byte) error
	Settle() error
}

// A kernel does what Linux leaves to user space: alerts, tickets and KeyUpdate.
type kernel struct {
	c     *conn
	sock  socket
	raw   syscall.RawConn
	tls13 bool

	// The reader's.
	readErr error
	kind    byte   // of partial
	partial []byte // the start of an alert or a handshake message
	idle    int

	notified bool // under c.writing

	mu         sync.Mutex // never held while waiting
	send, recv *ktls.Keys // kept in TLS 1.3, to derive the next ones
	tickets    *ktls.Keys // those that crypto/tls still reads with, if it wants tickets
	owed       bool       // the peer has asked for a KeyUpdate
	writeErr   error
}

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
	c.wire.tap = &tap{kernel: &kernel{c: c, sock: sock, raw: raw}}
	return c.wire.tap.watch(cfg, c.client)
}

// startKernel hands over what it can. It returns why the kernel does not receive.
func (c *conn) startKernel(cfg *tls.Config) (err error) {
	t, cs := c.wire.tap, c.tls.ConnectionState()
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

func (k *kernel) clear() {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.send.Clear()
	k.recv.Clear()
	k.tickets.Clear()
}

func (k *kernel) read(p []byte) (int, error) {
	for k.readErr == nil && len(p) > 0 {
		kind, n, err := k.sock.Recv(p)
		switch {
		case errors.Is(err, os.ErrDeadlineExceeded):
			return 0, err
		case err == io.EOF:
			k.readErr = errTruncated
		case errors.Is(err, syscall.EBADMSG):
			k.readErr = k.refuse(badRecordMAC)
		case errors.Is(err, syscall.EMSGSIZE):
			k.readErr = k.refuse(recordOverflow)
		case err != nil:
			k.readErr = fmt.Errorf("xtls: %w", err)
			k.stopSending(k.readErr) // after a reset, the kernel would swallow one more record
		case len(k.partial) > 0 && kind != k.kind:
			k.readErr = k.refuse(unexpectedMessage)
		case n == 0:
			k.readErr = k.count()
		case kind == ktls.Data:
			k.idle = 0
			return n, nil
		default:
			k.kind, k.partial = kind, append(k.partial, p[:n]...)
			clear(p[:n])
			k.readErr = k.control()
		}
	}
	return 0, k.readErr
}

func (k *kernel) count() error {
	if k.idle++; k.idle > maxIdle {
		return k.refuse(unexpectedMessage)
	}
	return nil
}

// control handles the whole messages in k.partial.
func (k *kernel) control() error {
	for len(k.partial) > 0 {
		size, handle := 2, k.alert
		if k.kind != ktls.Alert {
			size, handle = messageLen(k.partial), k.message
			if k.kind != ktls.Handshake || !k.tls13 || size > maxMessage {
				return k.refuse(unexpectedMessage)
			}
		}
		if len(k.partial) < size {
			return nil
		}
		msg := k.partial[:size]
		k.partial = k.partial[size:]
		if err := handle(msg); err != nil {
			return err
		}
		if err := k.count(); err != nil {
			return err
		}
	}
	k.partial = nil
	return nil
}

func (k *kernel) alert(msg []byte) error {
	alert := tls.AlertError(msg[1])
	switch {
	case alert == closeNotify:
		return io.EOF
	case k.tls13 && alert == userCanceled, !k.tls13 && msg[0] == warning:
		return nil
	}
	err := &net.OpError{Op: "remote error", Err: alert}
	k.stopSending(err)
	return err
}

func (k *kernel) message(msg []byte) error {
	switch {
	case msg[0] == newSessionTicket && k.c.client:
		return k.ticket(msg)
	case msg[0] != keyUpdate, len(k.partial) > 0: // nothing may follow under the old keys
		return k.refuse(unexpectedMessage)
	case len(msg) != 5 || msg[4] > 1:
		return k.refuse(decodeError)
	}
	k.mu.Lock()
	k.owed = k.owed || msg[4] == 1
	err := rekey(k.recv, k.sock.SetRecv)
	k.mu.Unlock()
	if err != nil {
		return k.fail(internalError, err)
	}
	return nil
}

func rekey(keys *ktls.Keys, set func(*ktls.Keys) error) error {
	if keys.Update() != nil {
		return net.ErrClosed // which is what clears them
	}
	if err := set(keys); err != nil {
		return fmt.Errorf("%w: %w", ErrKeyUpdate, err)
	}
	return nil
}

// ticket gives a session ticket to crypto/tls, which alone can make a session of it
// and takes it only as a record. A byte of data after it makes its Read return.
func (k *kernel) ticket(msg []byte) error {
	if k.tickets == nil {
		return nil
	}
	k.mu.Lock()
	replay, err := k.tickets.Seal(nil, ktls.Handshake, msg)
	if err == nil {
		replay, err = k.tickets.Seal(replay, ktls.Data, []byte{0})
	}
	k.mu.Unlock()
	if err == nil {
		k.c.wire.replay = replay
		_, err = k.c.tls.Read(make([]byte, 1))
		k.c.wire.replay = nil
	}
	if err != nil {
		return k.fail(decodeError, fmt.Errorf("xtls: session ticket: %w", err))
	}
	return nil
}

func (k *kernel) refuse(alert tls.AlertError) error {
	return k.fail(alert, &net.OpError{Op: "local error", Err: alert})
}

// fail ends both directions with err. It tells the peer, unless a write is in the way.
func (k *kernel) fail(alert tls.AlertError, err error) error {
	if k.c.writing.TryLock() {
		defer k.c.writing.Unlock()
		if !k.notified {
			_ = k.last(fatal, alert) // the peer learns of it from the close otherwise
		}
	}
	k.stopSending(err)
	return err
}

func (k *kernel) stopSending(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.writeErr = cmp.Or(k.writeErr, err)
}

// ready prepares for writing data. The caller holds c.writing, as for what follows.
// A KeyUpdate is answered only now, so that the reader never waits for the writer.
func (k *kernel) ready() error {
	k.mu.Lock()
	owed, err := k.owed, k.writeErr
	k.owed = false
	k.mu.Unlock()
	if err != nil || !owed {
		return err
	}
	err = k.sock.Send(ktls.Handshake, []byte{keyUpdate, 0, 0, 1, 0})
	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil {
		k.owed = true
		return err
	}
	k.writeErr = cmp.Or(k.writeErr, rekey(k.send, k.sock.SetSend))
	return k.writeErr
}

// notify sends close_notify, once.
func (k *kernel) notify() error {
	if k.notified {
		return nil
	}
	k.mu.Lock()
	err := k.writeErr
	k.mu.Unlock()
	if err == nil {
		err = k.last(warning, closeNotify)
	}
	k.stopSending(net.ErrClosed)
	return err
}

// last sends the last record.
func (k *kernel) last(level byte, alert tls.AlertError) error {
	k.notified = true
	_ = k.c.SetWriteDeadline(time.Now().Add(closeTimeout)) // fails only once closed, as Send will
	err := k.sock.Send(ktls.Alert, []byte{level, byte(alert)})
	if err == nil {
		_ = k.sock.Settle() // even with little room, the record has probably left
	}
	return err
}
