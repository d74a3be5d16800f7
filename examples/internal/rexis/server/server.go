// Package server speaks the Redis protocol. Each client is a stackless handler that
// parses what it is pumped and calls the shard of each key. Shards are supervised
// servers, and a channel of pub/sub is a process group.
package server

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const (
	// Listener is the name of the process that accepts clients.
	Listener = "rexis.listener"
	// Clients is the process group of the clients' processes.
	Clients = "rexis.clients"

	maxRefusals = 64 // clients over the limit that are being told so
)

// ShardName returns the name of a shard's process, from 0 to Config.Shards - 1.
func ShardName(i int) string { return "rexis.shard." + strconv.Itoa(i) }

// A Config sets up a server. A zero field means its default.
type Config struct {
	Shards     int           // servers that share the keys, at most 1,024; default one for each two cores
	MaxMemory  int64         // bytes of data, subscriptions and long unfinished requests; default 1 GiB
	MaxClients int           // default 10,000
	MaxRequest int           // bytes; default 64 MiB, at most 1 GiB
	MaxOutput  int           // unsent bytes at which a client is no longer served; default 32 MiB
	Stall      time.Duration // a client that takes no output for this long is dropped; default 1 min
	Idle       time.Duration // likewise one that is silent; default never
}

// WithDefaults returns c with its zero fields filled in.
func (c Config) WithDefaults() Config {
	// Most of a command's time goes outside its shard, and fewer shards get longer batches.
	c.Shards = cmp.Or(c.Shards, (runtime.GOMAXPROCS(0)+1)/2)
	c.MaxMemory = cmp.Or(c.MaxMemory, 1<<30)
	c.MaxClients = cmp.Or(c.MaxClients, 10_000)
	c.MaxRequest = cmp.Or(c.MaxRequest, 64<<20)
	c.MaxOutput = cmp.Or(c.MaxOutput, 32<<20)
	c.Stall = cmp.Or(c.Stall, time.Minute)
	return c
}

// Listen checks c, and opens the listener for [Config.Tree]. The caller closes it.
func (c Config) Listen(ctx context.Context, addr string) (*xnet.Listener, error) {
	c = c.WithDefaults()
	if c.MaxMemory < 0 || min(c.Shards, c.MaxClients, c.MaxRequest, c.MaxOutput) < 0 || c.MaxRequest > 1<<30 || c.Shards > 1024 {
		return nil, fmt.Errorf("a setting is negative, or allows over 1,024 shards or 1 GiB a request: %w", xtc.ErrInvalid)
	}
	return xnet.Listen(ctx, "tcp", addr,
		xnet.WithSendQueue(c.MaxOutput), xnet.WithWriteTimeout(c.Stall), xnet.WithIdleTimeout(c.Idle))
}

// A service is what the clients of one server share.
type service struct {
	Config
	memory, clients budget
	batches         sync.Pool // so that an idle client holds none

	once   sync.Once
	shards *svr.Pool
}

// Tree returns a server with no keys. Start it once; a loop can run one at a time.
// The listener comes last, so it stops first and its clients drain into live shards.
func (c Config) Tree(ln *xnet.Listener) sup.Tree {
	c = c.WithDefaults()
	s := &service{Config: c, memory: budget{limit: c.MaxMemory}, clients: budget{limit: int64(c.MaxClients)}}
	s.batches.New = func() any { return new(batch) }
	tree := sup.Tree{MaxRestarts: 100, Within: time.Second}
	for i := range c.Shards {
		tree.Children = append(tree.Children, sup.Child{Name: ShardName(i), Spec: shard(&s.memory)})
	}
	tree.Children = append(tree.Children, sup.Child{Name: Listener, Spec: s.listener(ln), Shutdown: 10 * time.Second})
	return tree
}

func (s *service) listener(ln *xnet.Listener) proc.Spec {
	return xnet.Server{
		Listener: ln,
		Conn:     s.client,
		MaxConns: s.MaxClients + maxRefusals,
		// A subscriber's messages wait here while its send queue is full.
		Options: []proc.Option{proc.WithMailboxBytes(s.MaxOutput), proc.WithMailboxCap(s.MaxOutput/256 + 1)},
	}
}

// pool returns the shards by name, so that a call follows one across a restart.
func (s *service) pool(l *xtc.Loop) *svr.Pool {
	s.once.Do(func() {
		names := make([]proc.Addr, s.Shards)
		for i := range names {
			names[i] = proc.Named(l, ShardName(i))
		}
		s.shards = svr.NewPool(names...)
	})
	return s.shards
}

// A budget is a count that never passes its limit.
type budget struct {
	limit int64
	used  atomic.Int64
}

// take adds n if it fits. A negative n always does.
func (b *budget) take(n int64) bool {
	for n != 0 {
		used := b.used.Load()
		if n > b.limit-used {
			return false
		}
		if b.used.CompareAndSwap(used, used+n) {
			break
		}
	}
	return true
}

func (b *budget) give(n int64) { b.used.Add(-n) }
