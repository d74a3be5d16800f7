package svr

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/ctxwatch"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Go is Call that does not wait for the answer, nor for the address to resolve. It does wait
// for mailbox room, and keeps its order with what its caller sends to the address later.
//
// The call lasts as long as ctx. A handler's own context ends with its answer, so a
// call that is to outlive that is made under [proc.From] of it.
func (m *Method[Req, Resp]) Go(ctx context.Context, to proc.Addr, req Req) Future[Resp] {
	target := targetOf(to)
	var s call.Sending
	f := m.newFuture(ctx, target, req, &s)
	f.send(target, &s)
	return Future[Resp]{f}
}

// newFuture makes a call that has yet to be sent, and loads s with it.
func (m *Method[Req, Resp]) newFuture(ctx context.Context, target call.Target, req Req, s *call.Sending) *future[Resp] {
	self := core.From(ctx)
	if self != nil && !self.IsContext(ctx) && ctx.Done() == nil {
		ctx = call.Detached(ctx, self)
	}
	c := call.New[Req, Resp](ctx, self, m.core(), target.Addr, false)
	c.Req = req
	f := &future[Resp]{call: &c.Call, resp: &c.Resp}
	s.Call = &c.Call
	f.lent = s.Load(c, c.Buf())
	c.Listen(f, &f.cold)
	self.SimYield()
	f.begin()
	return f
}

func (f *future[T]) send(target call.Target, s *call.Sending) {
	ctx, self := f.call.Ctx, f.call.From
	err := core.ErrOf(ctx, self)
	if err == nil {
		err = target.Start(ctx, self, s)
	}
	if err != nil && f.call.Leave() {
		f.complete(s, err)
	}
	f.time(s.Timing)
}

// A Future is the result of [Method.Go]. It may be read any number of times; a
// response that is an [xtc.Buf] is the same handle each time.
type Future[T any] struct{ f *future[T] }

var errZeroFuture = fmt.Errorf("%w: zero Future", xtc.ErrInvalid)

// Wait returns the result, as Call would. If ctx ends first the call goes on, and
// the error has Started set because the handler may yet run.
func (f Future[T]) Wait(ctx context.Context) (resp T, err error) {
	x := f.f
	if x == nil {
		return resp, errZeroFuture
	}
	core.From(ctx).SimYield()
	if err = x.await(ctx, x.call); err != nil && core.Err(x.call.Ctx) != nil {
		// The call itself has ended. That takes a moment at most to be known, and only its
		// result says who owns the request.
		x.Check()
		core.Block(ctx)
		err = x.await(context.Background(), nil)
	}
	if err != nil {
		return resp, callError(x.call, x.call.To(), true, err)
	}
	return x.value, x.err
}

// Then runs fn with the result as one of p's turns: between a handler's messages,
// or inside a Func's receive. An error from fn ends p. It needs no mailbox room.
//
// If p exits first and nobody else has asked for the result, an [xtc.Buf] that fn
// would have owned is released: the response, or the request of a call that never started.
func (f Future[T]) Then(p *proc.Proc, fn func(T, error) error) {
	x := f.f
	if x == nil {
		x = &future[T]{done: true, err: errZeroFuture}
	}
	t := &then[T]{x, (*core.Proc)(p), fn}
	t.p.SimYield()
	x.mu.Lock()
	done := x.done
	x.unread++
	if !done {
		x.thens = append(x.thens, t)
		t.p.BeginWork()
	}
	x.mu.Unlock()
	if done {
		t.post(t.p)
	}
}

type future[T any] struct {
	call  *call.Call
	resp  *T
	lent  buf.Buf // the caller's handle on the request, restored if it never starts
	cold  call.Cold
	watch ctxwatch.Watch

	// See measure.
	steps  atomic.Uint32
	timing *call.Timing
	cause  error

	mu      sync.Mutex
	waiters core.WaitList
	thens   []*then[T]
	unread  int // Waits and Thens that have taken the result, or still may
	done    bool
	value   T
	err     error
}

// begin has f checked when its context ends, and keeps its caller from being idle.
func (f *future[T]) begin() {
	ctx, self := f.call.Ctx, f.call.From
	var done <-chan struct{}
	if self == nil || !self.IsContext(ctx) {
		done = ctx.Done()
	}
	if self != nil {
		self.BeginWork()
		self.Watches().Add(&f.watch, f, ctx, done, self.Loop().SimGo)
	} else if done != nil {
		f.call.Method.Futures.Add(&f.watch, f, ctx, done, (*core.Loop)(nil).SimGo)
	}
}

func (f *future[T]) end() {
	if self := f.call.From; self != nil {
		self.Watches().Remove(&f.watch)
		self.EndWork()
	} else if f.call.Ctx.Done() != nil {
		f.call.Method.Futures.Remove(&f.watch)
	}
}

func (f *future[T]) time(t *call.Timing) {
	f.timing = t
	f.measure()
}

// measure is called when the call has been sent, and when it has ended, in either order.
func (f *future[T]) measure() {
	if f.steps.Add(1) == 2 {
		f.timing.End(f.call, f.cause)
	}
}

// Check is ctxwatch.Watcher's. It gives up on the call if its context has ended.
func (f *future[T]) Check() {
	if err := core.ErrOf(f.call.Ctx, f.call.From); err != nil && f.call.Leave() {
		f.complete(&call.Sending{Call: f.call}, err)
	}
}

// OnAnswer is call.Listener's.
func (f *future[T]) OnAnswer() {
	f.value = *f.resp
	f.complete(&call.Sending{Call: f.call}, f.call.Result())
}

func (f *future[T]) complete(s *call.Sending, err error) {
	f.cause = err
	if f.measure(); err != nil {
		err = failed(s, f.lent, err)
	}
	f.mu.Lock()
	f.done, f.err = true, err
	f.waiters.WakeAll()
	thens := f.thens
	f.thens = nil
	f.mu.Unlock()
	for _, t := range thens {
		t.post(f.call.To())
		t.p.EndWork()
	}
	f.end()
}

// await returns nil once f is done. On, what the wait is for, may be nil.
func (f *future[T]) await(ctx context.Context, on waits.Dependency) error {
	w := core.NewWaiter(ctx, f.loop())
	defer w.Close()
	w.Depend(on, waits.First)
	f.mu.Lock()
	defer f.mu.Unlock()
	err := w.Await(&f.mu, &f.waiters, "a future's answer", func() bool { return f.done })
	if err == nil {
		f.unread++
	}
	return err
}

func (f *future[T]) loop() *core.Loop {
	switch c := f.call; {
	case c.From != nil:
		return c.From.Loop()
	case c.To() != nil:
		return c.To().Loop()
	}
	return call.LoopOf(f.call.Addr)
}

// A then is a call of Then, as a core.Turn.
type then[T any] struct {
	f  *future[T]
	p  *core.Proc
	fn func(T, error) error
}

func (t *then[T]) post(from *core.Proc) {
	if !t.p.SignalTurn(from, t) {
		t.Drop(t.p)
	}
}

func (t *then[T]) Run(*core.Proc) error { return t.fn(t.f.value, t.f.err) }

// Drop releases a response that nobody else has asked for, or a request that has
// come back with nobody to be told so.
func (t *then[T]) Drop(*core.Proc) {
	f := t.f
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unread--; f.unread == 0 && f.waiters.Empty() && f.call != nil {
		call.Release(f.call.Method.RespBuf, &f.value)
		f.lent.Release() // does nothing if the call started
	}
}
