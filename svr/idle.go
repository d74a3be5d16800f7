package svr

import (
	"time"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
)

// touch notes that the server has just finished with some mail.
func (s *server[S]) touch() {
	if s.def.Idle > 0 {
		s.active = time.Now()
	}
}

// An idleCheck is the turn at which a server sees whether it has been idle. Mail
// only notes the time, which is cheaper than moving a timer.
type idleCheck[S any] struct{ s *server[S] }

func (c idleCheck[S]) Run(p *core.Proc) error {
	wait := c.s.def.Idle - time.Since(c.s.active)
	if wait <= 0 {
		if !c.s.calls.Owes() && p.CloseIfEmpty() {
			return proc.ErrDone
		}
		wait = c.s.def.Idle
	}
	p.AfterTurn(wait, c)
	return nil
}

func (idleCheck[S]) Drop(*core.Proc) {}
