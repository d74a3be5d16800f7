package xnet

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/sched"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Closed is a pump's last message, as Msg.Value. It needs no mailbox room.
type Closed struct {
	Conn *Conn
	// Err is never nil. It is [io.EOF] if the peer ended the stream between
	// frames, and otherwise an error as from [Conn.RecvFrame].
	Err error
	_   struct{}
}

// Pump moves each frame to a process as Msg{Buf: frame, Value: c}, and then
// sends it one [Closed]. Only the input has ended by then: closing c is up to
// its owner.
//
// The pump stops reading while window frames wait unreceived, or 4 MiB of them (see
// [WithPumpBytes]), which slows the peer down. They do not count against the mailbox's limits.
//
// The pump also ends, with no Closed, when the process exits or stop is called.
// Nothing is delivered once stop has returned, and the next Pump or RecvFrame
// carries on with the first frame that was not. A connection has one pump at a
// time. A process of another node gives [xtc.ErrInvalid].
func (c *Conn) Pump(to proc.PID, window int) (stop func(), err error) {
	return c.startPump(to, window, false)
}

func (c *Conn) startPump(to proc.PID, window int, raw bool) (stop func(), err error) {
	c.cfg.simEnter("pump")
	if err := checkPump(to, window); err != nil {
		return nil, err
	}
	window = min(window, max(c.cfg.pumpBytes/tinyFrame, 1)) // tiny frames count against the window, but not their bytes
	pm := &pump{c: c, to: core.PID(to).Proc(), window: int32(window), raw: raw}
	pm.mu.Lock()
	defer pm.mu.Unlock()
	polled, err := c.attachPump(pm)
	if err != nil {
		return nil, err
	}
	if polled && pm.watch() {
		return pm.stop, nil
	}
	if polled {
		c.unlockRead()
	}
	pm.startReadLoop()
	return pm.stop, nil
}

func checkPump(to proc.PID, window int) error {
	if window < 1 {
		return errs.Invalidf("xnet: pump window %d is less than 1", window)
	}
	if core.PID(to).Proc().RemoteState() != nil {
		return errs.Invalidf("xnet: a pump cannot deliver to a process of another node")
	}
	return nil
}

// A pump is driven either by the loop's poller and workers (pump_poll.go) or,
// for any stream on any system, by a goroutine: its readLoop.
type pump struct {
	c       *Conn
	to      *core.Proc
	window  int32
	waiting atomic.Int32 // frames delivered and not yet received

	mu    sync.Mutex // held while delivering, and never while blocked
	done  bool
	begun bool
	raw   bool // never changes

	state atomic.Uint32
	held  atomic.Int32 // bytes that the waiting frames keep alive
	task  sched.Task

	readLoop *readLoop
}

// attachPump makes pm the connection's pump. If pm can use the poller, it also
// becomes the reader. Otherwise it needs a readLoop, which waits its turn to read.
func (c *Conn) attachPump(pm *pump) (polled bool, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return false, c.closedErr()
	case c.pump != nil:
		return false, errs.Invalidf("xnet: the connection is already being pumped")
	case c.cold != nil && c.cold.fds != nil:
		return false, errs.Invalidf("xnet: a connection that receives descriptors cannot be pumped")
	case pm.raw && !c.reading && c.insideFrame(c.cold):
		return false, errInsideFrame()
	case pm.to == nil || !pm.to.Attach((*connResource)(c)):
		return false, fmt.Errorf("xnet: pump: %w", xtc.ErrNoProc)
	}
	c.setPump(pm)
	if !c.io.NonBlocking() || c.reading || c.cold != nil && c.cold.readErr != nil {
		return false, nil
	}
	c.reading = true
	return true, nil
}

// setPump is called with c.mu held.
func (c *Conn) setPump(pm *pump) {
	c.pump = pm
	if r := c.cold; r != nil {
		r.readers.WakeAll()
		if !r.deadline[inbound].IsZero() {
			_ = c.applyDeadline(inbound) // the next read reports a broken stream
		}
	}
}

// deliver posts a frame, or ends the pump if the process takes no more mail.
// The caller holds pm.mu and is the reader. It runs on w unless that is nil.
func (pm *pump) deliver(w *sched.Worker, frame xtc.Buf) bool {
	pm.waiting.Add(1)
	tracked := pm.track(frame)
	var err error
	if w != nil {
		err = pm.to.PostFrom(w, buf.Buf(frame), tracked)
	} else {
		err = pm.to.Post(nil, buf.Buf(frame), tracked)
	}
	if err != nil {
		pm.keepUndelivered(frame)
		pm.end(nil)
	}
	return err == nil
}

// keepUndelivered keeps what could not be delivered for the next reader. The caller is the reader.
func (pm *pump) keepUndelivered(b xtc.Buf) {
	if pm.raw {
		pm.c.dec.Adopt(buf.Buf(b), 0, int32(b.Len()))
	} else {
		pm.c.keepUndelivered(b)
	}
}

func (pm *pump) stop() {
	pm.c.cfg.simEnter("stop a pump")
	pm.halt(nil)
}

func (pm *pump) halt(reason error) {
	pm.mu.Lock()
	defer pm.mu.Unlock()
	pm.end(reason)
}

// end ends the pump, and sends Closed unless reason is nil. The caller holds pm.mu.
func (pm *pump) end(reason error) {
	if pm.done {
		return
	}
	pm.done = true
	c := pm.c
	if pm.readLoop != nil {
		pm.readLoop.cancel()
	} else {
		c.io.Unwatch()
		c.endRead(0)
		c.unlockRead()
	}
	c.mu.Lock()
	c.setPump(nil)
	if !c.session.runs(pm.to) {
		pm.to.Detach((*connResource)(c))
	}
	c.mu.Unlock()
	if reason != nil {
		pm.to.Signal(nil, Closed{Conn: c, Err: reason})
	}
}

// A readLoop is the goroutine of a pump that cannot use the poller.
type readLoop struct {
	cancel context.CancelFunc
	credit core.Waker
}

func (pm *pump) startReadLoop() {
	ctx, cancel := context.WithCancel(context.Background())
	w := core.NewWaiter(ctx, pm.to.Loop())
	pm.readLoop = &readLoop{cancel: cancel, credit: w.Waker()}
	// The Waiter is never closed: late credits would wake its next user.
	go pm.to.Loop().SimGo(func() {
		r, err := pm.c.lockRead(ctx, pm)
		if err == nil {
			err = pm.pumpFrames(ctx, &w, r)
			pm.c.unlockRead()
		}
		pm.halt(err)
	})()
}

// pumpFrames reads and delivers frames until the stream or the pump ends.
func (pm *pump) pumpFrames(ctx context.Context, w *core.Waiter, r *coldState) error {
	if pm.raw && pm.c.insideFrame(r) {
		return errInsideFrame()
	}
	for {
		for pm.full() {
			if err := w.Park("room in the pump's window"); err != nil {
				return err // the pump has ended, so nobody is told
			}
		}
		frame, err := pm.c.recv(ctx, r, pm.raw)
		pm.to.SimYield()
		if err != nil {
			return err
		}
		pm.mu.Lock()
		if pm.done {
			pm.keepUndelivered(frame)
		}
		ok := !pm.done && pm.deliver(nil, frame)
		pm.mu.Unlock()
		if !ok {
			return nil
		}
	}
}
