package svr

import (
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// fewRoutes is how many routes are quicker to scan than to look up.
const fewRoutes = 8

// A server is one incarnation of a Def.
type server[S any] struct {
	def    Def[S]
	state  S
	byName map[string]*Route[S]
	calls  *call.Server
	active time.Time // when it last had mail, if Idle is set
}

func (s *server[S]) init(p *proc.Proc) (proc.Body, error) {
	(*core.Proc)(p).Attach(s.calls)
	p.AtExit(func(error) {
		var none S
		s.state = none // a PID that is kept must not keep the state
	})
	var err error
	if s.state, err = s.def.Init(p); err != nil {
		err, _ = call.AsExit(err)
		return nil, err
	}
	if s.def.Terminate != nil {
		p.AtExit(func(reason error) { s.def.Terminate(s.state, p, reason) })
	}
	if s.touch(); s.def.Idle > 0 {
		(*core.Proc)(p).AfterTurn(s.def.Idle, idleCheck[S]{s})
	}
	return proc.Handler(s.info), nil
}

func (s *server[S]) info(p *proc.Proc, m proc.Msg) error {
	defer s.touch()
	if s.def.Info == nil {
		call.Unexpected((*core.Proc)(p), m.From, buf.Buf(m.Buf), m.Value)
		return nil
	}
	err, _ := call.AsExit(s.def.Info(s.state, p, m))
	return err
}

func (s *server[S]) serve(_ *core.Proc, r call.Request) error {
	route := s.route(r.Header().Method)
	switch {
	case route != nil:
		return route.serve(s, r)
	case r.Header().Method.Label == call.InspectLabel:
		s.inspect(r)
	default:
		call.Reject(r, ErrUnhandled)
	}
	return nil
}

// Invoker is call.Plain's.
func (s *server[S]) Invoker(m *call.Method) any {
	if r := s.route(m); r != nil {
		return r.invoke
	}
	return nil
}

func (s *server[S]) route(m *call.Method) *Route[S] {
	if s.byName != nil {
		return s.byName[m.Label]
	}
	for i := range s.def.Routes {
		if r := &s.def.Routes[i]; r.method == m || r.method.Label == m.Label {
			return r
		}
	}
	return nil
}
