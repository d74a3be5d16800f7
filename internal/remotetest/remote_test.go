// Package remotetest checks that what needs shared memory refuses a process of
// another node, and that the rest of the same packages works with one.
package remotetest

import (
	"context"
	"net"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/goxtc/goxtc/batch"
	xchan "github.com/goxtc/goxtc/chan"
	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/pg"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var idle = proc.Handler(func(*proc.Proc, proc.Msg) error { return nil })

// withRemote starts spec on another node, and gives f the PID by which p knows it.
func withRemote(t *testing.T, spec proc.Spec, f func(t *testing.T, p *proc.Proc, remote proc.PID)) {
	withLink(t, spec, func(t *testing.T, p *proc.Proc, remote proc.PID, _ *node.Link) { f(t, p, remote) })
}

func withLink(t *testing.T, spec proc.Spec, f func(t *testing.T, p *proc.Proc, remote proc.PID, link *node.Link)) {
	lt.Bubble(t, func(t *testing.T, p *proc.Proc) {
		loop := lt.New(t)
		near, err := node.New(p.Loop(), node.Config{})
		lt.OK(t, err)
		far, err := node.New(loop, node.Config{})
		lt.OK(t, err)
		here, there := net.Pipe()
		accepted := make(chan error, 1)
		go func() { accepted <- errOf(far.Accept(context.Background(), xnet.Wrap(there))) }()
		link, err := near.Connect(p, xnet.Wrap(here))
		lt.OK(t, err)
		lt.OK(t, <-accepted)
		f(t, p, near.Import(far.Export(lt.Start(t, context.Background(), spec, proc.WithLoop(loop)))), link)
	})
}

func errOf[T any](_ T, err error) error { return err }

func refused(t *testing.T, err error) {
	t.Helper()
	if lt.Is(t, err, xtc.ErrInvalid); !strings.Contains(err.Error(), "another node") {
		t.Fatalf("%q does not say why", err)
	}
}

func TestPumpsRefuse(t *testing.T) {
	withRemote(t, idle, func(t *testing.T, _ *proc.Proc, remote proc.PID) {
		q, err := xchan.NewQueue[int](1)
		lt.OK(t, err)
		refused(t, errOf(q.Pump(remote, 1)))
		refused(t, errOf(new(xchan.Watch[int]).Subscribe().Pump(remote, 1)))
		refused(t, errOf(new(xchan.Oneshot[int]).Pump(remote)))
	})
}

func TestBatchRefuses(t *testing.T) {
	driver := batch.Def[int]{Capacity: 1, MaxActive: 1, Init: func(*proc.Proc) (batch.Driver[int], error) {
		return batch.Driver[int]{Step: func(context.Context, []*batch.Job[int]) error { return nil }}, nil
	}}
	withRemote(t, driver, func(t *testing.T, p *proc.Proc, remote proc.PID) {
		refused(t, errOf(batch.Submit(p, remote, 1, 0)))
		refused(t, batch.Drain(p, remote))
		refused(t, batch.Close(p, remote))
	})
}

func TestRemoteTreeIsListedButNotChanged(t *testing.T) {
	done := proc.Func(func(*proc.Proc) error { return nil })
	tree := sup.Tree{Children: []sup.Child{{ID: "idle", Spec: idle}, {ID: "done", Spec: done, Restart: sup.Transient}}}
	withRemote(t, tree, func(t *testing.T, p *proc.Proc, remote proc.PID) {
		sim.Settle(p)
		refused(t, errOf(sup.RestartChild(p, remote, "done")))
		refused(t, sup.StopChild(p, remote, "idle"))
		refused(t, errOf(sup.StartChild(p, remote, sup.Child{Spec: idle})))
		children, err := sup.Children(p, remote)
		lt.OK(t, err)
		lt.Equal(t, len(children), 2)
		lt.Equal(t, children[0].ID, "idle")
		lt.OK(t, children[0].PID.Send(nil))
	})
}

func TestOnDemandRefusesARemoteTree(t *testing.T) {
	withRemote(t, sup.Tree{}, func(t *testing.T, p *proc.Proc, remote proc.PID) {
		lt.Start(t, p, idle, proc.WithName("user")) // which is not that tree's
		refused(t, errOf(sup.OnDemand(remote, "user", idle).Resolve(p)))
	})
}

// found is a Spec that starts nothing.
type found proc.PID

func (f found) Start(context.Context, ...proc.Option) (proc.PID, error) { return proc.PID(f), nil }

func TestTreeRefusesARemoteChildAndLeavesItRunning(t *testing.T) {
	withRemote(t, sup.Tree{}, func(t *testing.T, p *proc.Proc, remote proc.PID) {
		for _, name := range []string{"", "named"} {
			refused(t, errOf(sup.Tree{Children: []sup.Child{{Name: name, Spec: found(remote)}}}.Start(p)))
			lt.OK(t, errOf(sup.Children(p, remote)))
		}
	})
}

func TestJoinTellsABrokenLinkFromAnExit(t *testing.T) {
	withLink(t, idle, func(t *testing.T, p *proc.Proc, remote proc.PID, link *node.Link) {
		g := pg.Named(p.Loop(), "g")
		lt.OK(t, g.Join(remote))
		lt.OK(t, link.Close(p))
		sim.Settle(p)
		lt.Equal(t, len(g.Members()), 0)
		lt.Is(t, g.Join(remote), xtc.ErrNodeDown)
	})
	withRemote(t, idle, func(t *testing.T, p *proc.Proc, remote proc.PID) {
		remote.Stop(nil)
		lt.OK(t, remote.Wait(p))
		lt.Is(t, pg.Named(p.Loop(), "g").Join(remote), xtc.ErrNoProc)
	})
}
