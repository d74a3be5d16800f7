package cluster_test

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/cluster/internal/env"
	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

// ownEtcd starts an etcd that a test may upset.
func (b *bed) ownEtcd() (*clientv3.Client, func(*cluster.Config)) {
	etcd := must(devetcd.Start(b.ctx, devetcd.Config{}))
	client := must(clientv3.New(clientv3.Config{Endpoints: etcd.Endpoints(), Logger: zap.NewNop()}))
	b.Cleanup(func() {
		client.Close()
		etcd.Close()
	})
	return client, func(c *cluster.Config) { c.Endpoints = etcd.Endpoints() }
}

func TestStandbyWaitsOutASpaceAlarm(t *testing.T) {
	b := newBed(t)
	client, own := b.ownEtcd()
	x, y := b.join(own), b.join(own)
	b.standby(x)
	b.ask(y.Named("s"))
	tree := b.start(y, sup.Tree{MaxRestarts: sup.NoRestarts, Children: []sup.Child{{Spec: b.singleton(y)}}})
	alarm := func(action etcdserverpb.AlarmRequest_AlarmAction) {
		id := must(client.MemberList(b.ctx)).Members[0].ID
		request := &etcdserverpb.AlarmRequest{Action: action, MemberID: id, Alarm: etcdserverpb.AlarmType_NOSPACE}
		must(etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Alarm(b.ctx, request))
	}
	alarm(etcdserverpb.AlarmRequest_ACTIVATE)
	b.ok(x.Leave(b.ctx))
	b.host(y)
	if err := y.Register(b.ctx, "n", tree); err == nil || !strings.Contains(err.Error(), "space alarm") {
		t.Fatal(err)
	}
	alarm(etcdserverpb.AlarmRequest_DEACTIVATE)
	if b.ask(y.Named("s")).on != y || b.ask(y.Entity("k", "e")).on != y {
		t.Fatal("no hand-over")
	}
}

// The role is the one that the release before asked for.
func TestUserAndPassword(t *testing.T) {
	b := newBed(t)
	client, own := b.ownEtcd()
	for _, name := range []string{"root", "node"} {
		must(client.UserAdd(b.ctx, name, "secret"))
		must(client.RoleAdd(b.ctx, name))
		must(client.UserGrantRole(b.ctx, name, name))
	}
	must(client.RoleGrantPermission(b.ctx, "node", b.root(), clientv3.GetPrefixRangeEnd(b.root()), clientv3.PermissionType(clientv3.PermReadWrite)))
	must(client.AuthEnable(b.ctx))
	cfg := b.config()
	own(&cfg)
	for _, login := range [][2]string{{"", ""}, {"node", "wrong"}} {
		cfg.EtcdUser, cfg.EtcdPassword = login[0], login[1]
		if _, err := cluster.Join(b.ctx, b.loop(), cfg); err == nil || errors.Is(err, context.DeadlineExceeded) {
			t.Fatal(login, err)
		}
	}
	m := b.join(own, func(c *cluster.Config) { c.EtcdUser, c.EtcdPassword = "node", "secret" })
	b.host(m)
	b.ask(m.Entity("k", "e"))
	_, err := m.Named("free").Resolve(b.ctx)
	b.is(err, xtc.ErrNoProc)
}

func TestEndpointMayEndInASlash(t *testing.T) {
	b := newBed(t)
	for _, e := range []string{endpoints[0] + "/", "http://" + endpoints[0] + "/"} {
		b.join(func(c *cluster.Config) { c.Endpoints = []string{e} })
	}
}

// A stalling is a Store whose first watch hears nothing, as that of a member whose disk has stalled.
type stalling struct {
	store.Store
	watches atomic.Int32
}

type silentWatch struct{ ctx context.Context }

func (s *stalling) Watch(ctx context.Context, after int64) store.Watch {
	if s.watches.Add(1) == 1 {
		return silentWatch{ctx}
	}
	return s.Store.Watch(ctx, after)
}

func (w silentWatch) AskProgress(context.Context) {}
func (w silentWatch) Close()                      {}

func (w silentWatch) Next() ([]store.KV, int64, error) {
	<-w.ctx.Done()
	return nil, 0, w.ctx.Err()
}

func TestRenewalFindsAStalledWatch(t *testing.T) {
	b := newBed(t)
	cfg := b.config()
	cfg.Lease = 8 * time.Second
	s := &stalling{Store: must(store.OpenEtcd(b.ctx, store.EtcdConfig{Endpoints: endpoints, Prefix: b.root() + "w/", Lease: cfg.Lease}))}
	c := must(cluster.Join(env.With(b.ctx, &env.Env{Store: s}), b.loop(), cfg))
	other := b.join().Self()
	b.eventually("the other member to be seen", func() bool { return slices.Contains(c.Members(), other) })
}

func TestReleasesThatCannotMix(t *testing.T) {
	b := newBed(t)
	const old = `{"name":"old","addr":"127.0.0.1:1"}` // as the release before writes it
	key := b.root() + "w/member/00000000000000a1"
	must(admin.Put(b.ctx, key, old))
	_, err := cluster.Join(b.ctx, b.loop(), b.config())
	if b.is(err, errors.ErrUnsupported); !strings.Contains(err.Error(), `"old"`) || b.keys("") != 1 {
		t.Fatal(err, b.keys(""))
	}

	must(admin.Delete(b.ctx, key))
	m := b.join()
	b.host(m)
	stopped := b.monitor(m, must(m.Entity("k", "e").Resolve(b.ctx)))
	must(admin.Put(b.ctx, key, old))
	b.is(recv(b, stopped), cluster.ErrLeaseLost)
	b.is(m.Ready(), errors.ErrUnsupported)
	must(admin.Delete(b.ctx, key))
	b.eventually("the node to be back", func() bool { return m.Ready() == nil })
	b.ask(m.Entity("k", "e"))
}

func TestRunStopsTheTreeAndThenLeaves(t *testing.T) {
	b := newBed(t)
	other := b.join()
	b.standby(other)
	ctx, stop := context.WithCancel(b.ctx)
	var last, ready error
	b.ok(cluster.Run(ctx, b.config(), func(c *cluster.Cluster) sup.Tree {
		return sup.Tree{Children: []sup.Child{{Shutdown: longWait, Spec: proc.Func(func(p *proc.Proc) error {
			_, err := token.Call(p, c.Named("s"), struct{}{})
			stop()
			<-p.Done()
			_, last = token.Call(context.WithoutCancel(p), c.Named("s"), struct{}{})
			ready = c.Ready()
			return err
		})}}}
	}))
	if b.ok(last); ready == nil || b.keys("w/member/") != 1 {
		t.Fatal(ready, b.keys("w/member/"))
	}
	b.is(cluster.Run(b.ctx, b.config(), func(*cluster.Cluster) sup.Tree {
		return sup.Tree{MaxRestarts: sup.NoRestarts, Children: []sup.Child{{Spec: proc.Func(func(*proc.Proc) error { return errBoom })}}}
	}, xtc.WithLogger(slog.New(slog.DiscardHandler))), sup.ErrRestartLimit)
	b.is(cluster.Run(b.ctx, cluster.Config{}, func(*cluster.Cluster) sup.Tree { return sup.Tree{} }), xtc.ErrInvalid)
}
