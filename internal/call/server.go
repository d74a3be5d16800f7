package call

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
)

// A Server is the core.Server of a process that serves calls.
type Server interface {
	// Serve handles a request as one of the process's turns.
	Serve(p *core.Proc, r Request) error
	Calls() *Calls
}

// ServerOf returns the Server of p, or nil if p is nil or serves no calls.
func ServerOf(p *core.Proc) Server {
	if p == nil {
		return nil
	}
	s, _ := p.Server().(Server)
	return s
}

// Elsewhere is the Server of a process whose mail goes to another node.
type Elsewhere struct{ Server }

// Calls are those that a server has begun and not answered.
type Calls struct {
	running *Call // the process's own
	open    atomic.Pointer[openCalls]
}

type openCalls struct {
	mu    sync.Mutex
	calls list.List[Call]
}

// Begin comes before a handler gets c, in case it panics.
func (s *Calls) Begin(c *Call) { s.running = c }

// End follows Begin. If c is still open it is answered later, or fails when the process
// exits. Handed says that user code has its Reply, so that it waits for the server no more.
func (s *Calls) End(c *Call, handed bool) {
	if s.running = nil; !c.Open() {
		return
	}
	if s.open.Load() == nil {
		s.open.Store(new(openCalls))
	}
	open, cold, bits := s.open.Load(), c.needCold(), uint32(listed)
	if handed {
		bits |= deferred
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	if c.state.Or(bits)&(listed|answered|left) == 0 {
		open.calls.Push(&cold.node, c)
	}
}

// BeginInline is Begin for a call that p serves on its caller's goroutine, and whose request
// and response stay there. The new c is only the handler's context.
func (s *Calls) BeginInline(ctx context.Context, c *Call, from, p *core.Proc, m *Method) {
	c.From, c.Method, c.Ctx, s.running = from, m, ctx, c
	c.to.Store(p)
}

// EndInline is End for a call from BeginInline whose handler has given the answer.
func (s *Calls) EndInline(c *Call) {
	s.running = nil
	if c.state.Or(started | claimed | answered); c.cold.Load() != nil {
		c.endContext()
	}
}

func (s *Calls) forget(c *Call) {
	open := s.open.Load()
	open.mu.Lock()
	defer open.mu.Unlock()
	open.calls.Remove(&c.cold.Load().node)
}

// disown takes a call that is still open out of s, so that the server's exit does not fail it.
func (s *Calls) disown(c *Call) bool {
	for {
		state := c.state.Load()
		if state&(claimed|left) != 0 {
			return false
		}
		next := state &^ (listed | deferred)
		if state&started != 0 {
			next |= retried
		}
		if c.state.CompareAndSwap(state, next) {
			if state&listed != 0 {
				s.forget(c)
			}
			return true
		}
	}
}

func (s *Calls) first() *Call {
	open := s.open.Load()
	if open == nil {
		return nil
	}
	open.mu.Lock()
	defer open.mu.Unlock()
	return open.calls.Front()
}

// Owes reports whether a caller waits for a deferred answer.
func (s *Calls) Owes() bool { return s.first() != nil }

// Release fails the calls that p leaves unanswered. It is core.Resource's.
func (s *Calls) Release(p *core.Proc) {
	if s.running == nil && !s.Owes() {
		return
	}
	exited := p.Exited()
	if c := s.running; c != nil {
		s.running = nil
		c.Fail(exited)
	}
	for c := s.first(); c != nil; c = s.first() {
		s.forget(c)
		c.Fail(exited)
	}
}
