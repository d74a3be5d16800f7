package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/goleak"
	"go.uber.org/zap"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/cluster/devca"
	"github.com/goxtc/goxtc/cluster/devetcd"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

const longWait = 3 * time.Minute

// The tests share one etcd, each under a cluster name of its own.
var (
	endpoints []string
	admin     *clientv3.Client
	authority *devca.CA
	clusters  atomic.Int64
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	etcd, err := devetcd.Start(context.Background(), devetcd.Config{})
	if err != nil {
		log.Fatal(err)
	}
	defer etcd.Close()
	endpoints = etcd.Endpoints()
	if admin, err = clientv3.New(clientv3.Config{Endpoints: endpoints, Logger: zap.NewNop()}); err != nil {
		log.Fatal(err)
	}
	defer admin.Close()
	if authority, err = devca.New(); err != nil {
		log.Fatal(err)
	}
	return s.M.Run()
}

func TestMain(m *testing.M) { goleak.VerifyTestMain(suite{m}) }

// A bed is one test's cluster.
type bed struct {
	*testing.T
	ctx  context.Context
	name string

	mu     sync.Mutex
	starts []start
	active map[string]int
}

type start struct {
	key   string
	on    *member
	token cluster.Token
}

func newBed(t *testing.T) *bed {
	t.Parallel()
	ctx, cancel := context.WithTimeout(context.Background(), longWait)
	t.Cleanup(cancel)
	return &bed{T: t, ctx: ctx, name: fmt.Sprint("test", clusters.Add(1)), active: map[string]int{}}
}

type member struct {
	*cluster.Cluster
	loop *xtc.Loop
}

func (b *bed) loop() *xtc.Loop {
	l := xtc.NewLoop(xtc.WithLogger(slog.New(slog.NewTextHandler(b.Output(), nil))))
	b.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), longWait)
		defer cancel()
		if err := l.Shutdown(ctx); err != nil {
			b.Error(err)
		}
	})
	return l
}

// config has a lease that no load on the machine will outlast.
func (b *bed) config() cluster.Config {
	return cluster.Config{Cluster: b.name, Endpoints: endpoints, TLS: must(authority.Issue()), Lease: 2 * longWait}
}

func (b *bed) join(edits ...func(*cluster.Config)) *member {
	b.Helper()
	cfg, l := b.config(), b.loop()
	for _, edit := range edits {
		edit(&cfg)
	}
	c, err := cluster.Join(b.ctx, l, cfg)
	b.ok(err)
	return &member{c, l}
}

func (b *bed) start(m *member, s proc.Spec, opts ...proc.Option) proc.PID {
	b.Helper()
	pid, err := s.Start(b.ctx, append(opts, proc.WithLoop(m.loop))...)
	b.ok(err)
	return pid
}

func (b *bed) ok(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (b *bed) is(err, want error) {
	b.Helper()
	if !errors.Is(err, want) {
		b.Fatalf("got %v, want %v", err, want)
	}
}

func (b *bed) eventually(what string, done func() bool) {
	b.Helper()
	for !done() {
		if b.ctx.Err() != nil {
			b.Fatal("gave up waiting for", what)
		}
		time.Sleep(5 * time.Millisecond)
	}
}

func (b *bed) root() string { return "/goxtc/1/" + b.name + "/" }

func (b *bed) keys(prefix string) int {
	return int(must(admin.Get(b.ctx, b.root()+prefix, clientv3.WithPrefix(), clientv3.WithCountOnly())).Count)
}

// revoke ends m's lease as its running out would.
func (b *bed) revoke(m *member) {
	kv := must(admin.Get(b.ctx, b.root()+"w/member/"+m.Self().ID.String())).Kvs[0]
	must(admin.Revoke(b.ctx, clientv3.LeaseID(kv.Lease)))
}

// monitor returns the reasons of the Downs for pid that a process on m gets.
func (b *bed) monitor(m *member, pid proc.PID) <-chan error {
	downs := make(chan error, 10)
	b.start(m, proc.Init(func(p *proc.Proc) (proc.Body, error) {
		p.Monitor(pid)
		return proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
			downs <- m.Value.(proc.Down).Reason
			return nil
		}), nil
	}))
	return downs
}

