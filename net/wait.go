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

// An ioWatch ends one I/O call when its context ends. It costs nothing unless the
// call really has to wait.
type ioWatch struct {
	ctx     context.Context
	target  interrupter
	dir     direction
	ctxHook *ctxHook
}

// A ctxHook interrupts the I/O of an ioWatch when its context ends. That and finish race
// for once, so that no interruption comes after finish.
type ctxHook struct {
	stop  func() bool
	once  sync.Once
	fired bool
}

// Blocking is called before the I/O waits.
func (g *ioWatch) Blocking() {
	core.Block(g.ctx)
	g.writeProgress(true) // a second wait follows a wake-up, so room was made
	if g.ctxHook != nil {
		return
	}
	plain := core.From(g.ctx) == nil
	if plain && g.ctx.Done() == nil {
		return
	}
	a := new(ctxHook)
	g.ctxHook = a
	onEnd := func() {
		a.once.Do(func() {
			a.fired = true
			g.target.interrupt(g.dir, true)
		})
	}
	if plain { // OnEnd knows no loop then
		onEnd = g.target.simulation().SimGo(onEnd)
	}
	a.stop = core.OnEnd(g.ctx, onEnd)
}

// writeProgress is [Conn.wrote], if a connection is being written to.
func (g *ioWatch) writeProgress(waiting bool) {
	if c, ok := g.target.(*Conn); ok && g.dir == outbound {
		c.writeProgress(waiting)
	}
}

// finish takes the error of the I/O. If the context's end caused it, finish
// says so and returns the context's instead.
func (g *ioWatch) finish(err error) (ctxEnded bool, _ error) {
	g.writeProgress(false)
	if a := g.ctxHook; a != nil {
		a.stop()
		a.once.Do(func() {})
		if a.fired {
			g.target.interrupt(g.dir, false)
			if ctxEnded = isTimeout(err) || errors.Is(err, net.ErrClosed); ctxEnded {
				err = core.Err(g.ctx)
			}
		}
	}
	*g = ioWatch{}
	return ctxEnded, err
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
	c.simEnterDeadline()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.closed {
		return errClosed
	}
	c.ensureCold().deadline[d] = t
	c.cold.readers.WakeAll() // one may be waiting for memory
	return c.applyDeadline(d)
}

// applyDeadline gives the stream the deadline that is now in force. The caller
// holds c.mu.
func (c *Conn) applyDeadline(d direction) error {
	r := c.ensureCold()
	t := r.deadline[d]
	switch {
	case r.interrupted[d], d == inbound && r.evictReader:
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
	c.ensureCold().interrupted[d] = on
	err := c.applyDeadline(d)
	c.mu.Unlock()
	if on && err != nil {
		_ = c.abort(errClosed) // the only way left to end the wait
	}
}
