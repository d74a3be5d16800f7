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

	"github.com/goxtc/goxtc/internal/backoff"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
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
// A client that stops inside a frame, or stops reading, is closed after a minute; see
// [WithReadTimeout] and [WithWriteTimeout]. At MaxConns, or when descriptors run out, a
// connection that has not moved a byte either way in its first second gives way to a new
// one: it is closed with [xtc.ErrLimit] and its process is stopped.
//
// When the server ends, it stops the connections' processes with
// [xtc.ErrShutdown] and waits until they have exited and their peers have the last
// frames. After Shutdown, or at once if it is killed, it kills them.
type Server struct {
	Listener *Listener
	// Conn gives the process for a new connection, or nil to turn it away.
	// Calls run concurrently, so neither a slow one nor a slow Init holds up others.
	Conn     func(c *Conn) proc.Spec
	Options  []proc.Option // for each connection's process
	MaxConns int           // further clients wait in the kernel's backlog; 0 means no limit
	Shutdown time.Duration // from Stop to Kill for open connections; default 5 s

	// FrameBudget is the memory that all connections' unfinished frames of over 64 KiB may
	// hold, and one frame more. Past it such frames wait, and one that holds memory and gains
	// less than 1 KiB in 3 s is closed with [xtc.ErrLimit], unless its read limit is
	// [xtc.Forever]. The default is 256 MiB.
	FrameBudget int

	_ struct{}
}

// Start starts the process that accepts connections.
func (s Server) Start(ctx context.Context, opts ...proc.Option) (proc.PID, error) {
	switch {
	case s.Listener == nil || s.Conn == nil:
		return proc.PID{}, errs.Invalidf("xnet: a Server needs a Listener and a Conn function")
	case s.MaxConns < 0 || s.Shutdown < 0 || s.FrameBudget < 0:
		return proc.PID{}, errs.Invalidf("xnet: a Server's MaxConns, Shutdown and FrameBudget cannot be negative")
	}
	s.Shutdown = cmp.Or(s.Shutdown, defaultShutdown)
	s.Options = append(slices.Clone(s.Options), func(o *core.Options) { o.Supervised = true })
	return proc.Func(func(p *proc.Proc) error {
		srv := &server{Server: s, p: p, loop: core.From(p).Loop(), cfg: *s.Listener.cfg}
		srv.cfg.budget = &budget{limit: cmp.Or(s.FrameBudget, defaultFrameBudget)}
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
	cfg  config // the listener's, with this server's budget

	mu       sync.Mutex
	sessions []*session
	unused   []unusedSession // oldest first
	changed  core.WaitList   // for a session to end
	stopping bool
	killing  bool
}

// A session lasts from accept until the process has exited and the connection
// is closed.
type session struct {
	srv     *server
	conn    *Conn
	pid     proc.PID // under srv.mu; zero while starting
	evicted bool     // under srv.mu
	index   int32    // in srv.sessions, or -1 once it has ended
}

// await waits until fewer than n sessions are left.
func (s *server) await(ctx context.Context, n int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return waitIn(ctx, &s.changed, s.loop, &s.mu, "connections to end", func() bool { return len(s.sessions) < n })
}

func (s *server) accept(starts context.Context) error {
	var pause time.Duration
	for {
		c, err := s.acceptWhenRoom()
		switch {
		case err == nil:
			pause = 0
			ss := s.open(c)
			go s.loop.SimGo(func() { ss.start(starts) })()
			continue
		case s.p.Err() != nil:
			return nil // a stop's reason becomes the exit reason
		case errors.Is(err, xtc.ErrClosed):
			return err
		case errors.Is(err, xtc.ErrLimit) && s.evictSilent():
			continue
		case pause == 0:
			s.p.Log().Warn("xnet: cannot accept; trying again", "addr", s.Listener.Addr().String(), "err", err)
		}
		pause = backoff.Next(pause, minPause, maxPause)
		if s.p.Sleep(pause) != nil {
			return nil
		}
	}
}

func (s *server) open(c *Conn) *session {
	if c.cfg.sim == s.cfg.sim {
		c.cfg = &s.cfg
	} else { // a wrapped listener did not know of the simulation
		cfg := s.cfg
		cfg.sim, c.cfg = c.cfg.sim, &cfg
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	ss := &session{srv: s, conn: c, index: int32(len(s.sessions))}
	s.sessions = append(s.sessions, ss)
	s.addUnused(ss)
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
	stopping, killing := s.stopping || ss.evicted, s.killing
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
	if p != nil && p.Attach((*connResource)(c)) {
		c.session = ss
	}
	return c.session != nil
}

func (ss *session) runs(p *core.Proc) bool { return ss != nil && core.PID(ss.pid).Proc() == p }

// exited closes the connection of a process that has exited, without blocking.
func (ss *session) exited() {
	c := ss.conn
	c.mu.Lock()
	// A layer's Close may wait to say goodbye.
	quick := !c.queued() && !c.layered() && !c.lingering() && !c.mustLinger()
	if quick {
		c.closing = true // so that nothing is queued from here on
	}
	c.mu.Unlock()
	if quick {
		ss.finish()
	} else {
		go ss.srv.loop.SimGo(ss.close)()
	}
}

// close gives the client as long for its last frames as for any others, since no caller
// is kept waiting.
func (ss *session) close() {
	c := ss.conn
	c.cfg.simEnter("close a connection")
	if err := c.close(c.cfg.closeStall()); errors.Is(err, xtc.ErrTimeout) {
		ss.srv.p.Log().Warn("xnet: peer did not take its last frames", "peer", c.RemoteAddr().String())
	}
	c.awaitLinger()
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
	s.sessions, ss.index = s.sessions[:n], -1
	s.pruneUnused()
	s.changed.WakeAll()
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
	if s.awaitFor(context.WithoutCancel(s.p), 1, s.Shutdown) {
		return nil
	}
	for _, ss := range s.mark(&s.killing) {
		ss.pid.Kill()
		_ = ss.conn.abort(errClosed) // ends a Read or Write, which has no context
		ss.conn.endLinger()
	}
	if s.awaitFor(context.Background(), 1, killGrace) {
		return nil
	}
	var stuck []proc.PID
	for _, ss := range s.mark(&s.killing) {
		stuck = append(stuck, ss.pid)
	}
	return fmt.Errorf("xnet: connections' processes still running after Kill: %v: %w", stuck, xtc.ErrTimeout)
}
