package svr

import (
	"slices"
	"time"

	"github.com/goxtc/goxtc/internal/buf"
	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// fewRoutes is how many routes are quicker to scan than to look up.
const fewRoutes = 8

// A server is one incarnation of a Def: its process's call.Server and core.Handler.
type server[S any] struct {
	calls  call.Calls
	routes []Route[S]
	more   *features[S] // nil for most
	state  S
}

// features are the parts of a Def that many servers do without.
type features[S any] struct {
	byName       map[string]*Route[S]
	interceptors []Interceptor
	info         func(S, *proc.Proc, proc.Msg) error
	idle         time.Duration
	active       time.Duration // when it last had mail, on its loop's clock
	loop         *core.Loop
}

func newServer[S any](d *Def[S]) *server[S] {
	s := &server[S]{routes: slices.Clone(d.Routes)}
	if len(d.Routes) > fewRoutes || len(d.Interceptors) > 0 || d.Info != nil || d.Idle > 0 {
		s.more = &features[S]{interceptors: slices.Clone(d.Interceptors), info: d.Info, idle: d.Idle}
	}
	if len(d.Routes) > fewRoutes {
		s.more.byName = make(map[string]*Route[S], len(d.Routes))
		for i, r := range s.routes {
			s.more.byName[r.method.Label] = &s.routes[i]
		}
	}
	return s
}

func (s *server[S]) interceptors() []Interceptor {
	if s.more == nil {
		return nil
	}
	return s.more.interceptors
}

// A starter is a server's core.Init.
type starter[S any] struct {
	server    *server[S]
	init      func(*proc.Proc) (S, error)
	terminate func(S, *proc.Proc, error)
}

func (st *starter[S]) Init(p *core.Proc) (_ core.Body, err error) {
	s, terminate := st.server, st.terminate
	if s.state, err = st.init((*proc.Proc)(p)); err != nil {
		return nil, err
	}
	if terminate != nil {
		p.AtExit(func(reason error) { terminate(s.state, (*proc.Proc)(p), reason) })
	}
	if s.more != nil && s.more.idle > 0 {
		s.more.loop = p.Loop()
		s.touch()
		p.AfterTurn(s.more.idle, idleCheck[S]{s})
	}
	return s, nil
}

// Handle gets the mail that is no request.
func (s *server[S]) Handle(p, from *core.Proc, b buf.Buf, v any) error {
	defer s.touch()
	if s.more == nil || s.more.info == nil {
		call.Unexpected(p, pidOf(from), b, v)
		return nil
	}
	return s.more.info(s.state, (*proc.Proc)(p), proc.Msg{From: pidOf(from), Buf: xtc.Buf(b), Value: v})
}

func (s *server[S]) Calls() *call.Calls { return &s.calls }

func (s *server[S]) Serve(_ *core.Proc, r call.Request) error {
	m := r.Header().Method
	switch route := s.route(m); {
	case route != nil:
		return route.handler.Serve(s, route.method, r)
	case m.Label == call.InspectLabel:
		s.inspect(r)
	default:
		call.Reject(r, ErrUnhandled)
	}
	return nil
}

func (s *server[S]) route(m *call.Method) *Route[S] {
	if len(s.routes) > fewRoutes {
		return s.more.byName[m.Label]
	}
	for i := range s.routes {
		if r := &s.routes[i]; r.method == m || r.method.Label == m.Label {
			return r
		}
	}
	return nil
}

// Release is core.Resource's.
func (s *server[S]) Release(p *core.Proc) {
	s.calls.Release(p)
	var none S
	s.state, s.routes, s.more = none, nil, nil // a PID that is kept must not keep them
}
