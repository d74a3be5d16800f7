package transport

import (
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/poll"
)

// A Pacer cuts up the writes to a stream. A blocking Write shows that the peer is reading only
// by returning, so a long one would look like a stalled peer.
type Pacer interface {
	// Step returns the most that one Write may get, or NoStep.
	Step() int
	// Wrote is called after each step.
	Wrote()
}

// NoStep is the step of a connection whose progress nobody watches.
const NoStep = math.MaxInt

var errNotLinuxTCP = fmt.Errorf("it needs a TCP socket on Linux: %w", errors.ErrUnsupported)

// A stream is the transport for any net.Conn.
type stream struct {
	nc    net.Conn
	pacer Pacer
}

func (*stream) NonBlocking() bool        { return false }
func (*stream) Unwatch()                 {}
func (*stream) Lender() Lender           { return nil }
func (*stream) RingErr() error           { return errNotLinuxTCP }
func (*stream) OnReadDeadline(time.Time) {}
func (*stream) OnClose()                 {}

func (*stream) Watch(poll.Watcher, func() (*poll.Poller, error)) error { return errors.ErrUnsupported }

func (s *stream) Read(p []byte, b poll.Blocker) (int, error) {
	b.Blocking()
	return s.nc.Read(p)
}

func (s *stream) Fill(in Input, b poll.Blocker) (n int, more bool, err error) {
	return Fill(in, func(p []byte) (int, error) { return s.Read(p, b) })
}

func (s *stream) Write(vec [][]byte, b poll.Blocker) (int, error) {
	b.Blocking()
	var w io.Writer = s.nc
	if s.pacer.Step() != NoStep {
		w = (*pacedWriter)(s)
	}
	return writeGathered(w, vec)
}

func (s *stream) Socket() (syscall.RawConn, error) {
	return nil, fmt.Errorf("xnet: %T is not a plain Linux socket: %w", s.nc, errors.ErrUnsupported)
}

func (s *stream) SpliceSource() (syscall.RawConn, error) { return s.Socket() }

// An offloader is a stream that may let plain bytes be written to its socket, as kernel TLS
// does. If ok, it has called f.
type offloader interface {
	WithWriteSocket(f func(syscall.RawConn) error) (ok bool, err error)
}

func (s *stream) WithWriteSocket(f func(syscall.RawConn) error) error {
	if o, ok := s.nc.(offloader); ok && poll.Supported {
		if ok, err := o.WithWriteSocket(f); ok || err != nil {
			return err
		}
	}
	_, err := s.Socket()
	return err
}

// A pacedWriter writes a step at a time.
type pacedWriter stream

func (w *pacedWriter) Write(p []byte) (done int, err error) {
	for step := w.pacer.Step(); done < len(p) && err == nil; w.pacer.Wrote() {
		var n int
		n, err = w.nc.Write(p[done:][:min(step, len(p)-done)])
		done += n
	}
	return done, err
}

// maxPieces is the most that one vectored write gets. Package net passes all that it is given
// to Windows, and Wine refuses more than this.
const maxPieces = 1024

// A vectoredStream is a stream over a socket of package net, which can write many pieces in
// one call without copying them.
type vectoredStream struct {
	stream
	pieces net.Buffers // here so that it is not allocated for each write
}

func newVectoredStream(nc net.Conn, pacer Pacer) Transport {
	return &vectoredStream{stream: stream{nc: nc, pacer: pacer}}
}

func (s *vectoredStream) Write(vec [][]byte, b poll.Blocker) (total int, err error) {
	for b.Blocking(); len(vec) > 0 && err == nil; s.pacer.Wrote() {
		// The step is some whole pieces, and as much of the next as there is room for.
		whole, room := 0, s.pacer.Step()
		for ; whole < min(len(vec), maxPieces-1) && len(vec[whole]) <= room; whole++ {
			room -= len(vec[whole])
		}
		var tail []byte
		if s.pieces, vec = vec[:min(whole+1, len(vec))], vec[whole:]; len(vec) > 0 {
			room = min(room, len(vec[0]))
			vec[0], tail = vec[0][:room], vec[0][room:]
		}
		var n int64
		n, err = s.pieces.WriteTo(s.nc)
		if total, s.pieces = total+int(n), nil; len(vec) > 0 {
			vec[0] = tail
		}
	}
	return total, err
}
