package call

import (
	"context"
	"fmt"

	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/errs"
)

// A Router is an Addr that carries requests to their server itself, as a cluster's addresses
// do. Messages still go to the process that it resolves to.
type Router interface {
	fmt.Stringer
	// Gateway returns the local server that a request counts as sent to, until it has its own.
	Gateway() *core.Proc
	// Route accepts a request of size bytes, or leaves it the caller's and gives an error. Sync is
	// Sending's.
	Route(ctx context.Context, self *core.Proc, r Request, size int, sync bool) error
}

// routerFor returns the Router that is to carry s, or nil.
func (t Target) routerFor(s *Sending) Router {
	if t.Addr == nil || s.Call == nil {
		return nil
	}
	r, _ := t.Addr.(Router)
	return r
}

func (s *Sending) route(ctx context.Context, self *core.Proc, r Router) error {
	if err := core.ErrOf(ctx, self); err != nil {
		return err
	}
	if err := s.setServer(r.Gateway()); err != nil {
		return err
	}
	return r.Route(ctx, self, s.Mail.Value.(Request), int(s.Mail.Size), s.Sync)
}

// A Returner is a dependency, as given to [Call.WaitOn], that takes its request back if the
// server will not start it.
type Returner interface{ Return() }

func (c *Call) returner() Returner {
	_, heldBy := c.waitsOn()
	r, _ := heldBy.(Returner)
	return r
}

// GiveBack returns a request that its exiting server has postponed to the Router that brought it,
// for the next server. It reports false if there is none, or the call is no longer open.
func (s *Calls) GiveBack(c *Call) bool {
	back := c.returner()
	if back == nil || !c.IsCast && !s.disown(c) {
		return false
	}
	back.Return()
	return true
}

// UseCold lends c a Cold, unless it has one.
func (c *Call) UseCold(cold *Cold) { c.cold.CompareAndSwap(nil, cold) }

// Give puts m, the mail for c, in the mailbox of p whether or not there is room. An error that
// matches ErrNoProc says that p takes no more.
func (c *Call) Give(p *core.Proc, m *core.Mail) error {
	switch {
	case !p.Accepting():
		return errs.NoProc
	case ServerOf(p) == nil:
		return errs.Unhandled
	}
	c.to.Store(p)
	return p.Force(m)
}
