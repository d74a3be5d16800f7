package xnet

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/sched"
	"github.com/goxtc/goxtc/xtc"
)

// The bits of pump.state. The poller only sets them and queues the pump's task.
// The task reads on a worker, so the frame's handler runs next on that same
// worker, and the flush of its answer after that, with no wake-up between them.
const (
	running        = 1 << iota // the task is queued or running
	again                      // and was scheduled since it began
	readable                   // the socket may have bytes
	readUntilEmpty             // a short read does not prove that it has no more
)

// maxReads bounds one run of the task, so that other work gets its turn.
const maxReads = 16

// watch puts the pump under the loop's poller, and reports whether it could.
// It cannot if descriptors have run out, for one. The caller holds pm.mu.
func (pm *pump) watch() bool {
	pm.task.Runner = pm
	poller := func() (*poll.Poller, error) { return core.Local(pm.to.Loop(), poll.New) }
	if pm.c.io.Watch(pm, poller) != nil {
		return false
	}
	pm.schedule(context.Background(), 0) // frames may have been read ahead
	return true
}

// Readable is called by the poller, or by io_uring.
func (pm *pump) Readable(drain bool) {
	bits := uint32(readable)
	if drain {
		bits |= readUntilEmpty
	}
	pm.schedule(context.Background(), bits)
}

// schedule sets bits and makes sure that the task runs afterwards.
func (pm *pump) schedule(ctx context.Context, bits uint32) {
	if pm.state.Or(running|again|bits)&running == 0 {
		pm.to.Loop().Submit(ctx, &pm.task)
	}
}

// Run is the pump's task.
func (pm *pump) Run(w *sched.Worker) {
	pm.state.And(^uint32(again))
	pm.mu.Lock()
	more := !pm.done && pm.step(w)
	pm.mu.Unlock()
	for !more {
		s := pm.state.Load()
		if more = s&again != 0; !more && pm.state.CompareAndSwap(s, s&^running) {
			return
		}
	}
	pm.to.Loop().Submit(context.Background(), &pm.task)
}

// step delivers frames until the socket is empty, the window is full or the
// pump ends. It returns true if it ran out of reads first.
func (pm *pump) step(w *sched.Worker) bool {
	c := pm.c
	c.endRead(0)
	if !pm.redeliver(w) {
		return false
	}
	for reads := 0; !pm.full(); {
		frame, ok, err := c.nextInput(pm.raw)
		if err != nil {
			pm.end(err)
			return false
		}
		if ok {
			c.frameEnded()
			if !pm.deliver(w, frame) {
				return false
			}
			continue
		}
		if pm.state.Load()&readable == 0 {
			c.beginRead()
			return false
		}
		if c.dec.needsGrowth() && !c.growFrame() {
			return false // the budget will schedule it
		}
		if reads++; reads > maxReads {
			return true
		}
		if err := pm.read(); err != nil {
			pm.end(err)
			return false
		}
	}
	return false
}

// redeliver delivers the frame that an earlier pump could not, if there is one,
// and reports whether the pump goes on. It is the first, so the window has room.
func (pm *pump) redeliver(w *sched.Worker) bool {
	if pm.begun {
		return true
	}
	pm.begun = true
	pm.c.mu.Lock()
	r := pm.c.cold
	pm.c.mu.Unlock()
	if r == nil {
		return true
	}
	frame, ok := r.takeUndelivered()
	return !ok || pm.deliver(w, frame)
}

// read reads once without waiting. An error ends the stream.
func (pm *pump) read() error {
	c := pm.c
	// Cleared before the read, so that an event during it is not lost.
	s := pm.state.And(^uint32(readable))
	n, more, err := c.io.Fill(c.input(pm.raw), nil)
	c.endRead(n)
	switch {
	case err == poll.ErrAgain:
	case err != nil:
		if err = c.orClosed(err); errors.Is(err, xtc.ErrClosed) {
			return err
		}
		c.mu.Lock()
		c.ensureCold().readErr = err
		c.mu.Unlock()
		return c.dec.explain(err)
	case more || s&readUntilEmpty != 0:
		pm.state.Or(readable)
	}
	return nil
}
