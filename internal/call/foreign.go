package call

import (
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// A Foreign is a call from another node. It stays encoded until a server opens it,
// which is how a method's types come to need no registration.
type Foreign struct {
	Call
	Origin Origin

	Body    buf.Buf // the request, if it is a Buf
	Encoded Raw     // if not

	req, resp any // pointers, once opened
	answer    buf.Buf
	relayed   Raw
}

// Raw is an encoded value that a node passes on as it is.
type Raw []byte

// An Origin is the link that a Foreign came by.
type Origin interface {
	// Decode fills the request that v points to.
	Decode(data Raw, v any) error

	// Taken is called once, when the call leaves its server's mailbox.
	Taken()
}

type slots[Req, Resp any] struct {
	req  Req
	resp Resp
}

func openForeign[Req, Resp any](c *Foreign, m *Method) (*Req, Reply[Resp], error) {
	if c.req == nil && m.ReqBuf == c.Method.ReqBuf && m.RespBuf == c.Method.RespBuf {
		s := new(slots[Req, Resp])
		if !m.ReqBuf {
			if err := c.Origin.Decode(c.Encoded, &s.req); err != nil {
				return nil, Reply[Resp]{}, fmt.Errorf("%w: %w", errs.Unhandled, err)
			}
		}
		c.req, c.resp, c.Encoded = &s.req, &s.resp, nil
	}
	req, ok := c.req.(*Req)
	resp, same := c.resp.(*Resp)
	if !ok || !same {
		return nil, Reply[Resp]{}, errs.Unhandled
	}
	if b := bufIn(m.ReqBuf, req); b != nil {
		*b = c.Body // each time, since a machine moves the one that it postpones
	}
	return req, Reply[Resp]{&c.Call, resp}, nil
}

// Opened reports whether a server has decoded c.
func (c *Foreign) Opened() bool { return c.req != nil }

// Slots is Request's. Those of a call that no server has opened are Raw or a Buf.
func (c *Foreign) Slots() (req, resp any) {
	if c.req != nil {
		return c.req, c.resp
	}
	return &c.Encoded, &c.relayed
}

// Buf is Request's.
func (c *Foreign) Buf() *buf.Buf { return bufIn(c.Method.ReqBuf, &c.Body) }

// Answer is Request's, for a call that no server has opened.
func (c *Foreign) Answer() *buf.Buf { return bufIn(c.Method.RespBuf, &c.answer) }

// Run is core.Turn's.
func (c *Foreign) Run(p *core.Proc) error {
	c.Origin.Taken()
	if c.Ctx.Err() != nil { // its caller has left, though the news may be late
		Reject(c, core.Err(c.Ctx))
		return nil
	}
	return c.run(p, c)
}

// Drop is core.Turn's.
func (c *Foreign) Drop(p *core.Proc) {
	c.Origin.Taken()
	if c.Cast() {
		c.Body.Release()
	} else if c.claim() == nil {
		c.drop(p.Exited())
	}
}

// An Outcome is how a call that went to another node ended.
type Outcome uint8

const (
	Ran     Outcome = iota // the handler may have run
	Refused                // it did not, and the request is the caller's
	Missed                 // likewise, and the server had exited, so another may be tried
)

// Outcome returns that of an answered call.
func (c *Call) Outcome() Outcome {
	switch {
	case c.Dropped():
		return Missed
	case c.Started():
		return Ran
	}
	return Refused
}

// Recall undoes the Start of a call that could not be sent after all. It reports
// false if the caller has left meanwhile, so that the request is no longer its.
func (c *Call) Recall() bool {
	for {
		s := c.State.Load()
		if s&left != 0 || c.State.CompareAndSwap(s, s&^started) {
			return s&left == 0
		}
	}
}

// Conclude answers a call that went to another node, and releases the request unless
// that goes back to the caller. If fill is not nil it stores the response first, and
// returns the answer's error. Conclude reports false if the caller has left.
func Conclude(r Request, how Outcome, err error, fill func() error) bool {
	c := r.Header()
	open := c.claim() == nil
	if b := r.Buf(); b != nil && (!open || how == Ran) {
		b.Release()
	}
	if !open {
		return false
	}
	if fill != nil {
		err = fill()
	}
	if how != Ran {
		c.State.And(^uint32(started))
	}
	if how == Missed {
		c.drop(err)
	} else {
		c.answer(err)
	}
	return true
}
