package call

import (
	"context"
	"fmt"
	"unsafe"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// A Typed is a call with its request and the room for its response.
type Typed[Req, Resp any] struct {
	Call
	Req  Req
	Resp Resp
}

// New returns a call of m by the process that ctx comes from.
func New[Req, Resp any](ctx context.Context, from *core.Proc, m *Method, to Addr, isCast bool) *Typed[Req, Resp] {
	if isCast && from != nil { // a plain goroutine is spared the call
		ctx = castValues(ctx, from)
	}
	return &Typed[Req, Resp]{Call: Call{IsCast: isCast, From: from, Method: m, Ctx: ctx, Addr: to}}
}

// MailOf returns r as mail.
func MailOf(r Request) (m core.Mail) {
	size := 0
	if b := r.Buf(); b != nil {
		size = b.Footprint()
	}
	if f, ok := r.(*RemoteRequest); ok {
		core.LoadTurn(&m, f.From, r, size+len(f.Encoded))
		return core.WithReceipt(m)
	}
	core.LoadTurn(&m, r.Header().From, r, size)
	return m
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
func (c *Typed[Req, Resp]) Slots() (req, resp any) { return &c.Req, &c.Resp }

// Answer is Request's.
func (c *Typed[Req, Resp]) Answer() *buf.Buf { return bufIn(c.Method.RespBuf, &c.Resp) }

// Open returns r's request and the slot for its answer, if it is a call of m's types.
// The error says why not. Only r's server calls it.
func Open[Req, Resp any](r Request, m *Method) (*Req, Reply[Resp], error) {
	switch c := r.(type) {
	case *Typed[Req, Resp]:
		return &c.Req, c.Reply(), nil
	case *RemoteRequest:
		return openRemote[Req, Resp](c, m)
	}
	return nil, Reply[Resp]{}, errs.Unhandled
}

// Buf is Request's.
func (c *Typed[Req, Resp]) Buf() *buf.Buf { return bufIn(c.Method.ReqBuf, &c.Req) }

// Run is core.Turn's.
func (c *Typed[Req, Resp]) Run(p *core.Proc) error { return p.Server().(Server).Serve(p, c) }

// Drop is core.Turn's.
func (c *Typed[Req, Resp]) Drop(p *core.Proc) { drop(c, p) }

// Reply returns the slot for c's answer.
func (c *Typed[Req, Resp]) Reply() Reply[Resp] { return Reply[Resp]{&c.Call, &c.Resp} }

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
	loop := c.To().Loop()
	loop.SimEnter("reply", c.From)
	is := c.Method.RespBuf
	if c.IsCast {
		Release(is, v)
		return nil
	}
	if b := bufIn(is, v); b != nil {
		loop.CountMoved(len(b.Bytes())) // a stale handle must panic before the call is claimed
	}
	if refused := c.claim(); refused != nil {
		return refused
	}
	*r.resp = *v
	Move(is, r.resp)
	c.answer(err)
	return nil
}
