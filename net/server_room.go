package xnet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/goxtc/goxtc/xtc"
)

// firstByteTime is how long a connection is safe from giving way, so that a crowd of new
// clients do not push each other out before they can speak.
const firstByteTime = time.Second

var errEvicted = fmt.Errorf("%w to make room in a full server, having never moved a byte: %w", errClosed, xtc.ErrLimit)

// An unusedSession is a session that is not known to have moved a byte. Its entry may outlast that,
// and the session too, until it is pruned.
type unusedSession struct {
	*session
	since time.Time
}

// used says whether c is known to have moved a byte, either way.
func (c *Conn) used() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.sent || c.Received() > 0
}

// silent says whether c has not, even unseen by its process.
func (c *Conn) silent() bool {
	in, _, known := c.backlog()
	if w := c.timeouts.Load(); w != nil {
		w.mu.Lock()
		inRecord := w.inRecord
		w.mu.Unlock()
		if inRecord {
			return false
		}
	}
	c.mu.Lock()
	reading := c.reading
	c.mu.Unlock()
	// A layer may have bytes of its own, which only a reader would have found.
	return in == 0 && (reading || known && !c.layered()) && !c.used()
}

// addUnused is called with s.mu held, as is pruneUnused.
func (s *server) addUnused(ss *session) {
	if s.cfg.limits[idleLimit] == xtc.Forever {
		return
	}
	if len(s.unused) == cap(s.unused) {
		s.unused = slices.DeleteFunc(s.unused, func(n unusedSession) bool { return n.index < 0 || n.conn.used() })
		s.unused = slices.Grow(s.unused, len(s.unused)) // which spreads the cost of that
	}
	s.unused = append(s.unused, unusedSession{ss, time.Now()})
}

// pruneUnused lets go of sessions that have ended, once they are the greater part.
func (s *server) pruneUnused() {
	if len(s.unused) > 2*len(s.sessions) {
		s.unused = slices.Clone(slices.DeleteFunc(s.unused, func(n unusedSession) bool { return n.index < 0 }))
	}
}

// oldestSilent returns the session that is first to give way, and how long it is still safe.
// The caller holds s.mu.
func (s *server) oldestSilent() (ss *session, safe time.Duration) {
	for len(s.unused) > 0 {
		n := s.unused[0]
		if safe = firstByteTime - time.Since(n.since); n.index >= 0 && !n.evicted && (safe > 0 || n.conn.silent()) {
			return n.session, safe
		}
		s.unused[0], s.unused = unusedSession{}, s.unused[1:]
	}
	return nil, 0
}

// acceptWhenRoom returns the next client, once there is room for it. A full server accepts only if it
// has a connection to give way, and closes that only when a client has really come.
func (s *server) acceptWhenRoom() (*Conn, error) {
	if _, err := s.awaitRoom(); err != nil {
		return nil, err
	}
	c, err := s.Listener.Accept(s.p)
	for room := false; err == nil && !room; {
		if room, err = s.awaitRoom(); err != nil {
			s.Listener.putBack(c)
		} else if !room {
			s.evictSilent()
		}
	}
	return c, err
}

// awaitRoom waits until there is room, or else a connection that can give way.
func (s *server) awaitRoom() (room bool, err error) {
	for s.MaxConns > 0 {
		s.mu.Lock()
		room = len(s.sessions) < s.MaxConns
		var ss *session
		var safe time.Duration
		if !room {
			ss, safe = s.oldestSilent()
		}
		s.mu.Unlock()
		switch {
		case room || ss != nil && safe <= 0:
			return room, nil
		case ss == nil:
			err := s.await(s.p, s.MaxConns)
			return err == nil, err
		}
		if !s.awaitFor(s.p, s.MaxConns, safe) && s.p.Err() != nil {
			return false, s.p.Err()
		}
	}
	return true, nil
}

// evictSilent ends the oldest silent session, and reports whether there was one.
func (s *server) evictSilent() bool {
	s.mu.Lock()
	ss, safe := s.oldestSilent()
	if ss == nil || safe > 0 {
		s.mu.Unlock()
		return false
	}
	ss.evicted = true
	pid, open := ss.pid, len(s.sessions)
	s.mu.Unlock()
	ss.conn.dropPeer(errEvicted, false)
	pid.Stop(xtc.ErrShutdown) // it may not be reading
	s.awaitFor(s.p, open, killGrace)
	return true
}

// awaitFor waits for d at most until fewer than n sessions are left, and reports whether so.
func (s *server) awaitFor(ctx context.Context, n int, d time.Duration) bool {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	return s.await(ctx, n) == nil
}
