package xnet

import (
	"net"
	"syscall"

	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/transport"
)

// These are the optional methods of a stream that is not a plain socket.
type (
	// A layer is a stream that runs over another, as TLS does.
	layer interface{ NetConn() net.Conn }

	// A serverSide is a layer that knows whether the peer began the connection.
	serverSide interface{ ServerSide() bool }

	// An inputWatcher is a layer that calls f, during Read, whenever bytes reach it.
	inputWatcher interface{ WatchInput(f func(inRecord bool)) }

	// An outputWatcher calls f, during Write, whenever the peer has taken bytes.
	outputWatcher interface{ WatchOutput(f func()) }

	// A backlogger answers [Conn.backlog] for a simulated socket.
	backlogger interface{ Backlog() (in, out int) }

	halfCloser interface{ CloseWrite() error }
)

// layered says whether c's stream runs over another, so that a write may have been cut
// short there even though it counts no byte as written.
func (c *Conn) layered() bool {
	_, ok := c.nc.(layer)
	return ok
}

// socket returns the stream under all layers.
func (c *Conn) socket() net.Conn {
	nc := c.nc
	for l, ok := nc.(layer); ok && l.NetConn() != nil; l, ok = nc.(layer) {
		nc = l.NetConn()
	}
	return nc
}

// backlog returns how many bytes have arrived and lie unread in the socket, and how many
// were written and have not reached the peer. Only Linux and a simulation can tell.
func (c *Conn) backlog() (in, out int, known bool) {
	switch s := c.socket().(type) {
	case backlogger:
		in, out = s.Backlog()
		return in, out, true
	case syscall.Conn:
		if raw, err := s.SyscallConn(); err == nil {
			in, out, err = poll.Backlog(raw)
			return in, out, err == nil
		}
	}
	return 0, 0, false
}

// pacedWrite is the most that one Write gets when only its return shows progress.
const pacedWrite = 16 << 10

// A pacer is a Conn as the transport.Pacer of its stream, which keeps the watchdog informed.
type pacer Conn

func (p *pacer) Step() int {
	switch w := p.timeouts.Load(); {
	case w == nil:
		return transport.NoStep
	case w.paced:
		return pacedWrite
	}
	return transport.GatherSize
}

func (p *pacer) Wrote() { (*Conn)(p).writeProgress(true) }
