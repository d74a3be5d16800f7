package call

import (
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/list"
)

// A Server is the serving side of one process. It is given to the process as
// core.Options.Server and attached to it as a core.Resource.
type Server struct {
	// Serve handles a request as one of the process's turns. A call that it leaves
	// open is answered later, or fails when the process exits.
	Serve func(p *core.Proc, r Request) error

	// Plain, if set, knows the methods whose handlers answer by returning. If Inline is
	// set too, a caller may run those.
	Plain  Plain
	Inline bool

	// OnLeave, if set, is run each time the caller of a started call gives up.
	OnLeave core.Turn

	// The process's own.
	running *Call
	frames  []Frame // for inline calls
	used    int
	latest  *Method // of those, and its invoker
	invoker any

	mu   sync.Mutex
	open list.List[Call]
}

// Plain is a server as a caller sees it that would run its handlers.
type Plain interface {
	// Invoker returns the function that runs m's handler, or nil.
	Invoker(m *Method) any
}

// ServerOf returns the Server of p, or nil if p is nil or serves no calls.
func ServerOf(p *core.Proc) *Server {
	if p == nil {
		return nil
	}
	s, _ := p.Server().(*Server)
	return s
}

func (s *Server) keep(c *Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.State.Or(kept)&(kept|core.Resolved) == 0 {
		s.open.Push(&c.node, c)
	}
}

func (s *Server) forget(c *Call) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.open.Remove(&c.node)
}

// Owes reports whether a caller waits for a deferred answer.
func (s *Server) Owes() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open.Front() != nil
}

// Release fails the calls that p leaves unanswered.
func (s *Server) Release(p *core.Proc) {
	var exited error
	for c := s.running; ; {
		if c != nil && !c.Cast() && c.claim() == nil {
			if exited == nil {
				exited = p.Exited()
			}
			c.errand = false
			c.answer(exited)
		}
		s.mu.Lock()
		c = s.open.Pop()
		s.mu.Unlock()
		if c == nil {
			break
		}
	}
	s.running = nil
}
