// Package server is kaka's service: a supervision tree with one [wal.Log] for each
// partition, and one process for each connection.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/goxtc/goxtc/aio"
	"github.com/goxtc/goxtc/examples/internal/kaka/wire"
	"github.com/goxtc/goxtc/examples/wal"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

const (
	defaultPartitions = 4
	maxPartitions     = 256
	maxConns          = 1024
)

// A Config describes a server. A loop runs one at a time, as the names are fixed.
type Config struct {
	Listener    *xnet.Listener // from [Listen]; it stays the caller's
	Dir         string
	Partitions  int   // default 4, at most 256; it may grow from one run to the next
	SegmentSize int64 // see [wal.Log]
}

// Listen listens with the protocol's limits, which opts may override.
func Listen(ctx context.Context, addr string, opts ...xnet.Option) (*xnet.Listener, error) {
	return xnet.Listen(ctx, "tcp", addr, append([]xnet.Option{
		xnet.WithMaxFrame(wire.MaxFrame),
		xnet.WithIdleTimeout(10 * time.Minute),
		xnet.WithReadTimeout(30 * time.Second),
		xnet.WithWriteTimeout(30 * time.Second),
	}, opts...)...)
}

// Tree returns the service. Its processes are named "kaka.lock", "kaka.partition.0"
// and so on, and "kaka.listener". They stop in reverse, so that each request that
// has been received is answered.
func Tree(c Config) sup.Tree {
	c.Partitions = cmp.Or(c.Partitions, defaultPartitions)
	children := []sup.Child{{Name: "kaka.lock", Spec: proc.Init(c.lock)}}
	for i := range min(c.Partitions, maxPartitions) {
		log := wal.Log{Dir: filepath.Join(c.Dir, strconv.Itoa(i)), SegmentSize: c.SegmentSize}
		children = append(children, sup.Child{Name: partitionName(i), Spec: log})
	}
	children = append(children, sup.Child{Name: "kaka.listener", Shutdown: 10 * time.Second, Spec: xnet.Server{
		Listener: c.Listener,
		MaxConns: maxConns,
		Conn:     func(conn *xnet.Conn) proc.Spec { return proc.Func(session{conn, c.Partitions}.run) },
	}})
	return sup.Tree{
		MaxRestarts: 20, Within: 10 * time.Second,
		MinBackoff: 10 * time.Millisecond, MaxBackoff: 250 * time.Millisecond,
		Children: children,
	}
}

func partitionName(i int) string { return "kaka.partition." + strconv.Itoa(i) }

// lock holds the whole directory, so that it stays ours while a partition restarts.
func (c Config) lock(p *proc.Proc) (proc.Body, error) {
	if c.Dir == "" || c.Partitions < 1 || c.Partitions > maxPartitions {
		return nil, fmt.Errorf("%w: kaka needs a directory and 1 to %d partitions", xtc.ErrInvalid, maxPartitions)
	}
	if err := aio.MkdirAll(p, c.Dir, 0o700); err != nil {
		return nil, err
	}
	f, err := aio.Open(p, filepath.Join(c.Dir, "lock"), os.O_RDWR|os.O_CREATE, 0o600, aio.WithLock())
	if errors.Is(err, aio.ErrLocked) {
		return nil, fmt.Errorf("another kaka is using %s: %w", c.Dir, err)
	} else if err != nil {
		return nil, err
	}
	p.AtExit(func(error) { f.Close() })
	names, err := aio.List(p, c.Dir)
	for _, name := range names {
		if i, err := strconv.Atoi(name); err == nil && i >= c.Partitions {
			return nil, fmt.Errorf("%w: %s has a partition %d, which a count of %d would hide", xtc.ErrInvalid, c.Dir, i, c.Partitions)
		}
	}
	return proc.Handler(func(_ *proc.Proc, m proc.Msg) error { m.Release(); return nil }), err
}
