package svr

import (
	"context"
	"errors"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

// An Answer is one server's part of [Method.CallAll].
type Answer[Resp any] struct {
	_    struct{}
	PID  proc.PID
	Resp Resp
	Err  error // as from Call
}

// CallAll calls servers side by side, such as the members of a group, and returns their answers
// in the same order. One that is slow, full or dead holds up no other. When ctx ends, the answers
// that have come are kept. The error joins those of the calls that failed.
//
// Local servers share req, and only read it. If it is an [xtc.Buf] each gets a copy, and the
// caller keeps req.
func (m *Method[Req, Resp]) CallAll(ctx context.Context, to []proc.PID, req Req) ([]Answer[Resp], error) {
	ctx, cancel := context.WithCancel(ctx) // ends a wait for room that a deadlock has left behind
	defer cancel()
	futures := make([]*future[Resp], len(to))
	for i, pid := range to {
		futures[i] = m.goNoWait(ctx, procOf(pid), req)
	}
	answers := make([]Answer[Resp], len(to))
	var failures []error
	for i, f := range futures {
		a := &answers[i]
		a.PID = to[i]
		if a.Resp, a.Err = (Future[Resp]{f}).Wait(ctx); a.Err != nil {
			failures = append(failures, a.Err)
			if f.call.Leave() {
				f.complete(&call.Sending{Call: f.call}, a.Err)
			}
			f.lent.Release() // the copy, if the call never started
		}
	}
	return answers, errors.Join(failures...)
}

// goNoWait is Go that leaves any wait for room to another goroutine.
func (m *Method[Req, Resp]) goNoWait(ctx context.Context, p *core.Proc, req Req) *future[Resp] {
	if b, ok := any(&req).(*xtc.Buf); ok {
		*b = xtc.Clone(b.Bytes())
	}
	target, s := call.Target{Proc: p}, new(call.Sending)
	f := m.newFuture(ctx, target, req, s)
	switch {
	case s.Try(p):
		f.time(s.Timing)
	case !p.Accepting() && !p.IsProxy(): // it fails at once
		f.send(target, s)
	default:
		go p.Loop().SimGo(func() { f.send(target, s) })()
	}
	return f
}
