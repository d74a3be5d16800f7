package ws

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/xtc"
)

// A Type says what a message holds. It is the Value of each [proc.Msg] from the peer.
type Type = websocket.MessageType

// The types of message.
const (
	Text   Type = websocket.MessageText // UTF-8
	Binary Type = websocket.MessageBinary
)

// ErrSlow means that the peer was dropped because it did not keep up.
var ErrSlow = errors.New("ws: the peer is too slow")

// messageCost is what a queued message counts beyond its bytes, so that empty ones are bounded too.
const messageCost = 64

// An ended is why a connection is over. As an exit reason it is orderly, so a process may return
// the error of a Send.
type ended struct{ cause error }

func (e ended) Error() string   { return "ws: the connection has ended: " + e.cause.Error() }
func (e ended) Unwrap() []error { return []error{xtc.ErrClosed, xtc.ErrShutdown, e.cause} }

var errClosed error = ended{errors.New("this side closed it")}

// A Conn is a process's side of a connection. Any goroutine may use it.
type Conn struct {
	socket    *websocket.Conn
	raw       net.Conn // under socket, for heartbeats
	request   *http.Request
	maxQueued int
	timeout   time.Duration

	// Open ends, with an ended as its cause, when no more may be sent. The socket lasts until
	// the queue has been written or abort is called.
	open    context.Context
	end     context.CancelCauseFunc
	lasting context.Context
	abort   context.CancelFunc

	window window
	heard  atomic.Bool // from the peer, since ping last looked

	mu      sync.Mutex
	queue   []message
	queued  int // bytes, with those of the message that is being written
	status  websocket.StatusCode
	reason  string
	more    chan struct{} // for the writer
	written chan struct{} // made by a SendWait, and closed when there is more room
}

type message struct {
	typ  Type
	data []byte
}

// heartbeat is the Type of a queued pongFrame.
const heartbeat Type = -1

func newConn(socket *websocket.Conn, raw net.Conn, r *http.Request, maxQueued int, timeout time.Duration) *Conn {
	c := &Conn{socket: socket, raw: raw, request: r, maxQueued: maxQueued, timeout: timeout, more: make(chan struct{}, 1)}
	c.window.opened = make(chan struct{}, 1)
	c.lasting, c.abort = context.WithCancel(context.Background())
	c.open, c.end = context.WithCancelCause(context.Background())
	unhook := context.AfterFunc(r.Context(), func() { c.drop(context.Cause(r.Context())) })
	context.AfterFunc(c.lasting, func() { unhook() })
	return c
}

// Request returns the request that opened the connection.
func (c *Conn) Request() *http.Request { return c.request }

// Subprotocol returns the one that was agreed on, or "".
func (c *Conn) Subprotocol() string { return c.socket.Subprotocol() }

// Send queues a copy of data for the peer, and never waits. If that would pass the Handler's
// MaxQueued, it drops the peer and gives [ErrSlow]; so a peer never sees a gap. An empty queue
// takes a message of any size. Text that is not UTF-8 gives [xtc.ErrInvalid].
//
// Once the connection has ended, the error matches [xtc.ErrClosed], and a process that returns
// it has not failed.
func (c *Conn) Send(typ Type, data []byte) error {
	room, err := c.enqueue(typ, data, c.maxQueued)
	if room != nil {
		c.drop(fmt.Errorf("%w: over %d bytes are waiting for it", ErrSlow, c.maxQueued))
		return c.err()
	}
	return err
}

// SendWait is Send that waits for room, for a process that can make messages faster than a
// network takes them. It leaves half of MaxQueued to Send.
func (c *Conn) SendWait(ctx context.Context, typ Type, data []byte) error {
	for {
		room, err := c.enqueue(typ, data, c.maxQueued/2)
		if room == nil {
			return err
		}
		core.Block(ctx)
		select {
		case <-room:
		case <-c.open.Done():
		case <-ctx.Done():
			return core.Err(ctx)
		}
	}
}

