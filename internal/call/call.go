// Package call is a request with a one-shot reply slot, and its way to a server: what
// servers and state machines have in common.
//
// A call is one allocation. It is the request in the server's mailbox, the slot for the
// reply, and the handler's context. The reply never passes through the caller's mailbox, so
// a late one cannot turn up there, and a call costs the same however full that is. One
// atomic word decides every race between the caller leaving, the server starting, an answer
// and the server's death. A cast is a call that nobody answers.
//
// [Target.Send] is the one loop that resolves an address, sends and tries again. A request
// that its server exits without starting follows its address: see backlog.go.
package call

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/ctxwatch"
	"github.com/goxtc/goxtc/internal/errs"
	"github.com/goxtc/goxtc/internal/list"
	"github.com/goxtc/goxtc/internal/meter"
	"github.com/goxtc/goxtc/internal/waits"
)

// The bits of a call's state.
const (
	started  = 1 << iota // the request is the server's
	claimed              // somebody is writing the answer
	answered             // and has written it
	left                 // the caller will not read it
	missed               // the answer is that the server exited first
	listed               // it is in the server's list of open calls
	deferred             // the server is free, and anybody may answer
	parked               // the caller waits on its waker
	retried              // an earlier server's handler has postponed it, so it stays started
	heldUp               // though deferred, it waits for what WaitOn was given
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
	Idempotent      bool // a Router may send it again although it may have run
	Hint            bool // a Router that finds no server for a cast has lost nothing

	// Futures watches the contexts of the open futures whose callers are not processes.
	Futures ctxwatch.Set

	waitsFor string                          // what its caller waits for
	watch    atomic.Pointer[meter.Stopwatch] // of the loop that last timed it
}

