package xtls

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"

	"github.com/goxtc/goxtc/internal/ktls"
)

const (
	warning, fatal = 1, 2

	closeNotify       tls.AlertError = 0
	unexpectedMessage tls.AlertError = 10
	badRecordMAC      tls.AlertError = 20
	recordOverflow    tls.AlertError = 22
	decodeError       tls.AlertError = 50
	protocolVersion   tls.AlertError = 70
	internalError     tls.AlertError = 80
	userCanceled      tls.AlertError = 90

	newSessionTicket, keyUpdate = 4, 24

	// maxIdle bounds the messages between one byte of data and the next.
	maxIdle = 32
)

// countControl ends a connection whose peer sends only records without data.
func (k *kernel) countControl() error {
	if k.idle++; k.idle > maxIdle {
		return k.sendFatal(unexpectedMessage)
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
				return k.sendFatal(unexpectedMessage)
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
		if err := k.countControl(); err != nil {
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
		return k.sendFatal(unexpectedMessage)
	case len(msg) != 5 || msg[4] > 1:
		return k.sendFatal(decodeError)
	}
	k.mu.Lock()
	k.updateRequested = k.updateRequested || msg[4] == 1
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
