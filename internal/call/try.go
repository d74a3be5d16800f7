package call

import "github.com/goxtc/goxtc/internal/core"

// Try gives the request of s to p if that has room now. If it reports false, s is as good as
// new, and [Target.Send] waits or says what is wrong.
func (s *Sending) Try(p *core.Proc) bool {
	c := s.Call
	if c.From.Gated() && passGate(c.Ctx, c.From) != nil {
		return false
	}
	return core.ErrOf(c.Ctx, c.From) == nil && s.setServer(p) == nil && p.TrySend(&s.Mail) == nil
}
