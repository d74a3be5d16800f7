package main

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
)

// A client does what the page does: after any failure it connects again, and repeats its request.
type client struct {
	room, user string
	server     func() string // gives the URL of a node

	conn     *websocket.Conn
	lines    []Line         // all that it has been shown
	present  map[string]int // sessions by user
	repeated int            // requests that it had to send again
}

// until reads events until done accepts one. It sends r, unless that is nil, on each connection.
func (c *client) until(ctx context.Context, r *request, done func(event) bool) error {
	for sent := false; ; time.Sleep(20 * time.Millisecond) {
		err := c.connect(ctx)
		if err == nil && r != nil {
			if err = wsjson.Write(ctx, c.conn, r); sent {
				c.repeated++
			}
			sent = true
		}
		for err == nil {
			var e event
			if e, err = c.read(ctx); err == nil && done(e) {
				return nil
			}
		}
		if c.close(); ctx.Err() != nil {
			return fmt.Errorf("%s gave up: %w", c.user, err)
		}
	}
}

func (c *client) connect(ctx context.Context) (err error) {
	if c.conn == nil {
		query := url.Values{"room": {c.room}, "user": {c.user}}
		if len(c.lines) > 0 {
			query.Set("seen", strconv.Itoa(c.lines[len(c.lines)-1].Seq))
		}
		c.present = map[string]int{}
		c.conn, _, err = websocket.Dial(ctx, c.server()+"/socket?"+query.Encode(), nil)
	}
	return err
}

func (c *client) read(ctx context.Context) (e event, err error) {
	switch err = wsjson.Read(ctx, c.conn, &e); {
	case e.Line != nil:
		c.lines = append(c.lines, *e.Line)
	case e.Joined != "":
		c.present[e.Joined]++
	case e.Left != "":
		c.present[e.Left]--
	}
	return e, err
}

func (c *client) close() {
	if c.conn != nil {
		_ = c.conn.CloseNow() // it may be broken already
		c.conn = nil
	}
}

// post returns the answer to r.
func (c *client) post(ctx context.Context, r request) (answer event, err error) {
	err = c.until(ctx, &r, func(e event) bool { answer = e; return e.Answers == r.ID })
	return answer, err
}

// await reads until ready reports true.
func (c *client) await(ctx context.Context, ready func() bool) error {
	if ready() {
		return nil
	}
	return c.until(ctx, nil, func(event) bool { return ready() })
}
