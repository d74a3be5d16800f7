package node

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/goxtc/goxtc/internal/call"
	"github.com/goxtc/goxtc/internal/core"
	"github.com/goxtc/goxtc/internal/gid"
	"github.com/goxtc/goxtc/internal/waits"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

// whereis is served by the node itself, as serial zero.
var whereis = svr.NewMethod[string, proc.PID]("$whereis")

// Named follows a name on a node, as [proc.Named] does on that node's loop. Calls and casts
// go to whoever has the name when they arrive, or next. Resolve and [proc.SendWait] go by an
// answer from the node that is at most 10 ms old, and whose holder is not known to have exited.
func (n *Node) Named(id ID, name string) proc.Addr {
	if id == n.cfg.ID {
		return proc.Named((*xtc.Loop)(n.loop), name)
	}
	return &named{node: n, id: id, name: name}
}

// named is a call.Address too.
type named struct {
	node   *Node
	id     ID
	name   string
	holder atomic.Pointer[core.Proc]
	found  atomic.Int64 // when, on the loop's clock
}

// holderLife is how long a holder is trusted, so that a stream needs few round trips.
const holderLife = 10 * time.Millisecond

func (a *named) ForgetIfOld() {
	if a.node.loop.Deadline(0).When-time.Duration(a.found.Load()) > holderLife {
		a.holder.Store(nil)
	}
}

func (a *named) String() string { return fmt.Sprintf("%s@%v", a.name, a.id) }

// A nameScope is the names of one other node.
type nameScope struct {
	node *Node
	id   ID
}

func (a *named) Loop() *core.Loop { return a.node.loop }
func (a *named) Key() call.Key    { return call.Key{Scope: nameScope{a.node, a.id}, Name: a.name} }

func (a *named) Current() *core.Proc {
	if p := a.holder.Load(); p.Accepting() && watched(p) {
		return p
	}
	return nil
}

func (a *named) Resolve(ctx context.Context) (proc.PID, error) {
	a.ForgetIfOld()
	p, err := a.Find(ctx)
	return pidOf(p), err
}

func (a *named) Find(ctx context.Context) (*core.Proc, error) {
	if p := a.Current(); p != nil {
		return p, nil
	}
	if a.id == 0 {
		return nil, invalid("the zero ID")
	}
	pid, err := whereis.Call(ctx, pidOf(a.node.remote(Ref{Node: a.id}).proxy), a.name)
	if failed, ok := err.(*svr.CallError); ok { //nolint:errorlint // Call's own
		return nil, failed.Err
	}
	watched(procOf(pid))
	a.found.Store(int64(a.node.loop.Deadline(0).When))
	a.holder.Store(procOf(pid))
	return procOf(pid), nil
}

// nameOf returns the name that req is to follow on the node of r, or "".
func (r *remote) nameOf(req call.Request) string {
	if a, ok := req.Header().Addr.(*named); ok && a.id == r.ref.Node {
		return a.name
	}
	if c := unopened(req); c != nil {
		return c.address
	}
	return ""
}

// watched makes sure that p's exit will be known here.
func watched(p *core.Proc) bool { return !p.IsProxy() || p.Remote().Watch() == nil }

// serveWhereis answers a call to the node itself. It keeps its room in the window until then,
// which bounds the goroutines that wait for a restart.
func (t *callTable) serveWhereis(c *inCall) {
	l := t.link
	name, reply, err := call.Open[string, proc.PID](&c.RemoteRequest, (*call.Opaque)(whereis).Method())
	if err != nil || c.Method.Label != whereis.Name() {
		c.room.Done()
		call.Reject(&c.RemoteRequest, svr.ErrUnhandled)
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
		c.WaitOn(waits.Helper(gid.ID()))
		p, err := loop.Resolve(ctx, *name)
		c.room.Done()
		call.Conclude(&c.RemoteRequest, call.Ran, err, func() error {
			*reply.Slot() = pidOf(p)
			return err
		})
	})
}
