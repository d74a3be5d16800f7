package xnet

import (
	"math"
	"net"
	"syscall"

	"github.com/goxtc/goxtc/internal/poll"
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

// maxPieces is the most that one vectored write gets. Package net passes all that it is given
// to Windows, and Wine refuses more than this.
const maxPieces = 1024

// writeStream is the portable write of q.vec: vectored for package net's own sockets, and
// gathered for other streams.
func (c *Conn) writeStream(q *sendQueue) (int, error) {
	switch c.nc.(type) {
	case *net.TCPConn, *net.UnixConn:
		return c.writeVectored(q)
	}
	if c.dog.Load() == nil {
		return writeGathered(c.nc, q.vec)
	}
	return writeGathered((*pacedStream)(c), q.vec)
}

// writeStep returns how much one Write may take without hiding the peer's progress.
func (c *Conn) writeStep() int {
	switch w := c.dog.Load(); {
	case w == nil:
		return math.MaxInt
	case w.paced:
		return pacedWrite
	}
	return gatherSize
}

func (c *Conn) writeVectored(q *sendQueue) (total int, err error) {
	for vec := q.vec; len(vec) > 0 && err == nil; c.wrote(true) {
		whole, room := 0, c.writeStep()
		for ; whole < min(len(vec), maxPieces-1) && len(vec[whole]) <= room; whole++ {
			room -= len(vec[whole])
		}
		var tail []byte // of a piece that is cut in two
		if q.rest, vec = vec[:min(whole+1, len(vec))], vec[whole:]; len(vec) > 0 {
			room = min(room, len(vec[0]))
			vec[0], tail = vec[0][:room], vec[0][room:]
		}
		var n int64
		n, err = q.rest.WriteTo(c.nc)
		if total, q.rest = total+int(n), nil; len(vec) > 0 {
			vec[0] = tail
		}
	}
	return total, err
}

// A pacedStream writes a step at a time, and tells the watchdog of each.
type pacedStream Conn

func (s *pacedStream) Write(p []byte) (done int, err error) {
	c := (*Conn)(s)
	for step := c.writeStep(); done < len(p) && err == nil; c.wrote(true) {
		var n int
		n, err = c.nc.Write(p[done:][:min(step, len(p)-done)])
		done += n
	}
	return done, err
}
