package svr

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// Inspect runs f on the server's state, as one of its turns, and waits. It is for
// tests and diagnosis: it passes no interceptor and does not count as mail for
// [Def.Idle]. It fails as a call does, with [ErrUnhandled] if the state is not an S.
// A panic in f fails the call with a [*proc.PanicError], and the server lives on.
func Inspect[S any](ctx context.Context, to proc.Addr, f func(S)) error {
	if f == nil {
		return fmt.Errorf("%w: nil function for Inspect", xtc.ErrInvalid)
	}
	_, err := NewMethod[func(S), struct{}](call.InspectLabel).Call(ctx, to, f)
	return err
}

func (s *server[S]) inspect(r call.Request) {
	if c, ok := r.(*call.Typed[func(S), struct{}]); !ok {
		call.Reject(r, ErrUnhandled)
	} else {
		s.calls.Begin(&c.Call) // runtime.Goexit, as in t.Fatal, ends the server
		call.Inspect(&c.Call, func() { c.Req(s.state) })
		s.calls.End(&c.Call, false)
	}
}
