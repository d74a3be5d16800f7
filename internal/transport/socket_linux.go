package transport

import (
	"net"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/poll"
)

// newSocket chooses the transport for a TCP or Unix socket.
func newSocket(nc net.Conn, cfg Config) Transport {
	raw, err := nc.(syscall.Conn).SyscallConn()
	if err != nil {
		return newVectoredStream(nc, cfg.Pacer) // whose every call reports the fault
	}
	if _, unix := nc.(*net.UnixConn); unix {
		return &plainSocket{raw: raw, unix: true}
	}
	if cfg.Ring == nil {
		return newTCP(raw, cfg.Lend)
	}
	if err := cfg.Ring.check(); err != nil {
		return &ringRefused{newTCP(raw, cfg.Lend), err}
	}
	return newRingSocket(raw, cfg)
}

func newTCP(raw syscall.RawConn, lend *LendLimits) Transport {
	if lend != nil {
		return newZeroCopySocket(raw, *lend)
	}
	return &plainSocket{raw: raw}
}

// A plainSocket is the default transport on Linux, and the base of the other two for sockets.
// Every idle connection has one, so it is kept small.
type plainSocket struct {
	raw    syscall.RawConn
	poller *poll.Poller // set while it is watched
	slot   poll.Slot
	unix   bool
}

func (*plainSocket) NonBlocking() bool        { return true }
func (*plainSocket) Lender() Lender           { return nil }
func (*plainSocket) RingErr() error           { return errNotLinuxTCP }
func (*plainSocket) OnReadDeadline(time.Time) {}
func (*plainSocket) OnClose()                 {}

func (s *plainSocket) Socket() (syscall.RawConn, error)       { return s.raw, nil }
func (s *plainSocket) SpliceSource() (syscall.RawConn, error) { return s.raw, nil }

func (s *plainSocket) WithWriteSocket(f func(syscall.RawConn) error) error { return f(s.raw) }

func (s *plainSocket) Read(p []byte, b poll.Blocker) (int, error) { return poll.Read(s.raw, p, b) }

func (s *plainSocket) Fill(in Input, b poll.Blocker) (n int, more bool, err error) {
	n, more, err = Fill(in, func(p []byte) (int, error) { return poll.Read(s.raw, p, b) })
	return n, more || s.unix, err // a Unix socket also cuts a read short where descriptors were sent
}

func (s *plainSocket) Write(vec [][]byte, b poll.Blocker) (int, error) {
	return poll.Write(s.raw, vec, b)
}

func (s *plainSocket) Watch(w poll.Watcher, poller func() (*poll.Poller, error)) error {
	p, err := poller()
	if err != nil {
		return err
	}
	if s.slot, err = p.Add(s.raw, w); err == nil {
		s.poller = p
	}
	return err
}

func (s *plainSocket) Unwatch() {
	s.poller.Remove(s.raw, s.slot)
	s.poller = nil
}
