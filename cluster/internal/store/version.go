package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/grpc"
)

// memberTime is how long each of several members gets to tell its version.
const memberTime = time.Second

// checkVersions waits for some member of etcd to tell its version, and also asks each that is up.
func (s *etcd) checkVersions(ctx context.Context, endpoints []string) error {
	version, err := retry(ctx, min(s.lease/4, memberTime), func(ctx context.Context) (string, error) {
		return versionOf(ctx, s.client.ActiveConnection(), grpc.WaitForReady(true))
	})
	if err != nil {
		return err
	}
	if err := CheckVersion(version); err != nil || len(endpoints) == 1 {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, min(s.lease/4, memberTime))
	defer cancel()
	errs := make([]error, len(endpoints))
	var wg sync.WaitGroup
	for i, e := range endpoints {
		conn, err := s.client.Dial(e)
		if err != nil {
			continue
		}
		wg.Go(func() {
			defer conn.Close()
			if version, err := versionOf(ctx, conn); err == nil {
				errs[i] = CheckVersion(version)
			}
		})
	}
	wg.Wait()
	return errors.Join(errs...)
}

// versionOf returns "" if the node's role may not ask. Only releases from 3.5.28 on refuse that,
// and they are all safe.
func versionOf(ctx context.Context, conn *grpc.ClientConn, opts ...grpc.CallOption) (string, error) {
	status, err := etcdserverpb.NewMaintenanceClient(conn).Status(ctx, &etcdserverpb.StatusRequest{}, opts...)
	if err = clientv3.ContextError(ctx, err); errors.Is(err, rpctypes.ErrPermissionDenied) {
		return "", nil
	}
	return status.GetVersion(), err
}

// CheckVersion says why a release of etcd cannot be used. It accepts one that it cannot read.
func CheckVersion(version string) error {
	v := make([]int, 3)
	if _, err := fmt.Sscanf(version, "%d.%d.%d", &v[0], &v[1], &v[2]); err != nil {
		return nil //nolint:nilerr // as it says
	}
	if slices.Compare(v, []int{3, 4, 31}) < 0 || v[0] == 3 && v[1] == 5 && v[2] < 13 {
		return fmt.Errorf("%w: etcd %s revokes live leases when a stalled leader returns, which could give a name "+
			"two holders; use 3.4.31, 3.5.13, 3.6 or later", errors.ErrUnsupported, version)
	}
	return nil
}
