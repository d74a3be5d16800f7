package xnet

import (
	"context"
	"net"
	"os"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/errs"
)

// WrapListener takes over any listener, such as one for TLS. The options apply
// to each accepted connection, as with [Listen].
//
// If l has the method AcceptContext(context.Context) (net.Conn, error), that is
// what accepts. Otherwise contexts interrupt l through its SetDeadline method.
// With neither, a goroutine accepts, and keeps a late connection for the next call.
func WrapListener(l net.Listener, opts ...Option) (*Listener, error) {
	if l == nil {
		return nil, errs.Invalidf("xnet: nil listener")
	}
	cfg, err := newConfig(opts)
	if err != nil {
		return nil, err
	}
	ln, ok := l.(deadlineListener)
	if !ok {
		p := &interruptibleListener{Listener: l}
		p.changed.L = &p.mu
		ln = p
	}
	own, _ := l.(contextListener)
	cfg.forAccepted()
	return &Listener{ln: ln, own: own, cfg: cfg}, nil
}

type contextListener interface {
	AcceptContext(ctx context.Context) (net.Conn, error)
}

// accept waits for the next stream.
func (l *Listener) accept(ctx context.Context) (net.Conn, error) {
	if l.own != nil {
		return l.own.AcceptContext(ctx)
	}
	g := ioWatch{ctx: ctx, target: l}
	g.Blocking()
	nc, err := l.ln.Accept()
	_, err = g.finish(err)
	return nc, err
}

// configFor returns the configuration of an accepted stream, which may be
// simulated though a wrapped listener could not tell.
func (l *Listener) configFor(nc net.Conn) *config {
	sim := simUnder(nc)
	if sim == nil {
		return l.cfg
	}
	cfg := *l.cfg
	cfg.sim = sim
	return &cfg
}

// An interruptibleListener lets the one caller of Accept give up on a listener that has
// no deadline. Any deadline but zero counts as passed.
type interruptibleListener struct {
	net.Listener

	mu                sync.Mutex
	changed           sync.Cond
	busy, cut, closed bool
	conn              net.Conn // the outcome that nobody has taken yet
	err               error
}

func (p *interruptibleListener) Accept() (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for {
		switch conn, err := p.conn, p.err; {
		case p.closed:
			return nil, net.ErrClosed
		case conn != nil || err != nil:
			p.conn, p.err = nil, nil
			return conn, err
		case p.cut:
			return nil, os.ErrDeadlineExceeded
		case !p.busy:
			p.busy = true
			go p.fetch()
		}
		p.changed.Wait()
	}
}

func (p *interruptibleListener) fetch() {
	conn, err := p.Listener.Accept()
	p.update(func() {
		if p.busy, p.err = false, err; err == nil {
			p.conn = conn
		}
	})
}

func (p *interruptibleListener) SetDeadline(t time.Time) error {
	p.update(func() { p.cut = !t.IsZero() })
	return nil
}

func (p *interruptibleListener) Close() error {
	p.update(func() { p.closed = true })
	return p.Listener.Close()
}

// update makes a change, and closes a connection that nobody can take any more.
func (p *interruptibleListener) update(change func()) {
	var orphan net.Conn
	p.mu.Lock()
	if change(); p.closed {
		orphan, p.conn = p.conn, nil
	}
	p.changed.Broadcast()
	p.mu.Unlock()
	if orphan != nil {
		orphan.Close()
	}
}
