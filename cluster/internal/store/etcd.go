package store

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/mvccpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	grpcbackoff "google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/goxtc/goxtc/internal/backoff"
)

// EtcdConfig says how to reach etcd.
type EtcdConfig struct {
	Endpoints      []string
	TLS            *tls.Config
	User, Password string
	Prefix         string        // of every key
	Lease          time.Duration // which sets the pace of retries
}

type etcd struct {
	client *clientv3.Client
	cancel context.CancelFunc
	prefix string
	lease  time.Duration
}

// OpenEtcd returns once etcd has answered, with a version that is safe to use.
func OpenEtcd(ctx context.Context, c EtcdConfig) (Store, error) {
	// gRPC's own back-off grows to two minutes, which would outlast any lease.
	redial := grpc.ConnectParams{
		Backoff:           grpcbackoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: min(c.Lease/8, time.Second)},
		MinConnectTimeout: 5 * time.Second,
	}
	lasting, cancel := context.WithCancel(context.Background())
	stop := context.AfterFunc(ctx, cancel) // New waits for etcd if there is a password to check
	client, err := clientv3.New(clientv3.Config{
		Context: lasting, Endpoints: c.Endpoints, TLS: c.TLS, Username: c.User, Password: c.Password, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second, // gRPC allows no less than the first
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(redial)},
	})
	if stop(); err != nil {
		cancel()
		return nil, cmp.Or(ctx.Err(), err)
	}
	s := &etcd{client, cancel, c.Prefix, c.Lease}
	if err := s.checkVersions(ctx, c.Endpoints); err != nil {
		err = s.explain(ctx, err)
		_ = s.Close()
		return nil, err
	}
	return s, nil
}

// explain adds why etcd cannot be reached. Its client waits for a connection and then reports
// only the deadline; a request that does not wait says more.
func (s *etcd) explain(ctx context.Context, err error) error {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 100*time.Millisecond)
	defer cancel()
	_, why := etcdserverpb.NewKVClient(s.client.ActiveConnection()).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(s.prefix)})
	if why != nil {
		err = fmt.Errorf("%w: %s", err, status.Convert(why).Message())
	}
	return err
}

func (s *etcd) Close() error {
	defer s.cancel()
	return s.client.Close()
}

// retry repeats a request until etcd answers it or ctx ends. The first try gets only limit,
// since its member may hang and the next goes to another.
func retry[T any](ctx context.Context, limit time.Duration, request func(context.Context) (T, error)) (T, error) {
	for tries := 0; ; tries++ {
		try, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), backoff.After(tries, limit, 16*limit))
		v, err := request(try)
		cancel()
		if err == nil || !transient(err) {
			return v, translate(err)
		}
		select {
		case <-time.After(backoff.Jitter(backoff.After(tries, 2*time.Millisecond, 500*time.Millisecond), rand.Uint64())):
		case <-ctx.Done():
			return v, ctx.Err()
		}
	}
}

func transient(err error) bool {
	code := status.Code(err)
	if e, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = e.Code()
	}
	switch code {
	case codes.Unavailable, codes.DeadlineExceeded, codes.Canceled, codes.Unknown, codes.Internal:
		return true
	}
	return errors.Is(err, rpctypes.ErrTooManyRequests)
}

func translate(err error) error {
	switch {
	case errors.Is(err, rpctypes.ErrLeaseNotFound):
		return ErrNoLease
	case errors.Is(err, rpctypes.ErrNoSpace):
		return ErrNoSpace
	case errors.Is(err, rpctypes.ErrCompacted):
		return ErrCompacted
	}
	return err
}

func (s *etcd) Grant(ctx context.Context, ttl time.Duration) (Lease, time.Duration, error) {
	grant, err := retry(ctx, s.lease/4, func(ctx context.Context) (*clientv3.LeaseGrantResponse, error) {
		return s.client.Grant(ctx, int64(ttl/time.Second))
	})
	if err != nil {
		return 0, 0, err
	}
	return Lease(grant.ID), time.Duration(grant.TTL) * time.Second, nil
}

