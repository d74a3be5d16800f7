// Package devetcd runs a one-member etcd inside the program, so that examples, tests and a
// laptop need nothing installed. It listens on loopback, with no TLS, and grants leases
// as short as a second. It is not for production: a cluster stops when its etcd does.
package devetcd

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"sync"

	"go.etcd.io/etcd/client/pkg/v3/fileutil"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"github.com/goxtc/goxtc/xtc"
)

// Config describes a server. The zero Config works.
type Config struct {
	_ struct{}

	// Dir keeps the data from one run to the next, so that fencing tokens go on growing.
	// If empty, a temporary folder is used, never synced, and removed by Close.
	Dir string

	// Addr is a loopback IP address and a port. The default is a free port.
	Addr string
}

// A Server is a running etcd.
type Server struct {
	addr  string
	close func() error
}

// Start returns once the server answers. It does not end with ctx.
func Start(ctx context.Context, c Config) (_ *Server, err error) {
	addr, err := netip.ParseAddrPort(cmp.Or(c.Addr, "127.0.0.1:0"))
	if err != nil || !addr.Addr().IsLoopback() {
		return nil, fmt.Errorf("%w: devetcd: Addr %q is not a loopback IP address and a port", xtc.ErrInvalid, c.Addr)
	}
	dir, release, err := claimDir(c.Dir)
	if err != nil {
		return nil, fmt.Errorf("devetcd: %w", err)
	}
	cfg := embed.NewConfig()
	cfg.Dir, cfg.UnsafeNoFsync = dir, c.Dir == ""
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: addr.String()}}
	cfg.AdvertiseClientUrls, cfg.ListenPeerUrls = cfg.ListenClientUrls, nil
	cfg.EnableGRPCGateway = false
	cfg.TickMs, cfg.ElectionMs = 20, 200
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModeRevision, "10000"
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	e, err := embed.StartEtcd(cfg)
	if err != nil {
		_ = release()
		return nil, fmt.Errorf("devetcd: %w", err)
	}
	s := &Server{e.Clients[0].Addr().String(), sync.OnceValue(func() error {
		e.Close()
		return release()
	})}
	select {
	case <-e.Server.ReadyNotify():
		return s, nil
	case err = <-e.Err():
	case <-ctx.Done():
		err = ctx.Err()
	}
	e.Server.Stop() // or Close would wait for it to be ready
	_ = s.Close()
	return nil, fmt.Errorf("devetcd: %w", err)
}

// claimDir locks a folder, since etcd would wait for ever for one that is in use.
func claimDir(dir string) (_ string, release func() error, err error) {
	if dir == "" {
		dir, err = os.MkdirTemp("", "devetcd")
		return dir, func() error { return os.RemoveAll(dir) }, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	lock, err := fileutil.TryLockFile(filepath.Join(dir, "lock"), os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return "", nil, fmt.Errorf("locking %s: %w", dir, err)
	}
	return filepath.Join(dir, "data"), lock.Close, nil
}

// Endpoints returns the value for cluster.Config's field of that name.
func (s *Server) Endpoints() []string { return []string{s.addr} }

// Close stops the server. It may be called again.
func (s *Server) Close() error { return s.close() }
