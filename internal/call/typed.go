package call

import (
	"fmt"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/xtc"
)

// An Of is a call with its request and the room for its response.
type Of[Req, Resp any] struct {
	Call
	Req  Req
	Resp Resp
}

// bufIn returns v as a Buf, if T is xtc.Buf.
func bufIn[T any](v *T) *buf.Buf {
	b, _ := any(v).(*xtc.Buf)
	return (*buf.Buf)(b)
}

// Arg is Request's.
func (c *Of[Req, Resp]) Arg() any { return c.Req }

// Buf is Request's.
func (c *Of[Req, Resp]) Buf() *buf.Buf { return bufIn(&c.Req) }

// Run is core.Turn's. A call whose caller has left is skipped.
func (c *Of[Req, Resp]) Run(p *core.Proc) error {
	if c.Left() {
		return nil
	}
	s := serverOf(p)
	s.running = &c.Call
	err := s.Serve(p, c)
	if c.Open() {
		s.keep(&c.Call)
	}
	s.running = nil
	return err
}

// Drop is core.Turn's.
func (c *Of[Req, Resp]) Drop(p *core.Proc) {
	if c.Cast() {
		if b := c.Buf(); b != nil {
			b.Release()
		}
	} else if c.claim() == nil {
		c.drop(p.Exited())
	}
}

// Reply returns the slot for c's answer.
func (c *Of[Req, Resp]) Reply() Reply[Resp] { return Reply[Resp]{&c.Call, &c.Resp} }

// A Reply is the slot for a call's answer.
type Reply[T any] struct {
	call *Call
	resp *T
}

// Call returns the call that r answers.
func (r Reply[T]) Call() *Call { return r.call }

// Send answers the call. If it fails, the sender keeps v.
func (r Reply[T]) Send(v T, err error) error {
	c := r.call
	if c == nil {
		return fmt.Errorf("%w: zero Reply", errs.Invalid)
	}
	var b buf.Buf
	if bufIn(r.resp) != nil {
		b = asBuf(v)
		b.Bytes() // a stale handle must panic before the call is claimed
	}
	if c.Cast() {
		b.Release()
		return nil
	}
	if refused := c.claim(); refused != nil {
		return refused
	}
	*r.resp = v
	if slot := bufIn(r.resp); slot != nil {
		*slot = b.Move()
	}
	c.answer(err)
	return nil
}

// Return is Send for a sender that has no further use for v.
func (r Reply[T]) Return(v T, err error) {
	if r.Send(v, err) != nil {
		r.Discard(v)
	}
}

// Discard releases v if it is a Buf.
func (r Reply[T]) Discard(v T) {
	if bufIn(r.resp) != nil {
		asBuf(v).Release()
	}
}

func asBuf[T any](v T) buf.Buf { return *bufIn(&v) }
