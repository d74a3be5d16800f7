package cluster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

func dialEtcd(cfg *Config) (*clientv3.Client, error) {
	// gRPC's own back-off grows to two minutes, which would outlast any lease.
	redial := grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: min(cfg.Lease/renewals, time.Second)},
		MinConnectTimeout: 5 * time.Second,
	}
	client, err := clientv3.New(clientv3.Config{
		Endpoints: cfg.Endpoints, TLS: cfg.EtcdTLS, Logger: zap.NewNop(),
		DialKeepAliveTime: 10 * time.Second, DialKeepAliveTimeout: 5 * time.Second, // gRPC allows no less than the first
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(redial)},
	})
	if err != nil {
		return nil, fmt.Errorf("cluster: etcd: %w", err)
	}
	return client, nil
}

// explain adds to a failure to join why etcd cannot be reached. Its client waits for a
// connection and then reports only the deadline; a request that does not wait says more.
func (c *Cluster) explain(ctx context.Context, err error) error {
	if errors.Is(err, context.DeadlineExceeded) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 100*time.Millisecond)
		defer cancel()
		_, why := etcdserverpb.NewKVClient(c.etcd.ActiveConnection()).Range(ctx, &etcdserverpb.RangeRequest{Key: []byte(c.root)})
		if why != nil {
			err = fmt.Errorf("%w: %s", err, status.Convert(why).Message())
		}
	}
	return fmt.Errorf("cluster: joining by etcd at %q: %w", c.cfg.Endpoints, err)
}

// persist repeats a request to etcd until it gets a verdict or ctx ends. A try that
// timed out may yet take effect, so request must be safe to repeat. The first try gets
// only limit, since its member may hang and the next goes to another.
func persist[T any](ctx context.Context, limit time.Duration, request func(context.Context) (T, error)) (T, error) {
	for b, most := (backOff{}), 16*limit; ; limit = min(2*limit, most) {
		try, cancel := context.WithTimeout(clientv3.WithRequireLeader(ctx), limit)
		v, err := request(try)
		cancel()
		if err == nil || !transient(err) {
			return v, err
		}
		if b.sleep(ctx); ctx.Err() != nil {
			return v, ended(ctx)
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

// get reads linearizably.
func (c *Cluster) get(ctx context.Context, key string, opts ...clientv3.OpOption) (*clientv3.GetResponse, error) {
	return persist(ctx, c.cfg.Lease/4, func(ctx context.Context) (*clientv3.GetResponse, error) {
		return c.etcd.Get(ctx, c.root+key, opts...)
	})
}
