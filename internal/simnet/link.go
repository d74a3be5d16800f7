package simnet

import (
	"context"
	"time"

	"github.com/goxtc/goxtc/internal/core"
)

// A link is a connection. The network's lock is held in all the methods here.
type link struct {
	n       *Network
	network string
	route   route
	ends    [2]conn // the client's and the server's
	waiters core.WaitList
}

// A segment is under way to one end of a link.
type segment struct {
	kind kind
	data []byte
	due  time.Time
}

type kind string

const (
	bytes kind = "a write"
	fin   kind = "the end of the stream"
	rst   kind = "a reset"
)

// send puts a segment on its way to c's peer. It cannot overtake another.
func (c *conn) send(k kind, data []byte) {
	to := c.peer
	to.coming = append(to.coming, segment{k, data, c.n.arrival(string(k), to.at)})
	to.held += len(data)
	c.deliver()
	c.waiters.WakeAll()
}

// deliver hands each end what has reached it by now.
func (l *link) deliver() {
	if cut, _ := l.n.blocked(l.route); cut {
		return
	}
	for {
		c := &l.ends[0]
		if first := earlier(c.nextDue(), c.peer.nextDue()); !passed(first) {
			return
		} else if !first.Equal(c.nextDue()) {
			c = c.peer
		}
		s := c.coming[0]
		c.coming[0], c.coming = segment{}, c.coming[1:]
		c.receive(s)
		l.waiters.WakeAll()
	}
}

func (c *conn) nextDue() time.Time {
	if len(c.coming) == 0 {
		return time.Time{}
	}
	return c.coming[0].due
}

func (c *conn) receive(s segment) {
	switch {
	case c.broken:
	case s.kind == rst:
		c.reset()
	case s.kind == fin:
		c.ended = true
	case c.closed: // nobody will read this, and the sender is told so
		c.reset()
		c.peer.coming = append(c.peer.coming, segment{kind: rst, due: s.due})
	default:
		c.unread = append(c.unread, s.data...)
	}
}

// reset breaks this end. What has arrived can still be read; the rest is lost.
func (c *conn) reset() { c.broken, c.untold, c.coming = true, !c.ended, nil }

// close closes this end. A rude close, like one with input unread, gives up what has
// not arrived and resets the peer.
func (c *conn) close(rude bool) {
	c.deliver()
	rude = rude || len(c.unread) > 0
	c.closed, c.unread = true, nil
	switch {
	case c.peer.closed:
		c.n.links = without(c.n.links, c.link)
	case c.broken:
	case rude:
		c.reset()
		c.peer.coming = nil
		c.send(rst, nil)
	case !c.shut:
		c.send(fin, nil)
	}
	c.waiters.WakeAll()
}

// await waits for the next change on l, or the deadline.
func (l *link) await(deadline time.Time, what string) {
	cut, next := l.n.blocked(l.route)
	if !cut {
		next = earlier(l.ends[0].nextDue(), l.ends[1].nextDue())
	}
	_ = l.n.wait(context.Background(), &l.waiters, earlier(next, deadline), what) // cannot fail under this context
}
