package call

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// An Of is a call with its request and the room for its response.
type Of[Req, Resp any] struct {
	Call
	Req  Req
	Resp Resp
}

// New returns a call of m by the process that ctx comes from.
func New[Req, Resp any](ctx context.Context, from *core.Proc, m *Method) *Of[Req, Resp] {
	c, _ := m.spare.Get().(*Of[Req, Resp])
	if c == nil {
		c = new(Of[Req, Resp])
	}
	c.Frame, c.From = &Frame{Method: m, Ctx: ctx}, from
	return c
}

// Recycle ends the caller's use of an answered call.
func (c *Of[Req, Resp]) Recycle() {
	if !c.is(kept | shared) {
		m := c.Method
		*c = Of[Req, Resp]{}
		m.spare.Put(c)
	}
}

// IsBuf says whether a request or response type is xtc.Buf, which is declared over
// buf.Buf but cannot be named from here.
type IsBuf bool

// bufIn returns v, of the type that is speaks of, as a Buf, or nil.
func bufIn[T any](is IsBuf, v *T) *buf.Buf {
	if is {
		return (*buf.Buf)(unsafe.Pointer(v))
	}
	return nil
}

// Move gives v a new handle, if it is a Buf.
func Move[T any](is IsBuf, v *T) {
	if b := bufIn(is, v); b != nil {
		*b = b.Move()
	}
}

// Release releases v, if it is a Buf.
func Release[T any](is IsBuf, v *T) {
	if b := bufIn(is, v); b != nil {
		b.Release()
	}
}

// Slots is Request's.
func (c *Of[Req, Resp]) Slots() (req, resp any) { return &c.Req, &c.Resp }

// Answer is Request's.
func (c *Of[Req, Resp]) Answer() *buf.Buf { return bufIn(c.Method.RespBuf, &c.Resp) }

// Open returns r's request and the slot for its answer, if it is a call of m's types.
// The error says why not. Only r's server calls it.
func Open[Req, Resp any](r Request, m *Method) (*Req, Reply[Resp], error) {
	switch c := r.(type) {
	case *Of[Req, Resp]:
		return &c.Req, c.Reply(), nil
	case *Foreign:
		return openForeign[Req, Resp](c, m)
	}
	return nil, Reply[Resp]{}, errs.Unhandled
}

// Buf is Request's.
func (c *Of[Req, Resp]) Buf() *buf.Buf { return bufIn(c.Method.ReqBuf, &c.Req) }

// Run is core.Turn's. A call whose caller has left is skipped.
func (c *Of[Req, Resp]) Run(p *core.Proc) error { return c.run(p, c) }

// RunErrand is core.Errand's.
func (c *Of[Req, Resp]) RunErrand(p *core.Proc) error {
	c.errand = true
	return c.run(p, c)
}

func (c *Call) run(p *core.Proc, r Request) error {
	f := c.Frame // once answered, c may be recycled
	if f.is(left) {
		return nil
	}
	s := ServerOf(p)
	s.running = c
	err := s.Serve(p, r)
	if f.Open() {
		s.keep(c)
	}
	s.running = nil
	return err
}

// Drop is core.Turn's.
func (c *Of[Req, Resp]) Drop(p *core.Proc) {
	if c.Cast() {
		Release(c.Method.ReqBuf, &c.Req)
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

// Slot returns where the response goes.
func (r Reply[T]) Slot() *T { return r.resp }

// Send answers the call with *v. If it fails, the sender keeps that.
func (r Reply[T]) Send(v *T, err error) error {
	c := r.call
	if c == nil {
		return fmt.Errorf("%w: zero Reply", errs.Invalid)
	}
	c.To.Loop().Enter("reply", c.From)
	is := c.Method.RespBuf
	if c.Cast() {
		Release(is, v)
		return nil
	}
	if b := bufIn(is, v); b != nil {
		c.To.Loop().CountMoved(len(b.Bytes())) // a stale handle must panic before the call is claimed
	}
	if refused := c.claim(); refused != nil {
		return refused
	}
	*r.resp = *v
	Move(is, r.resp)
	c.answer(err)
	return nil
}
