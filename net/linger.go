package xnet

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/goxtc/goxtc/internal/backoff"
)

// TCP resets a socket that is closed with input unread, or that gets more afterwards, and
// throws away what it had yet to send. So a closed connection may linger: it ends its own
// stream, and discards the peer's until closing the socket can do no harm.
const (
	// The pause between polls of the backlog doubles between these.
	firstPoll = time.Millisecond
	lastPoll  = 250 * time.Millisecond

	// A peer that has everything is left once it has sent nothing for quietTime. One that
	// writes all of a request before it reads the answer gets maxDiscard to finish.
	quietTime  = 250 * time.Millisecond
	maxDiscard = 5 * time.Second

	// Where the backlog is unknown, only a longer silence suggests that the peer has finished.
	unknownQuietTime = time.Second
)

// closeStall is how long a peer may take nothing of its last bytes when no caller waits.
func (c *config) closeStall() time.Duration { return cmp.Or(c.limits[writeLimit], defaultCloseTimeout) }

// unsafeBacklog is backlog, less the output that a close cannot harm.
func (c *Conn) unsafeBacklog() (in, out int, known bool) {
	in, out, known = c.backlog()
	if _, unix := c.socket().(*net.UnixConn); unix {
		out = 0 // it lies with the peer already
	}
	return in, out, known
}

// mustLinger says whether closing the socket now could cost the peer its last bytes. A send
// that is under way is cut short in any case. The caller holds c.mu, as for lingering.
func (c *Conn) mustLinger() bool {
	if _, ok := c.nc.(halfCloser); !ok || !c.sent || c.closed || c.relayed || c.out != nil && c.out.inTurn {
		return false
	}
	if r := c.cold; r != nil && (!c.reading && r.readErr != nil || r.writeErr != nil && r.writeErr != errClosed) {
		return false // the peer can send no more, or receive no more
	}
	in, out, known := c.unsafeBacklog()
	return !known || in > 0 || out > 0 || !c.reading && c.dec.partial()
}

func (c *Conn) lingering() bool { return c.cold != nil && c.cold.stopLinger != nil }

// closeAndLinger is abort that leaves the socket to linger.
func (c *Conn) closeAndLinger() error {
	ctx, cancel := context.WithCancel(context.Background())
	c.mu.Lock()
	r := c.ensureCold()
	first := r.stopLinger == nil
	if first {
		r.stopLinger = cancel
	}
	c.mu.Unlock()
	if !first {
		cancel()
		return nil
	}
	done := func() {
		cancel()
		c.mu.Lock()
		defer c.mu.Unlock()
		r.stopLinger = nil
		r.readers.WakeAll()
	}
	if !c.markClosed(errClosed) {
		done()
		return nil
	}
	c.mu.Lock()
	r.evictReader = true
	err := c.applyDeadline(inbound)
	c.mu.Unlock()
	if err == nil {
		err = c.nc.(halfCloser).CloseWrite()
	}
	// A timeout is TLS's, which found no room to say goodbye: the frames are still on their way.
	if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
		defer done()
		return c.closeStream(false) // the peer has gone, and misses nothing
	}
	go c.cfg.sim.SimGo(func() {
		defer done()
		c.linger(ctx, r)
		_ = c.closeStream(false) // nobody is left to tell
	})()
	return err
}

// linger returns when the socket can be closed, or the peer has had its time.
func (c *Conn) linger(ctx context.Context, r *coldState) {
	if d := c.cfg.closeTimeout; d > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, d)
		defer cancel()
	}
	c.mu.Lock()
	err := waitIn(ctx, &r.readers, c.cfg.sim, &c.mu, "the reader to leave", func() bool { return !c.reading })
	if err != nil {
		c.mu.Unlock()
		return
	}
	c.reading, r.evictReader, r.deadline[inbound] = true, false, time.Time{}
	err = c.applyDeadline(inbound)
	c.mu.Unlock()
	defer c.unlockRead()

	var (
		scratch   = make([]byte, blockSize)
		lastInput time.Time    // zero until there has been some
		lastTaken = time.Now() // when the backlog last shrank
		backlog   int
	)
	for interval := firstPoll; err == nil && ctx.Err() == nil; interval = backoff.Next(interval, firstPoll, lastPoll) {
		// On a busy machine an interval may end before it has read what waits, so that counts too.
		unread, _, _ := c.backlog()
		var n int
		if n, err = c.discard(ctx, r, scratch, interval); n > 0 || unread > 0 {
			lastInput = time.Now()
		}
		_, out, known := c.unsafeBacklog()
		if out != backlog {
			backlog, lastTaken = out, time.Now()
		}
		switch waited := time.Since(lastTaken); {
		case out > 0:
			if waited >= c.cfg.closeStall() {
				return
			}
		case waited >= maxDiscard,
			known && time.Since(lastInput) >= quietTime,
			min(waited, time.Since(lastInput)) >= unknownQuietTime:
			return
		}
	}
}

// discard reads for d, and returns how much. An error means that no more can come.
func (c *Conn) discard(ctx context.Context, r *coldState, scratch []byte, d time.Duration) (total int, err error) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	for first := true; err == nil && (first || ctx.Err() == nil); first = false {
		var n int
		var timedOut bool
		n, timedOut, err = c.readStream(ctx, r, c.into(scratch))
		r.fds.discard(&c.dec)
		if total += n; timedOut {
			return total, nil
		} else if n == 0 && err == nil {
			err = io.ErrNoProgress
		}
	}
	return total, err
}

// awaitLinger returns once the socket of a closed connection is closed too.
func (c *Conn) awaitLinger() {
	c.mu.Lock()
	defer c.mu.Unlock()
	// This cannot fail under its context.
	_ = waitIn(context.Background(), &c.ensureCold().readers, c.cfg.sim, &c.mu, "the peer to get the last bytes", func() bool {
		return !c.lingering()
	})
}

// endLinger has the socket of a closed connection closed now.
func (c *Conn) endLinger() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.lingering() {
		c.cold.stopLinger()
	}
}
