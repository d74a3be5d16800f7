package xnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/simnet"
	"github.com/goxtc/goxtc/xtc"
)

// A Listener accepts connections. Any goroutine may use it.
type Listener struct {
	ln  deadlineListener
	own contextListener // set if it watches contexts itself
	cfg *config

	// A listener has one deadline, so one caller at a time waits on it.
	mu        sync.Mutex
	accepting bool
	others    core.WaitList
	returned  []*Conn // by a Server that ended before it had room for them
	closed    bool
}

type deadlineListener interface {
	net.Listener
	SetDeadline(t time.Time) error
}

// Listen listens on addr. The network is "tcp", "tcp4", "tcp6" or "unix", and
// the options apply to each accepted connection.
//
// For TCP, an empty addr is a free port on loopback. Any other means what it
// does to [net.Listen], so ":7000" is every interface.
func Listen(ctx context.Context, network, addr string, opts ...Option) (*Listener, error) {
	cfg, err := prepare(ctx, network, opts)
	if err != nil {
		return nil, err
	}
	if addr == "" && network == "tcp6" {
		addr = "[::1]:0"
	} else if addr == "" && network != "unix" {
		addr = "127.0.0.1:0"
	}
	var ln net.Listener
	if cfg.sim != nil {
		ln, err = simnet.Of(ctx).Listen(network, addr)
	} else {
		ln, err = await(ctx, func(ctx context.Context) (net.Listener, error) {
			var lc net.ListenConfig
			if cfg.ring != nil && cfg.zeroCopy != nil {
				lc.SetMultipathTCP(false) // its sockets refuse SEND_ZC
			}
			return lc.Listen(ctx, network, addr)
		})
	}
	if err != nil {
		return nil, err
	}
	cfg.forAccepted()
	return &Listener{ln: ln.(deadlineListener), cfg: cfg}, nil
}

// Accept waits for a connection. If descriptors or kernel memory have run out,
// its error matches [xtc.ErrLimit], and the client stays in the backlog.
func (l *Listener) Accept(ctx context.Context) (*Conn, error) {
	l.cfg.simEnter("accept")
	if err := l.lock(ctx); err != nil {
		return nil, err
	}
	defer l.unlock()
	if c := l.takeReturned(); c != nil {
		return c, nil
	}
	nc, err := l.accept(ctx)
	switch {
	case err == nil:
		return newConn(nc, l.configFor(nc)), nil
	case errors.Is(err, net.ErrClosed):
		return nil, errClosed
	case exhausted(err):
		return nil, fmt.Errorf("%w: %w", xtc.ErrLimit, err)
	}
	return nil, err
}

// putBack keeps an unused connection for the next Accept.
func (l *Listener) putBack(c *Conn) {
	l.mu.Lock()
	closed := l.closed
	if !closed {
		l.returned = append(l.returned, c)
	}
	l.mu.Unlock()
	if closed {
		c.dropPeer(errClosed, true)
	}
}

func (l *Listener) takeReturned() (c *Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.returned) > 0 {
		c = l.returned[0]
		l.returned = slices.Delete(l.returned, 0, 1)
	}
	return c
}

func (l *Listener) lock(ctx context.Context) error {
	if err := core.Err(ctx); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := waitIn(ctx, &l.others, l.cfg.sim, &l.mu, "another Accept", func() bool { return !l.accepting })
	if err == nil {
		l.accepting = true
	}
	return err
}

func (l *Listener) unlock() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.accepting = false
	l.others.WakeAll()
}

func (l *Listener) simulation() *core.Loop { return l.cfg.sim }

func (l *Listener) interrupt(_ direction, on bool) {
	var t time.Time
	if on {
		t = longAgo()
	}
	_ = l.ln.SetDeadline(t) // fails only once closed, which ends Accept too
}

// Addr returns the address that l listens on.
func (l *Listener) Addr() net.Addr { return l.ln.Addr() }

// Close stops listening, and removes a Unix socket's file. Accept then gives
// [xtc.ErrClosed]. Accepted connections stay open.
func (l *Listener) Close() error {
	l.cfg.simEnter("close a listener")
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	for c := l.takeReturned(); c != nil; c = l.takeReturned() {
		c.dropPeer(errClosed, true) // as the kernel does to its backlog
	}
	err := l.ln.Close()
	if errors.Is(err, net.ErrClosed) {
		return errClosed
	}
	return err
}

func exhausted(err error) bool {
	errno, _ := errors.AsType[syscall.Errno](err)
	const wsaEMFILE, wsaENOBUFS = 10024, 10055 // Windows has its own numbers
	switch errno {
	case syscall.EMFILE, syscall.ENFILE, syscall.ENOBUFS, syscall.ENOMEM, wsaEMFILE, wsaENOBUFS:
		return true
	}
	return false
}
