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

// A socket is a *ktls.Socket's handling of records.
type socket interface {
	SetSend(*ktls.Keys) error
	SetRecv(*ktls.Keys) error
	Recv(p []byte) (kind byte, n int, err error)
	Send(kind byte, payload []byte) error
	AwaitRoom() error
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

	lastSent bool // under c.writing

	mu              sync.Mutex // never held while waiting
	send, recv      *ktls.Keys // kept in TLS 1.3, to derive the next ones
	tickets         *ktls.Keys // those that crypto/tls still reads with, if it wants tickets
	updateRequested bool       // the peer has asked for a KeyUpdate
	writeErr        error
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
			k.readErr = k.sendFatal(badRecordMAC)
		case errors.Is(err, syscall.EMSGSIZE):
			k.readErr = k.sendFatal(recordOverflow)
		case errors.Is(err, syscall.EINVAL):
			k.readErr = k.sendFatal(protocolVersion)
		case err != nil:
			k.readErr = fmt.Errorf("xtls: %w", err)
			k.stopSending(k.readErr) // after a reset, the kernel would swallow one more record
		case len(k.partial) > 0 && kind != k.kind:
			k.readErr = k.sendFatal(unexpectedMessage)
		case n == 0:
			k.readErr = k.countControl()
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

func (k *kernel) sendFatal(alert tls.AlertError) error {
	return k.fail(alert, &net.OpError{Op: "local error", Err: alert})
}

// fail ends both directions with err. It tells the peer, unless a write is in the way.
func (k *kernel) fail(alert tls.AlertError, err error) error {
	if k.c.writing.TryLock() {
		defer k.c.writing.Unlock()
		if !k.lastSent {
			_ = k.sendLast(fatal, alert) // the peer learns of it from the close otherwise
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

// beforeWrite prepares for writing data. The caller holds c.writing, as for what follows.
// A KeyUpdate is answered only now, so that the reader never waits for the writer.
func (k *kernel) beforeWrite() error {
	k.mu.Lock()
	updateRequested, err := k.updateRequested, k.writeErr
	k.updateRequested = false
	k.mu.Unlock()
	if err != nil || !updateRequested {
		return err
	}
	err = k.sock.Send(ktls.Handshake, []byte{keyUpdate, 0, 0, 1, 0})
	k.mu.Lock()
	defer k.mu.Unlock()
	if err != nil {
		k.updateRequested = true
		return err
	}
	k.writeErr = cmp.Or(k.writeErr, rekey(k.send, k.sock.SetSend))
	return k.writeErr
}

// sendCloseNotify sends close_notify, once.
func (k *kernel) sendCloseNotify() error {
	if k.lastSent {
		return nil
	}
	k.mu.Lock()
	err := k.writeErr
	k.mu.Unlock()
	if err == nil {
		err = k.sendLast(warning, closeNotify)
	}
	k.stopSending(net.ErrClosed)
	return err
}

// sendLast sends the last record.
func (k *kernel) sendLast(level byte, alert tls.AlertError) error {
	k.lastSent = true
	_ = k.c.SetWriteDeadline(time.Now().Add(closeTimeout)) // fails only once closed, as Send will
	err := k.sock.Send(ktls.Alert, []byte{level, byte(alert)})
	if err == nil {
		_ = k.sock.AwaitRoom() // even with little room, the record has probably left
	}
	return err
}