// Renew follows the renewal with a linearizable read in the same Raft term. A renewal does not
// go through Raft, so a deposed leader might grant one.
func (s *etcd) Renew(ctx context.Context, l Lease) (int64, error) {
	renewal, err := s.client.KeepAliveOnce(clientv3.WithRequireLeader(ctx), clientv3.LeaseID(l))
	if err != nil {
		return 0, translate(err)
	}
	header, err := s.header(ctx, s.lease/16)
	if err == nil && header.RaftTerm != renewal.RaftTerm {
		err = errors.New("etcd's leader has changed")
	}
	return header.GetRevision(), err
}

func (s *etcd) header(ctx context.Context, limit time.Duration) (*etcdserverpb.ResponseHeader, error) {
	read, err := retry(ctx, limit, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.client.Get(ctx, s.prefix, clientv3.WithCountOnly())
	})
	if err != nil {
		return nil, err
	}
	return read.Header, nil
}

func (s *etcd) Revision(ctx context.Context) (int64, error) {
	header, err := s.header(ctx, min(s.lease/16, time.Second))
	return header.GetRevision(), err
}

func (s *etcd) Revoke(ctx context.Context, l Lease) error {
	_, err := retry(ctx, s.lease/4, func(ctx context.Context) (*clientv3.LeaseRevokeResponse, error) {
		return s.client.Revoke(ctx, clientv3.LeaseID(l))
	})
	if errors.Is(err, ErrNoLease) {
		return nil
	}
	return err
}

func (s *etcd) List(ctx context.Context) (kvs []KV, rev int64, err error) {
	read, err := retry(ctx, s.lease/4, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return s.client.Get(ctx, s.prefix, clientv3.WithPrefix())
	})
	if err != nil {
		return nil, 0, err
	}
	for _, kv := range read.Kvs {
		kvs = append(kvs, s.kv(kv))
	}
	return kvs, read.Header.Revision, nil
}

func (s *etcd) kv(kv *mvccpb.KeyValue) KV {
	return KV{strings.TrimPrefix(string(kv.Key), s.prefix), string(kv.Value), Lease(kv.Lease), kv.CreateRevision, kv.ModRevision}
}

func (s *etcd) Write(ctx context.Context, l Lease, writes []Write) error {
	var ops []clientv3.Op
	for _, w := range writes {
		key := s.prefix + w.Key
		op := clientv3.OpDelete(key)
		if w.Value != "" {
			op = clientv3.OpPut(key, w.Value, clientv3.WithLease(clientv3.LeaseID(l)))
		}
		ops = append(ops, clientv3.OpTxn([]clientv3.Cmp{clientv3.Compare(clientv3.ModRevision(key), "=", w.Rev)}, []clientv3.Op{op}, nil))
	}
	_, err := retry(ctx, s.lease/4, func(ctx context.Context) (*clientv3.TxnResponse, error) {
		return s.client.Txn(ctx).Then(ops...).Commit()
	})
	return err
}

type etcdWatch struct {
	store   *etcd
	watcher clientv3.Watcher
	changes clientv3.WatchChan
}

// Watch opens a stream of its own, which goes to the next of etcd's members in turn. It ends if
// that member has no leader, and so may be cut off.
func (s *etcd) Watch(ctx context.Context, after int64) Watch {
	w := &etcdWatch{store: s, watcher: clientv3.NewWatcher(s.client)}
	w.changes = w.watcher.Watch(clientv3.WithRequireLeader(ctx), s.prefix, clientv3.WithPrefix(), clientv3.WithRev(after+1))
	return w
}

func (w *etcdWatch) Next() (changes []KV, rev int64, err error) {
	resp, ok := <-w.changes
	switch {
	case !ok:
		return nil, 0, errors.New("the watch has ended")
	case resp.Err() != nil:
		return nil, 0, translate(resp.Err())
	case resp.IsProgressNotify():
		return nil, resp.Header.Revision, nil
	}
	for _, e := range resp.Events {
		changes, rev = append(changes, w.store.kv(e.Kv)), e.Kv.ModRevision
	}
	return changes, rev, nil
}

func (w *etcdWatch) AskProgress(ctx context.Context) {
	_ = w.watcher.RequestProgress(clientv3.WithRequireLeader(ctx)) // whoever asks sees that none comes
}

func (w *etcdWatch) Close() { _ = w.watcher.Close() }
