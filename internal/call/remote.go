package call

import (
	"errors"
	"fmt"
	"math"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/loss"
)

// A RemoteRequest is a call from another node. It stays encoded until a server opens it,
// which is how a method's types come to need no registration.
type RemoteRequest struct {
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

// An Origin is a RemoteRequest's place on the link that it came by. As a receipt it holds the
// call's room in a window; its Done may be called more than once.
type Origin interface {
	core.Receipt
	// Decode fills the request that v points to.
	Decode(data Raw, v any) error
	Source() loss.Source
}

// SourceOf returns who is told if r is lost, or nil.
func SourceOf(r Request) loss.Source {
	if f, ok := r.(*RemoteRequest); ok {
		return f.Origin.Source()
	}
	return nil
}

type slots[Req, Resp any] struct {
	req  Req
	resp Resp
}

func openRemote[Req, Resp any](c *RemoteRequest, m *Method) (*Req, Reply[Resp], error) {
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
func (c *RemoteRequest) Opened() bool { return c.req != nil }

// Slots is Request's. Those of a call that no server has opened are Raw or a Buf.
func (c *RemoteRequest) Slots() (req, resp any) {
	if c.req != nil {
		return c.req, c.resp
	}
	return &c.Encoded, &c.relayed
}

// Buf is Request's.
func (c *RemoteRequest) Buf() *buf.Buf { return bufIn(c.Method.ReqBuf, &c.Body) }

// Answer is Request's, for a call that no server has opened.
func (c *RemoteRequest) Answer() *buf.Buf { return bufIn(c.Method.RespBuf, &c.answer) }

// Receipt is core.Receipter's.
func (c *RemoteRequest) Receipt() core.Receipt { return c.Origin }

// Withdrawn reports whether the sender has given up.
func (c *RemoteRequest) Withdrawn() bool { return c.Call.Withdrawn() || c.Origin.Withdrawn() }

// Run is core.Turn's.
func (c *RemoteRequest) Run(p *core.Proc) error {
	if !c.IsCast && c.Ctx.Err() != nil { // its caller has left, though the news may be late
		Reject(c, core.Err(c.Ctx))
	}
	return p.Server().(Server).Serve(p, c)
}

// Drop is core.Turn's.
func (c *RemoteRequest) Drop(p *core.Proc) {
	if c.IsCast && !c.Origin.Resume() {
		c.Origin.Done()
		c.Body.Release()
		return
	}
	drop(c, p)
}

// Deliver gives c to p, which may be nil, or to whoever c's address leads to if p takes no
// mail or earlier mail to the address has yet to be delivered. It never waits. On an error c
// is still the caller's.
func (c *RemoteRequest) Deliver(p *core.Proc) error {
	s := Sending{Mail: MailOf(c), Call: &c.Call}
	if c.Addr == nil || !hasBacklog(c.Addr) && p.Accepting() {
		err := s.setServer(p)
		if err == nil {
			err = p.Force(&s.Mail)
		}
		if c.Addr == nil || !errors.Is(err, errs.NoProc) {
			return err
		}
	}
	if !backlogsOf(c.Addr).append(&item{mail: s.Mail}, math.MaxInt) {
		return errs.NoProc
	}
	return nil
}

// SetServer says that p, which has not been sent c, is the one to answer it.
func (c *RemoteRequest) SetServer(p *core.Proc) { c.to.Store(p) }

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
	case c.is(missed):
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
		s := c.state.Load()
		if s&(left|retried) != 0 || c.state.CompareAndSwap(s, s&^started) {
			return s&left == 0
		}
	}
}

// Conclude answers a call that went to another node, and releases the request unless
// that goes back to the caller. If fill is not nil it stores the response first, and
// returns the answer's error. Conclude reports false if the caller has left.
func Conclude(r Request, how Outcome, err error, fill func() error) bool {
	c := r.Header()
	if c.is(retried) {
		how = Ran
	}
	if how == Missed && c.Addr != nil && c.Recall() {
		c.SetRemote(nil)
		if backlogsOf(c.Addr).putBack(&item{mail: MailOf(r), source: c.To()}) {
			return true
		}
	}
	wasStarted := c.Started()
	open := c.claim() == nil
	if wasStarted && (!open || how == Ran) {
		release(r.Buf())
	}
	if !open {
		return false
	}
	if fill != nil {
		err = fill()
	}
	if how != Ran {
		c.state.And(^uint32(started))
	}
	if how == Missed {
		c.state.Or(missed)
	}
	c.answer(err)
	return true
}
