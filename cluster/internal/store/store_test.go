package store_test

import (
	"context"
	"errors"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"

	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/cluster/internal/store"
	"github.com/goxtc/goxtc/internal/placement"
	"github.com/goxtc/goxtc/xtc"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func TestEtcd(t *testing.T) {
	t.Parallel()
	etcd := must(devetcd.Start(t.Context(), devetcd.Config{}))
	defer etcd.Close()
	s := must(store.OpenEtcd(t.Context(), store.EtcdConfig{Endpoints: etcd.Endpoints(), Prefix: "/p/", Lease: time.Hour}))
	defer s.Close()
	contract(t, s)
}

func TestMemory(t *testing.T) {
	t.Parallel()
	l := xtc.NewLoop()
	defer func() { _ = l.Shutdown(context.Background()) }()
	m := store.NewMemory((*placement.Loop)(l))
	defer m.Close()
	contract(t, m.Connect((*placement.Loop)(l), func() time.Duration { return 0 }))
}

// contract holds the stand-in and the real one to the same results.
func contract(t *testing.T, s store.Store) {
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	is := func(err, want error) {
		t.Helper()
		if !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	a, ttl, err := s.Grant(ctx, time.Hour)
	is(err, nil)
	b, _, err := s.Grant(ctx, time.Hour)
	if is(err, nil); a == b || ttl != time.Hour {
		t.Fatal(a, b, ttl)
	}
	r := must(s.Revision(ctx))
	watch := s.Watch(ctx, r)
	defer watch.Close()
	var history []store.KV
	expect := func(w store.Watch, want ...store.KV) {
		t.Helper()
		var got []store.KV
		for len(got) < len(want) {
			changes, rev, err := w.Next()
			if is(err, nil); len(changes) > 0 && rev < changes[len(changes)-1].Modified {
				t.Fatal(rev, changes)
			}
			got = append(got, changes...)
		}
		if history = append(history, got...); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
	}
	holds := func(rev int64, want ...store.KV) {
		t.Helper()
		got, at, err := s.List(ctx)
		if is(err, nil); !slices.Equal(got, want) || at != rev || must(s.Revision(ctx)) != rev || must(s.Renew(ctx, b)) != rev {
			t.Fatalf("got %v at %d, want %v at %d", got, at, want, rev)
		}
	}
	kv := func(key, value string, l store.Lease, created, modified int64) store.KV {
		return store.KV{Key: key, Value: value, Lease: l, Created: created, Modified: modified}
	}

	first := []store.Write{{Key: "x", Value: "1"}, {Key: "y\xff", Value: "2"}}
	is(s.Write(ctx, a, first), nil)
	x, y := kv("x", "1", a, r+1, r+1), kv("y\xff", "2", a, r+1, r+1)
	expect(watch, x, y)

	is(s.Write(ctx, b, first), nil) // none of these has effect, or makes a revision
	is(s.Write(ctx, b, []store.Write{{Key: "x", Rev: r}, {Key: "none"}, {Key: "z", Value: "3", Rev: r + 1}}), nil)
	holds(r+1, x, y)

	is(s.Write(ctx, a, []store.Write{{Key: "x", Value: "4", Rev: r + 1}, {Key: y.Key, Value: "5", Rev: r}}), nil)
	is(s.Write(ctx, b, []store.Write{{Key: "z", Value: "6"}}), nil)
	is(s.Write(ctx, b, []store.Write{{Key: "z", Rev: r + 3}}), nil)
	is(s.Write(ctx, b, []store.Write{{Key: "z", Value: "7"}}), nil)
	z := kv("z", "7", b, r+5, r+5)
	expect(watch, kv("x", "4", a, r+1, r+2), kv("z", "6", b, r+3, r+3), kv("z", "", 0, 0, r+4), z)

	is(s.Revoke(ctx, a), nil)
	is(s.Revoke(ctx, a), nil)
	expect(watch, kv("x", "", 0, 0, r+6), kv(y.Key, "", 0, 0, r+6))
	holds(r+6, z)
	_, err = s.Renew(ctx, a)
	is(err, store.ErrNoLease)
	is(s.Write(ctx, a, first), store.ErrNoLease)

	watch.AskProgress(ctx)
	if changes, rev, err := watch.Next(); err != nil || len(changes) > 0 || rev != r+6 {
		t.Fatal(changes, rev, err)
	}
	late := s.Watch(ctx, r+1)
	defer late.Close()
	expect(late, slices.Clone(history[2:])...)

	// On a busy machine a lease may run out before its key has been written.
	began := time.Now()
	for err = store.ErrNoLease; errors.Is(err, store.ErrNoLease); err = s.Write(ctx, a, first[:1]) {
		began = time.Now()
		a, _, _ = s.Grant(ctx, time.Second)
	}
	if expect(watch, kv("x", "1", a, r+7, r+7), kv("x", "", 0, 0, r+8)); time.Since(began) < time.Second {
		t.Fatal("the lease ran out early")
	}
	cancel()
	if _, _, err := watch.Next(); err == nil {
		t.Fatal("the watch outlasts its context")
	}
}

// A member is an etcd that only tells its version, or refuses to.
type member struct {
	etcdserverpb.UnimplementedMaintenanceServer
	version string
}

func (m member) Status(context.Context, *etcdserverpb.StatusRequest) (*etcdserverpb.StatusResponse, error) {
	if m.version == "refuses" {
		return nil, rpctypes.ErrGRPCPermissionDenied
	}
	return &etcdserverpb.StatusResponse{Version: m.version}, nil
}

func TestUnsafeVersionsAreRefused(t *testing.T) {
	t.Parallel()
	for versions, safe := range map[string]bool{
		"3.3.27": false, "3.4.16": false, "3.4.30": false, "3.5.0": false, "3.5.12": false, "3.6.0 3.6.0 3.5.9": false,
		"3.4.31": true, "3.5.13": true, "3.6.0-rc.1": true, "4.0.0": true, "refuses": true, "3.5.13 refuses": true,
	} {
		var endpoints []string
		for version := range strings.FieldsSeq(versions) {
			ln, server := must(net.Listen("tcp", "127.0.0.1:0")), grpc.NewServer()
			etcdserverpb.RegisterMaintenanceServer(server, member{version: version})
			go func() { _ = server.Serve(ln) }()
			t.Cleanup(server.Stop)
			endpoints = append(endpoints, ln.Addr().String())
		}
		s, err := store.OpenEtcd(t.Context(), store.EtcdConfig{Endpoints: endpoints, Lease: time.Hour})
		if err == nil {
			s.Close()
		}
		if (err == nil) != safe || !safe && (!errors.Is(err, errors.ErrUnsupported) || !strings.Contains(err.Error(), "revokes live leases")) {
			t.Errorf("%s: %v", versions, err)
		}
	}
}