// enqueue queues a message, or else returns an error, or a channel to wait on for room.
func (c *Conn) enqueue(typ Type, data []byte, limit int) (room <-chan struct{}, err error) {
	if typ != Binary && (typ != Text || !utf8.Valid(data)) {
		return nil, fmt.Errorf("%w: ws: a message is Binary, or Text in UTF-8", xtc.ErrInvalid)
	}
	size := len(data) + messageCost
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.err(); err != nil {
		return nil, err
	}
	if c.queued > 0 && c.queued+size > limit {
		if c.written == nil {
			c.written = make(chan struct{})
		}
		return c.written, nil
	}
	c.queue, c.queued = append(c.queue, message{typ, bytes.Clone(data)}), c.queued+size
	notify(c.more)
	return nil, nil
}

// Close ends the connection with a status of the caller's, once what has been sent is written.
// It does not wait, and does nothing if the connection has ended.
func (c *Conn) Close(status websocket.StatusCode, reason string) { c.close(errClosed, status, reason) }

func (c *Conn) close(why error, status websocket.StatusCode, reason string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.err() == nil {
		c.status, c.reason = status, reason
		c.end(why)
		// A peer that takes each message just in time must not keep the connection for long.
		late := time.AfterFunc(c.timeout, c.abort)
		context.AfterFunc(c.lasting, func() { late.Stop() })
	}
}

// drop ends the connection at once.
func (c *Conn) drop(cause error) {
	c.end(ended{cause})
	c.abort()
}

// err says why the connection has ended, or is nil.
func (c *Conn) err() error { return context.Cause(c.open) }

// write writes the queue until the connection has ended, and then closes the socket.
func (c *Conn) write() {
	defer c.abort()
	defer c.discard()
	for c.lasting.Err() == nil {
		m, ok, over := c.next()
		switch {
		case ok:
			c.writeOne(m)
		case over:
			if c.status != 0 {
				late := time.AfterFunc(closeGrace, c.abort)
				_ = c.socket.Close(c.status, c.reason) // the peer may have gone
				late.Stop()
			}
			return
		default:
			select {
			case <-c.more:
			case <-c.open.Done():
			}
		}
	}
}

func (c *Conn) next() (m message, ok, over bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 {
		c.queue = nil
		return m, false, c.err() != nil
	}
	m, c.queue[0] = c.queue[0], m
	c.queue = c.queue[1:]
	return m, true, false
}

func (c *Conn) writeOne(m message) {
	late := time.AfterFunc(c.timeout, func() { c.drop(fmt.Errorf("%w: it has not read a message in %v", ErrSlow, c.timeout)) })
	defer late.Stop()
	if err := c.transmit(m); err != nil {
		c.drop(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queued -= len(m.data) + messageCost; c.written != nil {
		close(c.written)
		c.written = nil
	}
}

func (c *Conn) transmit(m message) error {
	if m.typ != heartbeat {
		return c.socket.Write(c.lasting, m.typ, m.data)
	}
	// This cannot split a frame: only this goroutine writes messages, and any other frame is one Write.
	defer context.AfterFunc(c.lasting, func() { _ = c.raw.SetWriteDeadline(time.Now()) })()
	_, err := io.WriteString(c.raw, pongFrame)
	return err
}

// sendHeartbeat makes sure that something is written, which fails if the peer has gone.
func (c *Conn) sendHeartbeat() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.queued == 0 && c.err() == nil {
		c.queue, c.queued = append(c.queue, message{typ: heartbeat}), messageCost
		notify(c.more)
	}
}

// discard frees the queue, as a process may keep its Conn.
func (c *Conn) discard() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = nil
}

// ping drops a peer that has gone without a word, and keeps proxies from closing a quiet connection.
func (c *Conn) ping() {
	tick := time.NewTicker(max(c.timeout/2, 1))
	defer tick.Stop()
	for {
		select {
		case <-tick.C:
		case <-c.open.Done():
			return
		}
		if c.window.full() { // the reader is waiting for the process, and sees neither a pong nor a close
			c.sendHeartbeat()
			continue
		}
		c.heard.Store(false)
		ctx, cancel := context.WithTimeout(c.lasting, c.timeout)
		err := c.socket.Ping(ctx)
		late := ctx.Err() == context.DeadlineExceeded
		cancel()
		if err != nil && late && !c.window.full() && !c.heard.Load() {
			c.drop(fmt.Errorf("no answer to a ping: %w", xtc.ErrTimeout))
		}
	}
}

func notify(ch chan<- struct{}) {
	select {
	case ch <- struct{}{}:
	default:
	}
}
