package cluster_test

import (
	"context"
	"slices"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func (b *bed) events(m *member) <-chan cluster.Event {
	events := make(chan cluster.Event, 100)
	go func() {
		defer close(events)
		for e := range m.Events(b.ctx) {
			events <- e
		}
	}()
	return events
}

func (b *bed) expect(events <-chan cluster.Event, m cluster.Member, left bool) {
	b.Helper()
	if got := recv(b, events); got.Member != m || got.Left != left {
		b.Fatalf("got %+v, want %+v and left %v", got, m, left)
	}
}

func TestMembership(t *testing.T) {
	b := newBed(t)
	x := b.join()
	events := b.events(x)
	b.expect(events, x.Self(), false)
	b.join(func(c *cluster.Config) { c.Cluster += "0" }) // a stranger
	must(admin.Put(b.ctx, b.root()+"w/member/junk", "{"))
	y := b.join(func(c *cluster.Config) { c.Name = `"y"` })
	b.expect(events, y.Self(), false)
	if got := y.Members(); len(got) != 2 || !slices.Equal(got, x.Members()) {
		t.Fatal(got, x.Members())
	}
	b.ok(y.Leave(b.ctx))
	b.ok(y.Leave(b.ctx))
	b.expect(events, y.Self(), true)

	_, err := y.Named("n").Resolve(b.ctx)
	b.is(err, xtc.ErrClosed)
	_, err = b.singleton(y).Start(b.ctx, proc.WithLoop(y.loop))
	b.is(err, xtc.ErrClosed)
	b.is(y.Register(b.ctx, "n", proc.PID{}), xtc.ErrClosed)
	b.is(y.Group("g").Send(b.ctx, proc.Msg{}), xtc.ErrClosed)
	_, err = x.NamedOn(y.Self().ID, "n").Resolve(b.ctx)
	b.is(err, xtc.ErrNodeDown)

	b.ok(x.loop.Shutdown(b.ctx))
	b.expect(events, cluster.Member{}, false) // closed
	if n := b.keys(""); n != 1 {
		t.Fatal(n-1, "keys are left")
	}
	_, err = cluster.Join(b.ctx, x.loop, b.config())
	b.is(err, xtc.ErrClosed)
}

func TestNewIncarnation(t *testing.T) {
	b := newBed(t)
	x, y := b.join(), b.join()
	registered := b.start(x, b.holder(x, "registered", 1))
	b.ok(x.Register(b.ctx, "n", registered))
	stopped := b.monitor(x, registered)
	survivor := b.start(x, b.holder(x, "survivor", 2), proc.WithName("survivor"))
	b.ok(x.Group("g").Join(b.ctx, survivor))
	b.start(y, b.holder(y, "peer", 3), proc.WithName("peer"))
	peer := x.NamedOn(y.Self().ID, "peer")
	b.ask(peer)
	old := x.Self()
	oldPID := must(y.NamedOn(old.ID, "survivor").Resolve(b.ctx))
	down := b.monitor(y, oldPID)

	b.revoke(x)
	b.is(recv(b, stopped), cluster.ErrLeaseLost)
	b.is(recv(b, down), xtc.ErrNodeDown)
	b.eventually("a new ID", func() bool { return x.Self().ID != old.ID })
	b.ask(y.NamedOn(x.Self().ID, "survivor"))
	b.ask(peer)
	_, err := token.Call(b.ctx, oldPID, struct{}{})
	b.is(err, xtc.ErrNodeDown)
	b.eventually("the group to be back", func() bool { return b.keys("w/2/group/") == 1 })
	if pids := must(y.Group("g").Members(b.ctx)); len(pids) != 1 || b.ask(pids[0]).key != "survivor" {
		t.Fatal(pids)
	}
	if len(down) > 0 {
		t.Fatal("a second Down")
	}
}

func TestHoldersStopBeforeTheLeaseEnds(t *testing.T) {
	b := newBed(t)
	wire := b.cable(endpoints[0])
	x, y := b.join(wire.toEtcd, func(c *cluster.Config) { c.Lease = 8 * time.Second }), b.join()
	b.standby(x)
	b.host(x)
	b.ask(y.Named("s"))
	b.ask(y.Entity("k", "e"))
	stubborn := b.start(x, proc.Func(func(p *proc.Proc) error {
		_, err := p.RecvMatch(context.WithoutCancel(p), nil)
		return err
	}))
	b.ok(x.Register(b.ctx, "stubborn", stubborn))
	killed := b.monitor(x, stubborn)
	stopped := b.monitor(x, must(x.Named("s").Resolve(b.ctx)))
	b.standby(y)
	b.host(y)

	wire.pull(true)
	b.is(recv(b, stopped), cluster.ErrLeaseLost)
	b.is(x.Register(b.ctx, "n", stubborn), cluster.ErrLeaseLost)
	b.is(recv(b, killed), xtc.ErrKilled)
	if b.ask(y.Named("s")).on != y || b.ask(y.Entity("k", "e")).on != y {
		t.Fatal("no hand-over")
	}
	wire.pull(false)
	b.ask(x.Named("s"))
	b.ok(y.Leave(b.ctx))
	if b.ask(x.Named("s")).on != x || b.ask(x.Entity("k", "e")).on != x {
		t.Fatal("the new incarnation does not take over")
	}
}

func TestSlowJoinDoesNotCostTheLease(t *testing.T) {
	b := newBed(t)
	cfg := b.config()
	cfg.Lease = 2 * time.Second
	c, err := cluster.Join(must(cluster.WithSlowGrant(b.ctx, cfg)), b.loop(), cfg)
	b.ok(err)
	if s := c.Stats(); s.LeaseLeft == 0 || s.LeasesLost != 0 {
		t.Fatalf("%+v", s)
	}
}

func TestLeaveKillsWhenItsContextEnds(t *testing.T) {
	b := newBed(t)
	m := b.join()
	ctx, cancel := context.WithCancel(b.ctx)
	pid := b.start(m, proc.Func(func(p *proc.Proc) error {
		<-p.Done()
		cancel()
		_, err := p.RecvMatch(context.WithoutCancel(p), nil)
		return err
	}))
	b.ok(m.Register(b.ctx, "n", pid))
	down := b.monitor(m, pid)
	b.is(m.Leave(ctx), context.Canceled)
	b.is(recv(b, down), xtc.ErrKilled)
}

func TestWatchSurvivesCompactionAndRestart(t *testing.T) {
	b := newBed(t)
	dir := t.TempDir()
	etcd := must(devetcd.Start(b.ctx, devetcd.Config{Dir: dir}))
	t.Cleanup(func() { etcd.Close() })
	if _, err := devetcd.Start(b.ctx, devetcd.Config{Dir: dir}); err == nil {
		t.Fatal("two servers share a folder")
	}
	wireX, wire := b.cable(etcd.Endpoints()[0]), b.cable(etcd.Endpoints()[0])
	x := b.join(wireX.toEtcd)
	self, events := x.Self(), b.events(x)
	b.expect(events, self, false)
	y := b.join(wire.toEtcd)
	b.expect(events, y.Self(), false)
	b.standby(y)
	b.ask(x.Named("s"))

	wireX.pull(true)
	b.ok(y.Leave(b.ctx))
	z := b.join(wire.toEtcd)
	b.standby(z)
	client := must(clientv3.New(clientv3.Config{Endpoints: etcd.Endpoints(), Logger: zap.NewNop()}))
	must(client.Compact(b.ctx, must(client.Put(b.ctx, "other", "")).Header.Revision))
	client.Close()
	wireX.pull(false)
	b.expect(events, y.Self(), true)
	b.expect(events, z.Self(), false)
	if b.ask(x.Named("s")).on != z {
		t.Fatal("the name is stale")
	}

	wires := []*cable{wireX, wire}
	for _, w := range wires {
		w.pull(true)
	}
	b.ok(etcd.Close())
	etcd = must(devetcd.Start(b.ctx, devetcd.Config{Dir: dir}))
	for _, w := range wires {
		w.mu.Lock()
		w.to, w.pulled = etcd.Endpoints()[0], false
		w.mu.Unlock()
	}
	b.standby(x)
	b.ok(z.Leave(b.ctx))
	b.expect(events, z.Self(), true)
	if b.ask(x.Named("s")).on != x || x.Self() != self {
		t.Fatal("the restart was not survived")
	}
}

// A claim may reach etcd after its node has given up on it.
func TestLateClaimsAreCleared(t *testing.T) {
	b := newBed(t)
	m := b.join()
	b.host(m)
	id := m.Self().ID.String()
	lease := clientv3.WithLease(clientv3.LeaseID(must(admin.Get(b.ctx, b.root()+"w/member/"+id)).Kvs[0].Lease))
	for _, key := range []string{"w/name/n", "w/2/group/g/" + id, "w/2/shards/j/" + id + ".999"} {
		must(admin.Put(b.ctx, b.root()+key, id+".999", lease))
	}
	b.eventually("the stray keys to go", func() bool { return b.keys("w/name/")+b.keys("w/2/group/")+b.keys("w/2/shards/j/") == 0 })
	b.ask(m.Entity("k", "e"))
}
