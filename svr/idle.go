package svr

import (
	"context"
	"sync"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// KeepAwake keeps the server that ctx comes from from being idle, see [Def.Idle], until the
// function that it returns is called. A room calls it for each subscriber, say. Any goroutine
// may call that function, and only its first call counts. Outside a process it does nothing.
func KeepAwake(ctx context.Context) (release func()) {
	p := core.From(ctx)
	if p == nil {
		return func() {}
	}
	p.BeginWork()
	return sync.OnceFunc(p.EndWork)
}

// touch notes that the server has just finished with some mail.
func (s *server[S]) touch() {
	if f := s.more; f != nil && f.idle > 0 {
		f.active = f.loop.Deadline(0).When
	}
}

// An idleCheck is the turn at which a server sees whether it has been idle. Mail
// only notes the time, which is cheaper than moving a timer.
type idleCheck[S any] struct{ s *server[S] }

func (c idleCheck[S]) Run(p *core.Proc) error {
	f := c.s.more
	working, worked := p.Working()
	wait := f.idle - (f.loop.Deadline(0).When - max(f.active, worked))
	if wait <= 0 {
		if !working && !c.s.calls.Owes() && p.CloseIfEmpty() {
			return proc.ErrDone
		}
		wait = f.idle
	}
	p.AfterTurn(wait, c)
	return nil
}

func (idleCheck[S]) Drop(*core.Proc) {}
