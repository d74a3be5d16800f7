package call

import (
	"context"

	"github.com/goxtc/goxtc/internal/core"
)

// maxFrames bounds how many frames are allocated together.
const maxFrames = 32

// An Inline is a call whose caller runs the handler. Generic code cannot inline what it
// calls here, so each of its steps is one function.
type Inline struct {
	Frame *Frame // nil unless it is under way
	Plain Plain
	visit core.Visit
}

// Quick returns the process of pid and its Server, if a call from self needs to look no
// further at either. It also reports whether the call may be inline and untimed.
func Quick(self *core.Proc, pid core.PID) (server *core.Proc, s *Server, inline bool) {
	if server = pid.Proc(); self != nil && server != nil && self.Calm() {
		s, _ = server.Server().(*Server)
	}
	return server, s, s != nil && s.Inline && server.Loop().Observer() == nil
}

// Begin claims server, if that is idle, and returns the invoker for the method. If that is
// not nil, End must follow. Bare says that ctx is self and no more.
func (c *Inline) Begin(ctx context.Context, bare bool, self, server *core.Proc, s *Server, o *Opaque) (invoker any) {
	if !server.Claim() {
		return nil
	}
	m := &o.m
	if s.latest != m {
		s.latest, s.invoker = m, s.Plain.Invoker(m)
	}
	if invoker = s.invoker; invoker == nil {
		server.Unclaim()
		return nil
	}
	// A busy server takes frames from a block. Any but a bare context might hold much,
	// which its neighbours in the block would keep alive.
	var f *Frame
	if bare {
		if s.used == len(s.frames) {
			s.frames, s.used = make([]Frame, min(s.used+1, maxFrames)), 0
		}
		f = &s.frames[s.used]
		s.used++
	} else {
		f = new(Frame)
	}
	f.To, f.Method, f.Ctx = server, m, ctx
	c.Frame, c.Plain, c.visit = f, s.Plain, server.EnterInline(self)
	return invoker
}

// End ends the call, and the server too if exit is not nil.
func (c *Inline) End(exit error) {
	f := c.Frame
	c.Frame = nil
	if f.State.Store(core.Resolved); f.end.Load() != nil {
		f.finish()
	}
	f.To.LeaveInline(c.visit, exit)
}
