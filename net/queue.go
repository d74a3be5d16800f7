package xnet

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/sched"
	"github.com/goxtc/goxtc/internal/transport"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// By default. WithSendQueue keeps their ratio.
	maxQueuedFrames = 4096
	maxQueuedBytes  = 1 << 20

	// A short Buf may be a piece of a read block, all of which it keeps alive. Behind this
	// many frames that the peer is not taking, one of under shortBuf bytes is copied instead.
	longBacklog = 64
	shortBuf    = blockSize / 4
)

// A sendQueue orders all that is to be written to a connection: owned frames,
// and the turns of callers who will write for themselves.
//
// One owner at a time writes. It ends by calling drain, which writes the frames
// at the head and then passes ownership to the next turn, or, if the socket is
// full, to a goroutine that waits for it. While anything is queued, the queue
// has an owner or a flush is scheduled. With neither, it goes back to the pool.
type sendQueue struct {
	task sched.Task
	c    *Conn
	zc   transport.Lender // c's, or nil

	blocked atomic.Bool // the owner has had to wait during its present write

	// Under c.mu.
	items     []item // from head on
	head      int
	frames    int
	bytes     int
	room      core.WaitList
	waiting   int // callers that hold on to the queue while they wait
	owned     bool
	inTurn    bool // the owner is a caller that writes for itself
	scheduled bool
	postponed int // times, of the scheduled flush
	seen      int // frames at the last of those

	// The owner's.
	written int // of the first frame, with its prefix
	vec     [][]byte
	lend    bool   // vec's last piece is for zc
	packed  []byte // prefixes and tiny frames
	ioWatch ioWatch
}

// An item is a frame, or else a turn.
type item struct {
	frame xtc.Buf
	turn  *turn
	raw   bool // the frame goes with no prefix
}

// weight returns what a frame of this size counts against the queue's limit.
func (it item) weight(size int) int {
	if it.raw {
		return it.frame.Cap()
	}
	return size
}

type turn struct {
	granted bool
	waiter  core.WaitList
}

var sendQueues = sync.Pool{New: func() any {
	q := new(sendQueue)
	q.task.Runner = q
	return q
}}

// queue returns c's queue, attaching one if need be. The caller holds c.mu, as
// it does for the small methods that follow.
func (c *Conn) queue() *sendQueue {
	if c.out == nil {
		c.out = sendQueues.Get().(*sendQueue)
		c.out.c, c.out.zc, c.sent = c, c.io.Lender(), true
	}
	return c.out
}

func (c *Conn) queued() bool { return c.out != nil && c.out.frames > 0 }

// releaseQueue gives the queue back if nobody has a use for it.
func (c *Conn) releaseQueue() {
	if q := c.out; q != nil && !q.owned && !q.scheduled && q.waiting == 0 {
		c.out, q.c, q.zc, q.written = nil, nil, nil, 0
		sendQueues.Put(q)
	}
}

func (c *Conn) writeErr() error {
	if c.cold == nil {
		return nil
	}
	return c.cold.writeErr
}

// sendErr returns why no new send is accepted, or nil.
func (c *Conn) sendErr() error {
	if err := c.writeErr(); err != nil || !c.closing {
		return err
	}
	return errClosed
}

// hasRoom ignores the size of the next frame, or a flow of small frames could
// keep a large one out for ever.
func (q *sendQueue) hasRoom() bool {
	limit := q.c.cfg.sendQueue
	return q.bytes < limit && q.frames*(maxQueuedBytes/maxQueuedFrames) < limit
}

func (q *sendQueue) push(it item) {
	if len(q.items) == cap(q.items) && q.head > len(q.items)/2 {
		q.items, q.head = slices.Delete(q.items, 0, q.head), 0
	}
	q.items = append(q.items, it)
}

// pop removes the first item, and releases it if it is a frame.
func (q *sendQueue) pop() {
	if it := q.items[q.head]; it.turn == nil {
		size := it.frame.Len()
		q.frames--
		q.bytes -= it.weight(size)
		if q.lendable(size) {
			q.zc.Hold(buf.Buf(it.frame))
		} else {
			it.frame.Release()
		}
	}
	q.items[q.head] = item{}
	if q.head++; q.head == len(q.items) {
		q.items, q.head = q.items[:0], 0
	}
}

// enqueue moves a frame into the queue. It returns the queue if the caller must
// schedule its flush.
func (c *Conn) enqueue(ctx context.Context, it item, size int) (*sendQueue, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.sendErr(); err != nil {
		return nil, err
	}
	if it.raw && size == 0 {
		it.frame.Release()
		return nil, nil
	}
	q := c.queue()
	if !q.hasRoom() {
		if err := c.waitRoom(ctx, q); err != nil {
			c.releaseQueue()
			return nil, err
		}
	}
	it.frame = it.frame.Move()
	if piece := it.frame; size < shortBuf && q.frames >= longBacklog && q.blocked.Load() {
		it.frame = xtc.Clone(piece.Bytes())
		piece.Release()
	}
	q.push(it)
	if !it.raw {
		meter.FrameSent(size)
	}
	q.frames++
	q.bytes += it.weight(size)
	if q.owned || q.scheduled {
		return nil, nil
	}
	q.scheduled = true
	return q, nil
}

// waitRoom waits, with c.mu held on entry and return, until there is room.
func (c *Conn) waitRoom(ctx context.Context, q *sendQueue) error {
	q.waiting++
	defer func() { q.waiting-- }()
	c.flushNow(q)
	err := waitIn(ctx, &q.room, c.cfg.sim, &c.mu, "room to send", func() bool { return q.hasRoom() || c.sendErr() != nil })
	if err != nil {
		return err
	}
	return c.sendErr()
}

// flushNow starts a scheduled flush now, rather than wait for it. The caller holds
// c.mu, which is released meanwhile.
func (c *Conn) flushNow(q *sendQueue) {
	if !q.owned {
		q.owned = true
		c.mu.Unlock()
		c.drain(q, false)
		c.mu.Lock()
	}
}

// takeTurn waits until all that is queued has been written, and makes the
// caller the queue's owner. Only Close sets last.
func (c *Conn) takeTurn(ctx context.Context, last bool) (*sendQueue, error) {
	if err := core.Err(ctx); err != nil {
		return nil, err
	}
	c.mu.Lock()
	if err := c.sendErr(); err != nil && !last {
		c.mu.Unlock()
		return nil, err
	}
	q := c.queue()
	if !q.owned && len(q.items) == 0 {
		q.owned, q.inTurn = true, true
		c.mu.Unlock()
		return q, nil
	}
	t := new(turn)
	q.push(item{turn: t})
	q.waiting++
	c.flushNow(q)
	err := waitIn(ctx, &t.waiter, c.cfg.sim, &c.mu, "a turn to send", func() bool { return t.granted })
	q.waiting--
	if !t.granted {
		i := slices.IndexFunc(q.items, func(it item) bool { return it.turn == t })
		if i == q.head {
			q.pop()
		} else {
			q.items = slices.Delete(q.items, i, i+1)
		}
		c.mu.Unlock()
		return nil, err
	}
	if err == nil {
		err = c.writeErr()
	}
	c.mu.Unlock()
	if err != nil {
		c.drain(q, false)
		return nil, err
	}
	return q, nil
}