func recv[T any](b *bed, ch <-chan T) (v T) {
	b.Helper()
	select {
	case v = <-ch:
	case <-b.ctx.Done():
		b.Fatalf("gave up waiting for a %T", v)
	}
	return v
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	token   = svr.NewMethod[struct{}, cluster.Token]("token")
	which   = svr.NewMethod[struct{}, int]("which")            // of the starts
	retire  = svr.NewMethod[struct{}, cluster.Token]("retire") // answers, and exits
	crash   = svr.NewMethod[struct{}, struct{}]("crash")
	errBoom = errors.New("boom")
)

// holder is a server that fails the test if it overlaps another for its key, or if its
// token is not the greatest so far.
func (b *bed) holder(on *member, key string, t cluster.Token) svr.Def[cluster.Token] {
	var index int
	return svr.Def[cluster.Token]{
		Init: func(*proc.Proc) (cluster.Token, error) {
			b.mu.Lock()
			defer b.mu.Unlock()
			if b.active[key]++; b.active[key] > 1 {
				b.Errorf("%q has two holders", key)
			}
			if slices.ContainsFunc(b.starts, func(s start) bool { return s.key == key && s.token >= t }) {
				b.Errorf("%q got the token %d after %v", key, t, b.starts)
			}
			index, b.starts = len(b.starts), append(b.starts, start{key, on, t})
			return t, nil
		},
		Routes: []svr.Route[cluster.Token]{
			svr.Handle(token, func(t cluster.Token, _ context.Context, _ struct{}) (cluster.Token, error) { return t, nil }),
			svr.Handle(which, func(cluster.Token, context.Context, struct{}) (int, error) { return index, nil }),
			svr.Handle(retire, func(t cluster.Token, _ context.Context, _ struct{}) (cluster.Token, error) { return t, svr.Stop(nil) }),
			svr.Handle(crash, func(cluster.Token, context.Context, struct{}) (struct{}, error) {
				return struct{}{}, svr.Stop(errBoom)
			}),
		},
		Terminate: func(cluster.Token, *proc.Proc, error) {
			time.Sleep(5 * time.Millisecond) // long enough for a successor that is early to show
			b.mu.Lock()
			defer b.mu.Unlock()
			b.active[key]--
		},
	}
}

// ask calls a holder, and says where it runs.
func (b *bed) ask(to proc.Addr) start {
	b.Helper()
	i, err := which.Call(b.ctx, to, struct{}{})
	b.ok(err)
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.starts[i]
}

// A cable is a TCP proxy that can be pulled out.
type cable struct {
	net.Listener
	mu     sync.Mutex
	to     string
	pulled bool
	conns  []net.Conn
}

func (b *bed) cable(to string) *cable {
	c := &cable{Listener: must(net.Listen("tcp", "127.0.0.1:0")), to: to}
	b.Cleanup(func() {
		c.Close()
		c.pull(true)
	})
	go func() {
		for conn, err := c.Accept(); err == nil; conn, err = c.Accept() {
			c.connect(conn)
		}
	}()
	return c
}

func (c *cable) connect(near net.Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.pulled {
		if far, err := net.Dial("tcp", c.to); err == nil {
			c.conns = append(c.conns, near, far)
			pipe := func(dst, src net.Conn) {
				_, _ = io.Copy(dst, src)
				dst.Close()
			}
			go pipe(near, far)
			go pipe(far, near)
			return
		}
	}
	near.Close()
}

func (c *cable) pull(out bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.conns {
		conn.Close()
	}
	c.pulled, c.conns = out, nil
}

func (c *cable) toEtcd(cfg *cluster.Config) { cfg.Endpoints = []string{c.Addr().String()} }
