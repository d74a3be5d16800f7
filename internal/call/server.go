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

	// Inline is the server itself, if a caller may run its handlers.
	Inline any

	// OnLeave, if set, is run each time the caller of a started call gives up.
	OnLeave core.Turn

	running *Call // the process's own

	mu   sync.Mutex
	open list.List[Call]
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
