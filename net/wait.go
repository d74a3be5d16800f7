package xnet

import (
	"context"
	"errors"
	"net"
	"os"
	"sync"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// waitIn returns once done is true or ctx has ended. The caller holds mu, which guards l
// and is released meanwhile. The loop may be nil outside a simulation.
func waitIn(ctx context.Context, l *core.WaitList, loop *core.Loop, mu *sync.Mutex, what string, done func() bool) error {
	if done() {
		return nil
	}
	w := core.NewWaiter(ctx, loop)
	defer w.Close()
	return w.Await(mu, l, what, done)
}

// pause waits for d, or until ctx ends.
func pause(ctx context.Context, loop *core.Loop, d time.Duration, what string) {
	ctx, cancel := context.WithTimeout(ctx, d)
	defer cancel()
	w := core.NewWaiter(ctx, loop)
	defer w.Close()
	for w.Park(what) == nil {
	}
}

// await runs a blocking call of package net as one of the library's waits.
func await[T any](ctx context.Context, call func(context.Context) (T, error)) (T, error) {
	inner, cancel := context.WithCancel(ctx)
	defer cancel()
	defer core.OnEnd(ctx, cancel)()
	core.Block(ctx)
	v, err := call(inner)
	if err != nil {
		if ended := core.Err(ctx); ended != nil {
			err = ended
		}
	}
	return v, err
}

// A direction is one half of a connection.
type direction int

const (
	inbound direction = iota
	outbound
)

// An interrupter can make the I/O under way fail with a timeout, and undo that.
type interrupter interface {
	interrupt(d direction, on bool)
	simulation() *core.Loop // or nil
}

// A guard ends one I/O call when its context ends. It costs nothing unless the
// call really has to wait.
type guard struct {
	ctx    context.Context
	target interrupter
	dir    direction
	alarm  *alarm
}

// An alarm is a guard's watch on its context. Whichever comes first, the
// context's end or the guard's finish, uses up once.
type alarm struct {
	stop  func() bool
	once  sync.Once
	fired bool
}

// Blocking is called before the I/O waits.
func (g *guard) Blocking() {
	core.Block(g.ctx)
	g.wrote(true) // a second wait follows a wake-up, so room was made
	if g.alarm != nil {
		return
	}
	plain := core.From(g.ctx) == nil
	if plain && g.ctx.Done() == nil {
		return
	}
	a := new(alarm)
	g.alarm = a
	ring := func() {
		a.once.Do(func() {
			a.fired = true
			g.target.interrupt(g.dir, true)
		})
	}
	if plain { // OnEnd knows no loop then
		ring = g.target.simulation().SimGo(ring)
	}
	a.stop = core.OnEnd(g.ctx, ring)
}

// wrote is [Conn.wrote], if a connection is being written to.
func (g *guard) wrote(waiting bool) {
	if c, ok := g.target.(*Conn); ok && g.dir == outbound {
		c.wrote(waiting)
	}
}

// finish takes the error of the I/O. If the context is to blame for it, finish
// says so and returns the context's instead.
func (g *guard) finish(err error) (blamed bool, _ error) {
	g.wrote(false)
	if a := g.alarm; a != nil {
		a.stop()
		a.once.Do(func() {})
		if a.fired {
			g.target.interrupt(g.dir, false)
			if blamed = isTimeout(err) || errors.Is(err, net.ErrClosed); blamed {
				err = core.Err(g.ctx)
			}
		}
	}
	*g = guard{}
	return blamed, err
}

func isTimeout(err error) bool {
	if err == nil {
		return false
	}
	ne, ok := errors.AsType[net.Error](err)
	return ok && ne.Timeout() || errors.Is(err, os.ErrDeadlineExceeded)
}

// longAgo is a deadline that has passed on any clock.
func longAgo() time.Time { return time.Unix(1, 0) }

// SetDeadline sets both the read and the write deadline.
func (c *Conn) SetDeadline(t time.Time) error {
	if err := c.SetReadDeadline(t); err != nil {
		return err
	}
	return c.SetWriteDeadline(t)
}

// SetReadDeadline limits Read and RecvFrame, as in [net.Conn], but not a pump.
// For that, see [WithIdleTimeout].
func (c *Conn) SetReadDeadline(t time.Time) error { return c.setDeadline(inbound, t) }

// SetWriteDeadline limits Write and every send, as in [net.Conn]. If it passes
// while frames are queued, they are dropped and the connection is closed.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.setDeadline(outbound, t) }

func (c *Conn) setDeadline(d direction, t time.Time) error {
	c.enterDeadline()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	c.more().deadline[d] = t
	c.rare.readers.WakeAll() // one may be waiting for memory
	return c.applyDeadline(d)
}

// applyDeadline gives the stream the deadline that is now in force. The caller
// holds c.mu.
func (c *Conn) applyDeadline(d direction) error {
	r := c.more()
	t := r.deadline[d]
	switch {
	case r.cut[d], d == inbound && r.dismissing:
		t = longAgo()
	case d == inbound && c.pump != nil:
		t = time.Time{}
	}
	if d == inbound {
		c.io.OnReadDeadline(t)
		return c.nc.SetReadDeadline(t)
	}
	return c.nc.SetWriteDeadline(t)
}

func (c *Conn) simulation() *core.Loop { return c.cfg.sim }

func (c *Conn) interrupt(d direction, on bool) {
	c.mu.Lock()
	c.more().cut[d] = on
	err := c.applyDeadline(d)
	c.mu.Unlock()
	if on && err != nil {
		_ = c.abort(errClosed) // the only way left to end the wait
	}
}
