package cluster

import (
	"context"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
)

// What nodes ask each other's service.
var (
	reachMethod   = svr.NewMethod[int64, struct{}]("goxtc.cluster.reach")
	changesMethod = svr.NewMethod[changesRequest, changesReply]("goxtc.cluster.changes")
	loadMethod    = svr.NewMethod[string, hostLoad]("goxtc.cluster.load")
	takeMethod    = svr.NewMethod[grant, struct{}]("goxtc.cluster.take")
)

func (c *Cluster) serviceSpec() proc.Spec {
	return svr.Def[*Cluster]{
		Init: func(*proc.Proc) (*Cluster, error) { return c, nil },
		Routes: []svr.Route[*Cluster]{
			svr.HandleDeferred(reachMethod, (*Cluster).reachRevision),
			svr.HandleDeferred(changesMethod, (*Cluster).groupChanges),
			svr.Handle(loadMethod, (*Cluster).loadOf),
			svr.Handle(takeMethod, (*Cluster).takeShards),
		},
	}
}

// serviceOf returns the service of a member, or the zero PID.
func (inc *incarnation) serviceOf(id node.ID) proc.PID {
	r, _ := inc.c.lookUp(id)
	return inc.node.Import(node.Ref{Node: id, Serial: r.Service})
}

// reachRevision answers once the view has got to a revision.
func (c *Cluster) reachRevision(_ context.Context, rev int64, reply svr.Reply[struct{}]) error {
	c.mu.Lock()
	c.current.Load().expect(rev) // no change of this cluster's may lead there
	c.mu.Unlock()
	c.loop.Go(func() {
		err := c.await(reply.Context(), forever, "the watch", func() bool { return c.view.rev >= rev })
		_ = reply.Send(struct{}{}, err) // the caller may have left
	})
	return nil
}
