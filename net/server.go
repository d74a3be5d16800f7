package xnet

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultShutdown = 5 * time.Second
	killGrace       = time.Second // for killed processes to unwind

	// The pause after a failed accept doubles between these.
	minPause = 5 * time.Millisecond
	maxPause = 250 * time.Millisecond
)

// A Server is a [proc.Spec] that runs one process per connection, and closes
// the connection when that process exits. One process's crash touches no other.
//
// The listener stays the caller's, so a restart refuses no client. Closing it
// ends the server with [xtc.ErrClosed]. Any other failure to accept, such as
// running out of descriptors, is logged and tried again after a pause.
//
// Give the listener [WithIdleTimeout], [WithReadTimeout] and [WithWriteTimeout],
// or a silent, trickling or stalled client can hold its slot for ever.
//
// When the server ends, it stops the connections' processes with
// [xtc.ErrShutdown] and waits until they have exited and their queued frames
// are written. After Shutdown, or at once if it is killed, it kills them.
type Server struct {
	Listener *Listener
	// Conn gives the process for a new connection, or nil to turn it away.
	// Calls run concurrently, so neither a slow one nor a slow Init holds up others.
	Conn     func(c *Conn) proc.Spec
	Options  []proc.Option // for each connection's process
	MaxConns int           // further clients wait in the kernel's backlog; 0 means no limit
	Shutdown time.Duration // from Stop to Kill for open connections; default 5 s
	_        struct{}
}

// Start starts the process that accepts connections.
func (s Server) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	switch {
	case s.Listener == nil || s.Conn == nil:
		return proc.PID{}, invalid("a Server needs a Listener and a Conn function")
	case s.MaxConns < 0 || s.Shutdown < 0:
		return proc.PID{}, invalid("a Server's MaxConns and Shutdown cannot be negative")
	}
	s.Shutdown = cmp.Or(s.Shutdown, defaultShutdown)
	s.Options = append(slices.Clone(s.Options), func(o *core.Options) { o.Supervised = true })
	return proc.Func(func(p *proc.Proc) error {
		srv := &server{Server: s, p: p, loop: core.From(p).Loop()}
		starts, cancel := context.WithCancelCause(p)
		err := srv.accept(starts)
		cancel(xtc.ErrShutdown)
		if stuck := srv.shutdown(); stuck != nil {
			return errors.Join(err, stuck)
		}
		return err
	}).Start(ctx, opts...)
}

// A server is one run of a Server.
type server struct {
	Server
	p    *proc.Proc
	loop *core.Loop

	mu       sync.Mutex
	sessions []*session
	changed  waitList // for a session to end
	stopping bool
	killing  bool
}

// A session lasts from accept until the process has exited and the connection
// is closed.
type session struct {
	srv   *server
	conn  *Conn
	pid   proc.PID // under srv.mu; zero while starting
	index int      // in srv.sessions
}

// await waits until fewer than n sessions are left.
func (s *server) await(ctx context.Context, n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.changed.wait(ctx, s.loop, &s.mu, "connections to end", func() bool { return len(s.sessions) < n })
}

func (s *server) accept(starts context.Context) error {
	var pause time.Duration
	for {
		if s.MaxConns > 0 {
			if err := s.await(s.p, s.MaxConns); err != nil {
				return nil // a stop's reason becomes the exit reason
			}
		}
		c, err := s.Listener.Accept(s.p)
		switch {
		case err == nil:
			pause = 0
			ss := s.open(c)
			go s.loop.Fork(func() { ss.start(starts) })()
			continue
		case s.p.Err() != nil:
			return nil
		case errors.Is(err, xtc.ErrClosed):
			return err
		case pause == 0:
			s.p.Log().Warn("xnet: cannot accept; trying again", "addr", s.Listener.Addr().String(), "err", err)
		}
		pause = min(max(2*pause, minPause), maxPause)
		if s.p.Sleep(pause) != nil {
			return nil
		}
	}
}

func (s *server) open(c *Conn) *session {
	s.mu.Lock()
	defer s.mu.Unlock()
	ss := &session{srv: s, conn: c, index: len(s.sessions)}
	s.sessions = append(s.sessions, ss)
	return ss
}

