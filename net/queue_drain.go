package xnet

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/poll"
	"github.com/goxtc/goxtc/internal/sched"
)

const (
	batchFrames = 512 // two pieces each at most, which fills one system call
	maxBatches  = 8   // written in a row on a worker or a sender's goroutine

	// A flush is put off this many times at most, and only for so few bytes.
	maxPostponed = 8
	flushBytes   = 32 << 10
)

// Run is the scheduled flush, on a worker.
func (q *sendQueue) Run(w *sched.Worker) {
	if q.postpone() {
		w.Yield(&q.task)
	} else {
		q.flush(false)
	}
}

// postpone says whether the flush should go behind the connection's handler,
// whose turn ended while it was still answering pumped frames. Waiting for the
// rest saves system calls, which cost far more than those answers.
func (q *sendQueue) postpone() bool {
	c := q.c
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.pump == nil || c.pump.waiting.Load() == 0 || q.frames <= q.seen ||
		q.postponed == maxPostponed || q.bytes >= flushBytes {
		q.postponed, q.seen = 0, 0
		return false
	}
	q.postponed++
	q.seen = q.frames
	return true
}

func (q *sendQueue) flush(wait bool) {
	c := q.c
	c.mu.Lock()
	mine := !q.owned
	q.scheduled, q.owned = false, true
	c.mu.Unlock()
	if mine {
		c.drain(q, wait)
	}
}

// drain gives up the ownership of q, as described at sendQueue. It blocks only
// if wait is set.
func (c *Conn) drain(q *sendQueue, wait bool) {
	n, err := 0, error(nil)
	for batch := 0; ; batch++ {
		c.mu.Lock()
		q.inTurn = false
		q.advance(n)
		if c.handOff(q) {
			c.mu.Unlock()
			return
		}
		if !wait && (err == poll.ErrAgain || !c.io.NonBlocking() || batch == maxBatches) {
			c.mu.Unlock()
			go c.cfg.sim.SimGo(func() { c.drain(q, true) })()
			return
		}
		q.gather()
		c.mu.Unlock()
		if n, err = c.write(context.Background(), q, wait); err != nil && err != poll.ErrAgain {
			c.failQueue(q, n, err)
			n = 0
		}
	}
}

// handOff ends the caller's ownership, unless there is a frame to write first.
func (c *Conn) handOff(q *sendQueue) bool {
	for len(q.items) > 0 {
		if t := q.items[q.head].turn; t != nil {
			q.pop()
			t.granted, q.inTurn = true, true
			t.waiter.WakeAll()
			return true
		}
		if c.writeErr() == nil {
			return false
		}
		c.cold.lost = true
		q.pop()
	}
	q.owned = false
	c.releaseQueue()
	return true
}

// gather fills q.vec with what is unwritten of the frames at the head.
//
// The kernel spends longer on each piece than it takes to copy a tiny frame, so
// when several frames leave together, the tiny ones are packed with the prefixes.
// A frame that is to be lent ends the batch, so only the first lendable frame in
// the queue is ever partly lent, as Hold requires.
func (q *sendQueue) gather() {
	batch := q.items[q.head:min(q.head+batchFrames, len(q.items))]
	packed, from := q.packed[:0], 0
	mayLend := q.zc != nil && q.zc.Ready()
	for _, it := range batch {
		if it.turn != nil {
			break
		}
		payload := it.frame.Bytes()
		if !it.raw {
			packed = binary.BigEndian.AppendUint32(packed, uint32(len(payload)))
		}
		if mayLend && q.lendable(len(payload)) {
			q.lend = true
		} else if q.lendable(len(payload)) {
			meter.ZeroCopyOff.Add(1)
		}
		if len(payload) <= tinyFrame && q.frames > 1 && !q.lend {
			packed = append(packed, payload...)
			continue
		}
		q.add(packed[from:]) // stays valid if packed later grows
		q.add(payload)
		from = len(packed)
		if q.lend {
			break
		}
	}
	q.add(packed[from:])
	q.packed = packed

	skip := q.written
	if skip >= len(q.vec[0]) {
		skip -= len(q.vec[0])
		q.vec = slices.Delete(q.vec, 0, 1)
	}
	q.vec[0] = q.vec[0][skip:]
}

func (q *sendQueue) add(piece []byte) {
	if len(piece) > 0 {
		q.vec = append(q.vec, piece)
	}
}

// advance releases the frames that n more written bytes complete.
func (q *sendQueue) advance(n int) {
	if n == 0 {
		return
	}
	for q.written += n; q.written > 0; q.pop() {
		it := &q.items[q.head]
		whole := it.frame.Len()
		if !it.raw {
			whole += prefixLen
		}
		if q.written < whole {
			break
		}
		q.written -= whole
	}
	q.room.WakeAll()
}

// failQueue handles a write of queued frames that failed after n bytes.
func (c *Conn) failQueue(q *sendQueue, n int, err error) {
	c.mu.Lock()
	q.advance(n)
	c.mu.Unlock()
	// A reader sees a broken stream for itself, and may have frames to read first.
	// After a timeout nothing else would tell either side that frames are missing.
	if q.written > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		_ = c.abort(fmt.Errorf("%w with frames unsent: %w", errClosed, err))
	} else {
		c.failWrites(err)
	}
}

// failWrites makes all sends fail from now on, with the first cause given.
func (c *Conn) failWrites(cause error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if r := c.ensureCold(); r.writeErr == nil {
		r.writeErr = cause
	}
	if c.out != nil {
		c.out.room.WakeAll()
	}
}
