//go:build linux && !race

package faults

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/rpc"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/goxtc/goxtc/cluster/devca"
	"github.com/goxtc/goxtc/cluster/internal/rig"
)

const longWait = 3 * time.Minute

// These addresses exist only inside the test's namespaces.
var (
	etcdHosts = []string{"192.0.2.1", "192.0.2.2", "192.0.2.3"}
	nodeHosts = []string{"192.0.2.11", "192.0.2.12", "192.0.2.13"}
)

// A lab is three nodes, each in a namespace, and a hub with a bridge and etcd.
type lab struct {
	*testing.T
	lease   time.Duration
	store   *Store
	hub     *netns
	etcd    rig.Etcd
	members [3]*exec.Cmd
	nodes   [3]struct {
		*netns
		cmd   *exec.Cmd
		input io.Closer
	}

	mu     sync.Mutex
	events []event
}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (l *lab) ok(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func newLab(t *testing.T, lease time.Duration) *lab {
	// All the labs' members share one disk, and none loses its page cache.
	l := &lab{T: t, lease: lease, store: newStore(), etcd: rig.Etcd{Dir: t.TempDir(), Election: 600 * time.Millisecond, NoSync: true}}
	l.ok(must(devca.New()).WriteFiles(l.etcd.Dir, slices.Concat(etcdHosts, nodeHosts)...))
	l.hub = newNetns(t)
	setUp := "link set lo up\nlink add hub type bridge\nlink set hub up\n"
	for _, host := range etcdHosts {
		setUp += "addr add " + host + "/24 dev hub\n"
		l.etcd.Clients, l.etcd.Peers = append(l.etcd.Clients, host+":2379"), append(l.etcd.Peers, host+":2380")
	}
	for i := range l.nodes {
		l.nodes[i].netns = newNetns(t)
		setUp += fmt.Sprintf("link add name port%d type veth peer name eth0 netns %d\nlink set port%[1]d master hub up\n", i, l.nodes[i].tid)
	}
	l.hub.ip("%s", setUp)
	for i := range l.members {
		l.startEtcd(i)
	}
	for i, host := range nodeHosts {
		l.nodes[i].ip("link set lo up\naddr add %s/24 dev eth0\nlink set eth0 up\n", host)
		l.startNode(i)
	}
	l.awaitHealth()
	return l
}

// logTo shows what cmd logs if the test fails.
func (l *lab) logTo(cmd *exec.Cmd, who string) {
	f := must(os.CreateTemp(l.etcd.Dir, "log"))
	cmd.Stderr = f
	l.Cleanup(func() {
		if f.Close(); l.Failed() {
			text := must(os.ReadFile(f.Name()))
			l.Logf("%s:\n%s", who, text[max(0, len(text)-4000):])
		}
	})
}

func (l *lab) startEtcd(i int) {
	l.members[i] = l.etcd.Command(i)
	l.logTo(l.members[i], fmt.Sprint("etcd ", i))
	l.hub.start(l.members[i])
}

func (l *lab) startNode(i int) {
	n, w := &l.nodes[i], &worker{Index: i, Host: nodeHosts[i], Dir: l.etcd.Dir, Endpoints: l.etcd.Clients, Lease: l.lease}
	pair := must(syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM|syscall.SOCK_CLOEXEC|syscall.SOCK_NONBLOCK, 0))
	near, far := os.NewFile(uintptr(pair[0]), "store"), os.NewFile(uintptr(pair[1]), "store")
	defer far.Close()
	server := rpc.NewServer()
	l.ok(server.Register(l.store))
	go server.ServeConn(near)

	n.cmd = exec.Command(must(os.Executable()))
	n.cmd.Env, n.cmd.ExtraFiles = append(os.Environ(), nodeVariable+"="+string(must(json.Marshal(w)))), []*os.File{far}
	l.logTo(n.cmd, fmt.Sprint("node ", i))
	out, in := io.Pipe() // Wait then returns only when all has been read
	n.input, n.cmd.Stdout = must(n.cmd.StdinPipe()), in
	l.Cleanup(func() { in.Close() })
	n.start(n.cmd)
	go func() {
		for dec := json.NewDecoder(out); ; {
			var e event
			if dec.Decode(&e) != nil {
				_, _ = io.Copy(io.Discard, out)
				return
			}
			l.record(e)
		}
	}()
}