// start starts the connection's process, on a goroutine that ends with that.
func (ss *session) start(ctx context.Context) {
	s, attached := ss.srv, false
	defer func() {
		if v := recover(); v != nil {
			s.p.Log().Error("xnet: panic starting a connection's process", "panic", v, "stack", string(debug.Stack()))
		}
		if !attached {
			ss.close()
		}
	}()
	spec := s.Conn(ss.conn)
	if spec == nil {
		return
	}
	pid, err := spec.Start(ctx, s.Options...)
	if err != nil {
		// A process that failed in its set-up has logged that itself.
		if errors.Is(err, xtc.ErrLimit) || errors.Is(err, xtc.ErrInvalid) || errors.Is(err, xtc.ErrNameTaken) {
			s.p.Log().Warn("xnet: cannot start a connection's process", "err", err)
		}
		return
	}
	s.mu.Lock()
	ss.pid = pid
	stopping, killing := s.stopping, s.killing
	s.mu.Unlock()
	if killing {
		pid.Kill()
	} else if stopping {
		pid.Stop(xtc.ErrShutdown)
	}
	attached = ss.attach()
}

// attach has exited called, and reports whether the process was still running.
func (ss *session) attach() bool {
	c, p := ss.conn, core.PID(ss.pid).Proc()
	c.mu.Lock()
	defer c.mu.Unlock()
	if p != nil && p.Attach((*tie)(c)) {
		c.session = ss
	}
	return c.session != nil
}

func (ss *session) runs(p *core.Proc) bool { return ss != nil && core.PID(ss.pid).Proc() == p }

// exited closes the connection of a process that has exited, without blocking.
func (ss *session) exited() {
	c := ss.conn
	c.mu.Lock()
	quick := !c.queued() && !c.layered() // a layer's Close may wait to say goodbye
	if quick {
		c.closing = true // so that nothing is queued from here on
	}
	c.mu.Unlock()
	if quick {
		ss.finish()
	} else {
		go ss.srv.loop.Fork(ss.close)()
	}
}

func (ss *session) close() {
	if err := ss.conn.Close(); errors.Is(err, xtc.ErrTimeout) {
		ss.srv.p.Log().Warn("xnet: peer did not take its last frames", "peer", ss.conn.RemoteAddr().String())
	}
	ss.finish()
}

func (ss *session) finish() {
	_ = ss.conn.abort(errClosed) // nobody is left to tell
	s := ss.srv
	s.mu.Lock()
	defer s.mu.Unlock()
	n := len(s.sessions) - 1
	last := s.sessions[n]
	s.sessions[ss.index], last.index = last, ss.index
	s.sessions[n] = nil
	s.sessions = s.sessions[:n]
	s.changed.wakeAll()
}

// mark sets a flag that processes still starting will see, and returns the
// sessions as they are at that moment.
func (s *server) mark(flag *bool) []session {
	s.mu.Lock()
	defer s.mu.Unlock()
	*flag = true
	all := make([]session, len(s.sessions))
	for i, ss := range s.sessions {
		all[i] = *ss
	}
	return all
}

// shutdown ends every session. Its error names the processes that would not end.
func (s *server) shutdown() error {
	for _, ss := range s.mark(&s.stopping) {
		ss.pid.Stop(xtc.ErrShutdown)
	}
	if s.awaitAll(context.WithoutCancel(s.p), s.Shutdown) {
		return nil
	}
	for _, ss := range s.mark(&s.killing) {
		ss.pid.Kill()
		_ = ss.conn.abort(errClosed) // ends a Read or Write, which has no context
	}
	if s.awaitAll(context.Background(), killGrace) {
		return nil
	}
	var stuck []proc.PID
	for _, ss := range s.mark(&s.killing) {
		stuck = append(stuck, ss.pid)
	}
	return fmt.Errorf("xnet: connections' processes still running after Kill: %v: %w", stuck, xtc.ErrTimeout)
}

func (s *server) awaitAll(ctx context.Context, d time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return s.await(ctx, 1) == nil
}