// Init sets up m.
func (m *Method) Init(label string, reqBuf, respBuf IsBuf) {
	m.Label, m.ReqBuf, m.RespBuf, m.waitsFor = label, reqBuf, respBuf, "the reply to "+label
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

// A Call is the part of a call that does not depend on its types.
type Call struct {
	state  atomic.Uint32
	IsCast bool
	tries  uint16 // servers that have exited with it first in line

	to     atomic.Pointer[core.Proc]
	From   *core.Proc
	Method *Method
	Ctx    context.Context // the caller's
	Addr   Addr            // nil if it was sent to a PID

	waker core.Waker
	cold  atomic.Pointer[Cold]
}

// Cold is the part of a Call that a local one which succeeds at once does without.
type Cold struct {
	err      error
	id       uint64 // see Call.ID
	listener Listener
	end      atomic.Pointer[ending]
	node     list.Node[Call]

	mu     sync.Mutex // no other is taken with it held
	remote RemoteCall
	heldBy waits.Dependency // see WaitOn
}

// A Listener is told when a call has been answered. OnAnswer must not block.
type Listener interface{ OnAnswer() }

// A RemoteCall is a call's record on a link to another node.
type RemoteCall interface {
	waits.Remote
	Left() // the caller has given up
}

// A Request is a RemoteRequest, or a Typed whatever its types.
type Request interface {
	core.Turn
	Header() *Call
	Slots() (req, resp any) // pointers to both
	Buf() *buf.Buf          // the request, if it is a Buf
	Answer() *buf.Buf       // likewise the response
}

// Header returns c.
func (c *Call) Header() *Call { return c }

// To returns the server that c was last given to, or nil.
func (c *Call) To() *core.Proc { return c.to.Load() }

// Listen has l told of the answer to c, which has not been sent. The caller lends its Cold.
func (c *Call) Listen(l Listener, cold *Cold) {
	cold.listener = l
	c.cold.Store(cold)
}

// SetRemote says that c has gone to another node.
// Nil undoes that.
func (c *Call) SetRemote(a RemoteCall) {
	cold := c.needCold()
	cold.mu.Lock()
	cold.remote = a
	cold.mu.Unlock()
}

// WaitOn says that c waits for d rather than for a server, until it is called with nil.
func (c *Call) WaitOn(d waits.Dependency) {
	cold := c.needCold()
	cold.mu.Lock()
	cold.heldBy = d
	cold.mu.Unlock()
}

// DeferTo says that the deferred answer to c, a local call, will come once d has acted.
func (c *Call) DeferTo(d waits.Dependency) {
	c.WaitOn(d)
	c.state.Or(heldUp)
	waits.Follow(c, waits.Probe{}) // the waits of a cycle that this closes may all be long already
}

func (c *Call) needCold() *Cold {
	if c.cold.Load() == nil {
		c.cold.CompareAndSwap(nil, new(Cold))
	}
	return c.cold.Load()
}

// waitsOn returns what SetRemote and WaitOn were last given.
func (c *Call) waitsOn() (remote RemoteCall, heldBy waits.Dependency) {
	cold := c.cold.Load()
	if cold == nil {
		return nil, nil
	}
	cold.mu.Lock()
	defer cold.mu.Unlock()
	return cold.remote, cold.heldBy
}

func (c *Call) remote() RemoteCall {
	remote, _ := c.waitsOn()
	return remote
}

func (c *Call) is(bits uint32) bool { return c.state.Load()&bits != 0 }

// Started reports whether the handler may have run.
func (c *Call) Started() bool { return c.is(started) }

// Answered reports whether Result is ready.
func (c *Call) Answered() bool { return c.is(answered) }

// Open reports whether somebody still waits for an answer.
func (c *Call) Open() bool { return !c.IsCast && !c.is(claimed|left) }

// Withdrawn reports whether the caller has given up.
func (c *Call) Withdrawn() bool { return c.is(left) }

// Met is sched.Condition's: the caller gains nothing more by lending its core.
func (c *Call) Met() bool { return c.is(answered | left | deferred) }

// Result returns the answer's error.
func (c *Call) Result() error {
	if cold := c.cold.Load(); cold != nil {
		return cold.err
	}
	return nil
}

// Next is waits.Dependency's. A server that has deferred its reply holds nothing up, but see DeferTo.
func (c *Call) Next(*waits.Graph) waits.Dependency {
	if s := c.state.Load(); s&(claimed|left) != 0 || s&(deferred|heldUp) == deferred {
		return nil
	}
	switch remote, heldBy := c.waitsOn(); {
	case heldBy != nil:
		return heldBy
	case remote != nil:
		return remote
	}
	if to := c.To(); to != nil {
		return to
	}
	return nil
}

// Party names the server, for snapshots.
func (c *Call) Party() *core.Proc { return c.To() }

// Start gives the request to the server, unless the caller has left or it has been rejected.
func (c *Call) Start() bool {
	for !c.IsCast {
		s := c.state.Load()
		if s&started != 0 {
			return s&left == 0
		}
		if s&(left|claimed) != 0 || c.state.CompareAndSwap(s, s|started) {
			return s&(left|claimed) == 0
		}
	}
	return true
}

// Await waits for the answer to c, which has been sent. On an error the caller has left.
func (c *Call) Await(ctx context.Context, self *core.Proc) error {
	w := core.WaiterOf(ctx, self, c.To().Loop())
	defer w.Close()
	c.waker = w.Waker()
	c.state.Or(parked)
	w.Depend(c, waits.First)
	for !c.Answered() {
		if err := w.Park(c.Method.waitsFor); err != nil && c.Leave() {
			return err
		}
	}
	return nil
}

// Leave gives up on the call. It reports false if there is an answer after all, or if that
// has been done.
func (c *Call) Leave() bool {
	s := c.state.Load()
	for ; s&claimed != 0 || !c.state.CompareAndSwap(s, s|left); s = c.state.Load() {
		if s&answered != 0 {
			return false
		}
		runtime.Gosched() // the answer is a few instructions away
	}
	if s&left != 0 {
		return false
	}
	c.resolved(s)
	switch to, remote := c.To(), c.remote(); {
	case remote != nil:
		remote.Left()
	case to != nil:
		to.Unpark() // its handler may be waiting under this call's context
		to.Withdrawn(s&started != 0)
	}
	return true
}

// resolved follows an answer or a Leave. S is the state before that.
func (c *Call) resolved(s uint32) {
	if s&listed != 0 {
		ServerOf(c.To()).Calls().forget(c)
	}
	c.endContext()
}

// claim wins the right to answer.
func (c *Call) claim() error {
	for {
		s := c.state.Load()
		switch {
		case s&left != 0:
			return errLeft
		case s&claimed != 0:
			return errAnswered
		case c.state.CompareAndSwap(s, s|claimed):
			return nil
		}
	}
}

// answer follows a successful claim.
func (c *Call) answer(err error) {
	if err != nil {
		c.needCold().err = err
	}
	s := c.state.Add(answered) - answered
	cold := c.cold.Load()
	if cold != nil {
		c.resolved(s)
	}
	if s&parked != 0 {
		c.waker.Wake()
	} else if cold != nil && cold.listener != nil {
		cold.listener.OnAnswer()
	}
}

// Fail answers with err, unless the call is no longer open.
func (c *Call) Fail(err error) {
	if !c.IsCast && c.claim() == nil {
		c.answer(err)
	}
}

// Reject fails a request that no handler has seen, and leaves it the caller's. A cast is
// reported as lost.
func Reject(r Request, err error) {
	c := r.Header()
	switch {
	case c.IsCast:
		report := c.To().Loop().Lost().Open(c.To().Log)
		lose(r, report, err)
		report.Close()
	case c.claim() == nil:
		c.state.And(^uint32(started))
		c.answer(err)
	case c.Started():
		release(r.Buf())
	}
}

func release(b *buf.Buf) {
	if b != nil {
		b.Release()
	}
}
