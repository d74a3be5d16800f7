package node

import (
	"context"
	"fmt"
	"sync/atomic"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// whereis is served by the node itself, as serial zero.
var whereis = svr.NewMethod[string, proc.PID]("$whereis")

// Named follows a name on a node, as [proc.Named] does on that node's loop. It asks once,
// and again when the holder has exited, so it does not notice [proc.Unregister].
func (n *Node) Named(id ID, name string) proc.Addr {
	if id == n.cfg.ID {
		return proc.Named((*xtc.Loop)(n.loop), name)
	}
	return &named{node: n, id: id, name: name}
}

type named struct {
	node   *Node
	id     ID
	name   string
	holder atomic.Pointer[core.Proc]
}

func (a *named) String() string { return fmt.Sprintf("%s@%v", a.name, a.id) }

func (a *named) Resolve(ctx context.Context) (proc.PID, error) {
	if p := a.holder.Load(); p.Accepting() && watched(p) {
		return pidOf(p), nil
	}
	if a.id == 0 {
		return proc.PID{}, invalid("the zero ID")
	}
	pid, err := whereis.Call(ctx, pidOf(a.node.remote(Ref{Node: a.id}).proxy), a.name)
	if failed, ok := err.(*svr.CallError); ok { //nolint:errorlint // Call's own
		return proc.PID{}, failed.Err
	}
	watched(procOf(pid))
	a.holder.Store(procOf(pid))
	return pid, nil
}

// watched makes sure that p's exit will be known here.
func watched(p *core.Proc) bool { return !p.IsProxy() || p.Remote().Watch() == nil }

// direct answers a call to the node itself. It keeps its room in the window until then,
// which bounds the goroutines that wait for a restart.
func (l *link) direct(c *inCall) {
	name, reply, err := call.Open[string, proc.PID](&c.Foreign, (*call.Opaque)(whereis).Method())
	if err != nil || c.Method.Label != whereis.Name() {
		c.Taken()
		call.Reject(&c.Foreign, svr.ErrUnhandled)
		return
	}
	ctx, cancel := context.WithCancel(c.Ctx)
	if expire := c.cancel; expire != nil {
		c.cancel = func() { cancel(); expire() }
	} else {
		c.cancel = cancel
	}
	c.Start()
	loop := l.node.loop
	l.route.mu.Lock()
	defer l.route.mu.Unlock()
	l.spawn(func() {
		p, err := loop.Resolve(ctx, *name)
		c.Taken()
		call.Conclude(&c.Foreign, call.Ran, err, func() error {
			*reply.Slot() = pidOf(p)
			return err
		})
	})
}
