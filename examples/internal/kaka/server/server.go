// Package server is kaka's service: a supervision tree with one [wal.Log] for each
// partition, and one process for each connection.
package server

import (
	"cmp"
	"context"
	"path/filepath"
	"strconv"
	"time"

	"github.com/goxtc/goxtc/examples/internal/kaka/wire"
	"github.com/goxtc/goxtc/examples/wal"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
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
// and so on, "kaka.count" and "kaka.listener". They stop in reverse, so that each
// request that has been received is answered.
func Tree(c Config) sup.Tree {
	c.Partitions = cmp.Or(c.Partitions, defaultPartitions)
	children := []sup.Child{{Name: "kaka.lock", Spec: proc.Init(c.lock)}}
	for i := range min(c.Partitions, maxPartitions) {
		log := wal.Log{Dir: filepath.Join(c.Dir, strconv.Itoa(i)), SegmentSize: c.SegmentSize}
		children = append(children, sup.Child{Name: partitionName(i), Spec: log})
	}
	children = append(children, sup.Child{Name: "kaka.count", Spec: proc.Init(c.count)})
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
