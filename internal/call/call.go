// Package call is a request with a one-shot reply slot: what servers and state
// machines have in common.
//
// A call is the request in the server's mailbox and the slot for the reply; its
// Frame, the one part that is allocated anew, is the handler's context. The reply never passes through
// the caller's mailbox, so a late one cannot turn up there, and a call costs the
// same however full that is. One atomic word settles every race between the
// caller leaving, the server starting, an answer and the server's death.
package call

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/meter"
)

// The bits of a call's state.
const (
	started  = 1 << iota // the request is the server's
	claimed              // somebody is writing the answer
	answered             // and has written it
	left                 // the caller will not read it
	dropped              // the server exited before it got that far
	kept                 // it is in the server's list of open calls
	shared               // user code has its Reply, so it cannot be recycled
	cast                 // there is no caller to answer
)

var (
	errAnswered = fmt.Errorf("%w: the call has been answered", errs.Closed)
	errLeft     = fmt.Errorf("%w: the caller has left", errs.Closed)
)

// InspectLabel names the method whose request is a function to run on the state.
const InspectLabel = "$inspect"

// A Method names an operation.
type Method struct {
	Label           string
	ReqBuf, RespBuf IsBuf

	spare sync.Pool                       // of cleared Ofs
	watch atomic.Pointer[meter.Stopwatch] // of the loop that last timed it
}

// Opaque is a Method without exported fields, for svr to declare its own over.
type Opaque struct{ m Method }

// Method returns what o hides, or nil if o is nil.
func (o *Opaque) Method() *Method {
	if o == nil {
		return nil
	}
	return &o.m
}

// A Listener is told when a call has been answered. Wake must not block.
type Listener interface{ Wake() }

// A Call is the part of a call that does not depend on its types.
type Call struct {
	*Frame
	From   *core.Proc
	Notify Listener

	// Away, which is set before the call starts, is told if the caller leaves one
	// that has gone to another node.
	Away interface{ Left() }

	errand bool // a deputy runs it, and so wakes the caller
	err    error
	node   list.Node[Call]
}

// A Request is a Foreign, or an Of whatever its types.
type Request interface {
	core.Turn
	Header() *Call
	Slots() (req, resp any) // pointers to both
	Buf() *buf.Buf          // the request, if it is a Buf
	Answer() *buf.Buf       // likewise the response
}

// Header returns c.
func (c *Call) Header() *Call { return c }

// Aim readies c for server, for its first try or after it was dropped.
func (c *Call) Aim(server *core.Proc, isCast bool) {
	if c.To != nil { // the search for a cycle may still be reading the old frame
		c.Frame = &Frame{Method: c.Method, Ctx: c.Ctx}
	}
	c.To, c.err, c.Away = server, nil, nil
	if isCast {
		// A cast takes only values from its sender, and chains of casts have no end.
		for h, ok := c.Ctx.(*Frame); ok; h, ok = c.Ctx.(*Frame) {
			c.Ctx = h.Ctx
		}
		c.State.Store(cast)
	}
}

// Pin keeps c from being recycled, for a server that uses it after the answer.
func (c *Call) Pin() { c.State.Or(shared) }

// Started reports whether the handler may have run.
func (c *Call) Started() bool { return c.is(started) }

// Answered reports whether Result is ready.
func (c *Call) Answered() bool { return c.is(answered) }

// Open reports whether somebody still waits for an answer.
func (f *Frame) Open() bool { return !f.is(claimed | left | cast) }

// Left reports whether the caller has given up.
func (c *Call) Left() bool { return c.is(left) }

// Dropped reports whether the answer is that the server exited first.
func (c *Call) Dropped() bool { return c.is(dropped) }

// Result returns the answer's error.
func (c *Call) Result() error { return c.err }

// Start gives the request to the server, unless the caller has left.
func (c *Call) Start() bool {
	for {
		s := c.State.Load()
		if s&left != 0 || s&started != 0 || c.State.CompareAndSwap(s, s|started) {
			return s&left == 0
		}
	}
}

// Leave gives up on the call. It reports false if there is an answer after all.
func (c *Call) Leave() bool {
	for {
		s := c.State.Load()
		switch {
		case s&answered != 0:
			return false
		case s&claimed != 0:
			runtime.Gosched() // the answer is a few instructions away
		case c.State.CompareAndSwap(s, s|left|core.Resolved):
			if s&kept != 0 {
				ServerOf(c.To).forget(c)
			}
			c.finish()
			if s&started != 0 && c.Away != nil {
				c.Away.Left()
			} else if s&started != 0 && c.To != nil { // a node answers some calls itself
				c.To.Poke() // its handler may be waiting under this call's context
				if server := ServerOf(c.To); server != nil && server.OnLeave != nil {
					c.To.SignalTurn(nil, server.OnLeave)
				}
			}
			return true
		}
	}
}

// claim wins the right to answer.
func (c *Call) claim() error {
	for {
		s := c.State.Load()
		switch {
		case s&left != 0:
			return errLeft
		case s&claimed != 0:
			return errAnswered
		case c.State.CompareAndSwap(s, s|claimed):
			return nil
		}
	}
}

// answer follows a successful claim.
func (c *Call) answer(err error) {
	c.err = err
	f, notify, errand := c.Frame, c.Notify, c.errand
	if s := f.State.Or(answered | core.Resolved); s&kept != 0 {
		ServerOf(f.To).forget(c)
	}
	f.finish() // the caller may have recycled c by now
	if !errand {
		notify.Wake()
	}
}

// drop answers, after a successful claim, that the server exited before c started.
// The caller may reuse c from the moment it sees that.
func (c *Call) drop(err error) {
	c.err = err
	notify := c.Notify
	c.State.Or(answered | dropped | core.Resolved)
	notify.Wake()
}

// Fail answers with err, unless the call is no longer open.
func (c *Call) Fail(err error) {
	if !c.is(cast) && c.claim() == nil {
		c.answer(err)
	}
}

// Reject fails a request that no handler has seen, and leaves it the caller's.
func Reject(r Request, err error) {
	c := r.Header()
	if !c.is(cast) && c.claim() == nil {
		c.State.And(^uint32(started))
		c.answer(err)
		return
	}
	if c.is(cast) {
		c.To.Log().Warn("cast refused", "method", c.Method.Label, "reason", err)
	}
	if b := r.Buf(); b != nil && c.is(cast|started) {
		b.Release()
	}
}

// An Exit is what a handler returns in order to end its server.
type Exit struct{ Reason error }

func (e *Exit) Error() string {
	if e.Reason == nil {
		return "svr: stop"
	}
	return "svr: stop: " + e.Reason.Error()
}

// AsExit returns what a process should return for err, if that is an Exit.
func AsExit(err error) (reason error, ok bool) { //nolint:revive,staticcheck // the error is the value
	if err == nil {
		return nil, false
	}
	return asExit(err)
}

func asExit(err error) (error, bool) { //nolint:revive,staticcheck // as AsExit
	e, ok := errors.AsType[*Exit](err)
	switch {
	case !ok:
		return err, false
	case e.Reason == nil:
		return errs.Done, true
	}
	return e.Reason, true
}
