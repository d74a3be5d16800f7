package xtls

import (
	"container/list"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/xtc"
)

// Listen listens on addr as [xnet.Listen] does. Handshakes run side by side, and
// Accept returns connections as they complete, so a slow client holds up no other.
// Closing the listener drops the clients that have not been accepted.
//
// The handshakes do not end with ctx, and cfg's callbacks do not see its values.
func Listen(ctx context.Context, network, addr string, cfg *tls.Config, opts ...Option) (*xnet.Listener, error) {
	o, err := newOptions(opts)
	if err != nil {
		return nil, err
	}
	if err := checkServer(cfg); err != nil {
		return nil, err
	}
	plain, err := xnet.Listen(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	l := &listener{plain: plain, options: o, cfg: cfg, sim: simLoop(ctx)}
	go l.sim.SimGo(l.run)()
	return xnet.WrapListener(l, o.conn...)
}

// A listener accepts on a goroutine of its own, and shakes hands on one for each client.
type listener struct {
	*options
	plain *xnet.Listener
	cfg   *tls.Config
	sim   *core.Loop

	mu      sync.Mutex
	pending list.List // of *attempt, oldest first
	ready   []*conn
	failure error // of the last accept, which is not tried again until this is taken
	closed  bool
	waiters core.WaitList // run, and the one caller of Accept
}

// An attempt is a handshake in progress.
type attempt struct {
	conn      *conn
	cancel    context.CancelFunc
	evictable time.Time
	evicted   bool
}

// await waits, with l.mu held on entry and return, until done or l is closed.
func (l *listener) await(ctx context.Context, what string, done func() bool) error {
	w := core.NewWaiter(ctx, l.sim)
	defer w.Close()
	err := w.Await(&l.mu, &l.waiters, what, func() bool { return l.closed || done() })
	if l.closed {
		return net.ErrClosed
	}
	return err
}

func (l *listener) run() {
	for {
		plain, err := l.plain.Accept(context.Background())
		if err != nil {
			if !l.report(err) {
				return
			}
		} else if c := unwrap(plain, false); !l.startHandshake(c) {
			c.Conn.Close()
			return
		}
	}
}

// report passes err to Accept, and says whether l is still open.
func (l *listener) report(err error) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.failure = err
	l.waiters.WakeAll()
	return l.await(context.Background(), "Accept", func() bool { return l.failure == nil }) == nil
}

// startHandshake starts c's handshake once there is room, and says whether l is still open.
func (l *listener) startHandshake(c *conn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	var alarm *time.Timer
	stopAlarm := func() {
		if alarm != nil {
			alarm.Stop()
		}
	}
	defer stopAlarm()
	err := l.await(context.Background(), "room for a handshake", func() bool {
		if l.pending.Len()+len(l.ready) < l.maxHandshakes {
			return true
		}
		if e := l.pending.Front(); e != nil {
			oldest := e.Value.(*attempt)
			if left := time.Until(oldest.evictable); left > 0 {
				stopAlarm()
				alarm = time.AfterFunc(left, l.sim.SimGo(func() {
					l.mu.Lock()
					defer l.mu.Unlock()
					l.waiters.WakeAll()
				}))
			} else {
				oldest.evicted = true
				oldest.cancel()
			}
		}
		return false
	})
	if err != nil {
		return false
	}
	ctx, cancel := context.WithCancel(context.Background())
	a := &attempt{conn: c, cancel: cancel, evictable: time.Now().Add(l.timeout / 10)}
	e := l.pending.PushBack(a)
	go l.sim.SimGo(func() { l.finish(e, l.handshake(ctx, l.sim, c, l.cfg)) })()
	return true
}

// finish takes the outcome of a handshake.
func (l *listener) finish(e *list.Element, err error) {
	l.mu.Lock()
	a := l.pending.Remove(e).(*attempt)
	closed := l.closed
	if err == nil && !closed {
		l.ready = append(l.ready, a.conn)
	}
	l.waiters.WakeAll()
	l.mu.Unlock()
	a.cancel()
	switch {
	case err == nil && closed:
		a.conn.drop()
	case err != nil && !closed && l.rejected != nil:
		if a.evicted {
			err = fmt.Errorf("xtls: the oldest of %d handshakes made way: %w", l.maxHandshakes, xtc.ErrLimit)
		}
		l.rejected(a.conn.RemoteAddr(), err)
	}
}

// AcceptContext is what the xnet.Listener calls.
func (l *listener) AcceptContext(ctx context.Context) (net.Conn, error) {
	if l.sim != nil {
		l.sim.SimEnter("accept", nil)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	err := l.await(ctx, "a TLS client", func() bool { return len(l.ready) > 0 || l.failure != nil })
	if err != nil {
		return nil, err
	}
	defer l.waiters.WakeAll()
	if len(l.ready) == 0 {
		err, l.failure = l.failure, nil
		return nil, err
	}
	c := l.ready[0]
	l.ready[0], l.ready = nil, l.ready[1:]
	return c, nil
}

func (l *listener) Accept() (net.Conn, error) { return l.AcceptContext(context.Background()) }

func (l *listener) Addr() net.Addr { return l.plain.Addr() }

func (l *listener) Close() error {
	l.mu.Lock()
	ready := l.ready
	l.closed, l.ready = true, nil
	for e := l.pending.Front(); e != nil; e = e.Next() {
		e.Value.(*attempt).cancel()
	}
	l.waiters.WakeAll()
	l.mu.Unlock()
	for _, c := range ready {
		c.drop()
	}
	return l.plain.Close()
}

// drop closes a connection that nobody has used, with no close_notify.
func (c *conn) drop() {
	c.writeFailed = true
	c.Close()
}
