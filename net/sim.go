package xnet

import (
	"net"

	"github.com/goxtc/goxtc/internal/core"
)

// simEnter begins an operation that a simulation orders among the others. It may hold
// the caller up, so no lock is held.
func (c *config) simEnter(op string) {
	if c.sim != nil {
		c.sim.SimEnter(op, nil)
	}
}

// simUnder returns the loop of the simulated Conn that nc runs over, or nil.
func simUnder(nc net.Conn) *core.Loop {
	for {
		switch c := nc.(type) {
		case *Conn:
			if c.cfg.sim != nil {
				c.mu.Lock()
				c.ensureCold().wrapped = true
				c.mu.Unlock()
			}
			return c.cfg.sim
		case layer:
			nc = c.NetConn()
		default:
			return nil
		}
	}
}

// simEnterDeadline is enter for setting a deadline. A Conn that wraps c does that under
// its own lock, and has entered already.
func (c *Conn) simEnterDeadline() {
	if c.cfg.sim == nil {
		return
	}
	c.mu.Lock()
	wrapped := c.ensureCold().wrapped
	c.mu.Unlock()
	if !wrapped {
		c.cfg.simEnter("")
	}
}