func (l *lab) record(e event) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.events = append(l.events, e)
}

// find returns the events of a kind that match accepts, or all of them if that is nil.
func (l *lab) find(k kind, match func(event) bool) (found []event) {
	l.mu.Lock()
	all := l.events
	l.mu.Unlock()
	for _, e := range all {
		if e.Kind == k && (match == nil || match(e)) {
			found = append(found, e)
		}
	}
	return found
}

func (l *lab) eventually(what string, done func() bool) {
	l.Helper()
	for end := time.Now().Add(longWait); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(end) {
			l.Fatal("gave up waiting for", what)
		}
	}
}

func (l *lab) await(what string, k kind, match func(event) bool) (first event) {
	l.Helper()
	l.eventually(what, func() bool { return len(l.find(k, match)) > 0 })
	return l.find(k, match)[0]
}

// awaitProgress waits until each of nodes has made a new increment of every counter.
func (l *lab) awaitProgress(nodes ...int) {
	l.Helper()
	since := now()
	for _, i := range nodes {
		for _, key := range counters {
			l.await(fmt.Sprintf("node %d to increment %s", i, key), returned, func(e event) bool {
				return e.Node == i && e.Key == key && e.Began > since && e.Value != 0
			})
		}
	}
}

func (l *lab) fired(stream event) []event {
	return l.find(down, func(e event) bool { return e.ID == stream.ID })
}

// streams returns those that are open.
func (l *lab) streams() []event {
	return l.find(opened, func(s event) bool {
		return len(l.fired(s)) == 0 && len(l.find(killed, func(e event) bool { return e.Node == s.Node && e.At > s.At })) == 0
	})
}

func (l *lab) awaitHealth() {
	l.Helper()
	l.eventually("a stream each way between all nodes", func() bool { return len(l.streams()) == 6 })
	l.awaitProgress(0, 1, 2)
}

// holder returns the start of the singleton's latest holder.
func (l *lab) holder() event {
	return slices.MaxFunc(l.find(started, func(e event) bool { return e.Key == singleton }), byToken)
}

func byToken(a, b event) int { return int(a.Token - b.Token) }

func (l *lab) etcdClient() *clientv3.Client {
	dial := func(ctx context.Context, addr string) (c net.Conn, err error) {
		l.hub.do(func() { c, err = new(net.Dialer).DialContext(ctx, "tcp", addr) })
		return c, err
	}
	return must(clientv3.New(clientv3.Config{
		Endpoints: l.etcd.Clients, TLS: must(rig.TLS(l.etcd.Dir)), Logger: zap.NewNop(),
		DialOptions: []grpc.DialOption{grpc.WithContextDialer(dial)},
	}))
}

// probeEtcd reads until stop is called, which reports whether etcd was ever slow for a
// quarter of the lease. That is more than an election takes, unless the machine is too busy.
func (l *lab) probeEtcd() (stop func() (starved bool)) {
	client, answered, longest := l.etcdClient(), time.Now(), time.Duration(0)
	probing, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() {
		for ; probing.Err() == nil; time.Sleep(l.lease / 32) {
			ctx, cancel := context.WithTimeout(probing, l.lease/32)
			_, err := client.Get(ctx, "probe")
			cancel()
			if longest = max(longest, time.Since(answered)); err == nil {
				answered = time.Now()
			}
		}
	})
	stop = sync.OnceValue(func() bool {
		cancel()
		wg.Wait()
		client.Close()
		return longest > l.lease/4
	})
	l.Cleanup(func() { stop() })
	return stop
}

func (l *lab) etcdLeader() (leader int) {
	client := l.etcdClient()
	defer client.Close()
	l.eventually("etcd to have a leader", func() bool {
		leader = slices.IndexFunc(l.etcd.Clients, func(addr string) bool {
			ctx, cancel := context.WithTimeout(l.Context(), 5*time.Second)
			defer cancel()
			status, err := client.Status(ctx, addr)
			return err == nil && status.Leader == status.Header.MemberId
		})
		return leader >= 0
	})
	return leader
}
