package svr

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Go is Call that returns once the request is queued, or has failed to be.
//
// The call lasts as long as ctx. A handler's own context ends with its answer, so a
// call that is to outlive that is made under [proc.From] of it.
func (m *Method[Req, Resp]) Go(ctx context.Context, to proc.Addr, req Req) Future[Resp] {
	f := &future[Resp]{attempt: attempt{ctx: ctx, self: core.From(ctx), to: to}}
	c := m.prepare(&f.attempt, &req)
	f.request, f.method, f.resp, c.Notify = c, c.Method, &c.Resp, f
	f.send()
	return Future[Resp]{f}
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
	core.From(ctx).Sync()
	w := core.NewWaiter(ctx, nil)
	defer w.Close()
	defer x.unwatch(w.Waker())
	for {
		edge, done := x.watch(w.Waker())
		if done {
			return x.value, x.err
		}
		if err != nil {
			e := &CallError{Method: x.method.Label, Started: true, Err: err}
			if edge != nil {
				e.To = proc.PID(edge.To.PID())
			}
			return resp, e
		}
		if edge != nil && w.Depend(edge) && w.Deadlocked() {
			err = ErrDeadlock
		} else if err = w.Park("future"); err != nil {
			x.conclude(ctx)
		}
	}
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
	t.p.Sync()
	x.mu.Lock()
	done := x.done
	x.unread++
	if !done {
		x.thens = append(x.thens, t)
	}
	x.mu.Unlock()
	if done {
		t.post(t.p)
	}
}

type future[T any] struct {
	attempt
	request call.Request
	method  *call.Method
	resp    *T

	mu      sync.Mutex
	answers int        // how many the call has had; a dropped one is sent again
	queued  *core.Edge // the call's, while it is with a server
	unhook  func() bool
	wakers  []core.Waker
	thens   []*then[T]
	unread  int // Waits and Thens that have taken the result, or still may
	done    bool
	value   T
	err     error
}

func (f *future[T]) send() {
	f.mu.Lock()
	answers := f.answers
	f.mu.Unlock()
	if err := f.post(f.request, false); err != nil {
		f.complete(false, err)
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.answers == answers {
		f.queued = &f.request.Header().Edge
		f.unhook = core.OnEnd(f.ctx, f.abandon)
	}
}

// abandon gives up on the call if its context has ended.
func (f *future[T]) abandon() {
	err := core.Err(f.ctx)
	f.mu.Lock()
	left := err != nil && f.queued != nil && f.request.Header().Leave()
	if left {
		f.unqueue()
	}
	f.mu.Unlock()
	if left {
		f.complete(false, err)
	}
}

// conclude waits, on the goroutine of ctx, for a call whose own context has ended. That
// takes a moment at most, but may be in other hands, and only the result says who owns
// the request.
func (f *future[T]) conclude(ctx context.Context) {
	if core.Err(f.ctx) == nil {
		return
	}
	f.abandon()
	var loop *core.Loop
	if self := core.From(ctx); self != nil {
		loop = self.Loop()
	}
	w := core.NewWaiter(context.Background(), loop)
	defer w.Close()
	defer f.unwatch(w.Waker())
	for {
		if _, done := f.watch(w.Waker()); done {
			return
		}
		core.Block(ctx)
		_ = w.Park("future") // cannot fail under this context
	}
}

func (f *future[T]) unqueue() {
	f.answers++
	if f.queued != nil {
		f.unhook()
		f.queued = nil
	}
}

// Wake is call.Listener's.
func (f *future[T]) Wake() {
	f.mu.Lock()
	f.unqueue()
	f.mu.Unlock()
	c := f.request.Header()
	if _, fixed := f.to.(proc.PID); c.Dropped() && !fixed {
		go f.server.Loop().Fork(f.send)() // it may wait for a restart, which waits for this goroutine
	} else {
		f.complete(true, c.Result())
	}
}

func (f *future[T]) complete(answered bool, err error) {
	f.timing.End()
	if c := f.request.Header(); err != nil {
		err = f.fail(c.Method, c.Started(), err)
	}
	f.mu.Lock()
	f.done, f.err = true, err
	if answered {
		f.value = *f.resp
	}
	for _, w := range f.wakers {
		w.Wake()
	}
	thens := f.thens
	f.thens = nil
	f.mu.Unlock()
	for _, t := range thens {
		t.post(f.server)
	}
}

func (f *future[T]) watch(w core.Waker) (edge *core.Edge, done bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.done {
		f.unread++
	} else if !slices.Contains(f.wakers, w) {
		f.wakers = append(f.wakers, w)
	}
	return f.queued, f.done
}

func (f *future[T]) unwatch(w core.Waker) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wakers = slices.DeleteFunc(f.wakers, func(x core.Waker) bool { return x == w })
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

func (t *then[T]) Run(*core.Proc) error {
	err, _ := call.AsExit(t.fn(t.f.value, t.f.err))
	return err
}

// Drop releases a response that nobody else has asked for, or a request that has
// come back with nobody to be told so.
func (t *then[T]) Drop(*core.Proc) {
	f := t.f
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.unread--; f.unread == 0 && len(f.wakers) == 0 && f.request != nil {
		call.Release(f.method.RespBuf, &f.value)
		f.lent.Release() // does nothing if the call started
	}
}
