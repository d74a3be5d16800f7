package cluster_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"math/bits"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func (b *bed) host(m *member) proc.PID {
	return b.start(m, m.Entities("k", func(key string, t cluster.Token) proc.Spec {
		return b.holder(m, key, t)
	}))
}

func TestEntitiesSpreadAndStay(t *testing.T) {
	b := newBed(t)
	client := b.join()
	_, err := client.Entity("k", "0").Resolve(b.ctx)
	b.is(err, xtc.ErrNoProc)

	x, y := b.join(), b.join()
	hostX := b.host(x)
	b.host(y)
	const n = 30
	where, count := map[int]start{}, map[*member]int{}
	for i := range n {
		where[i] = b.ask(client.Entity("k", fmt.Sprint(i)))
		count[where[i].on]++
	}
	if count[x] < n/10 || count[y] < n/10 {
		t.Fatal("uneven:", count)
	}

	z := b.join() // which takes a third of the shards, but none of their entities
	b.host(z)
	for i := range n {
		if b.ask(z.Entity("k", fmt.Sprint(i))) != where[i] {
			t.Fatal("entity", i, "moved")
		}
	}

	hostX.Stop(nil)
	b.ok(hostX.Wait(b.ctx))
	for i := range n {
		if now := b.ask(client.Entity("k", fmt.Sprint(i))); now.on == x || (now == where[i]) != (where[i].on == y) {
			t.Fatalf("entity %d was %v and is %v", i, where[i], now)
		}
	}
	_, err = y.Entities("k", func(string, cluster.Token) proc.Spec { return nil }).Start(b.ctx, proc.WithLoop(y.loop))
	b.is(err, xtc.ErrNameTaken)
}

// No call is lost to an entity that is exiting, and none has two holders, while hosts
// come and go.
func TestExitingEntitiesUnderChurn(t *testing.T) {
	b := newBed(t)
	nodes := []*member{b.join(), b.join(), b.join()}
	steady := b.host(nodes[0])
	var wg sync.WaitGroup
	for i := range 9 {
		wg.Go(func() {
			r := rand.New(rand.NewPCG(uint64(i), 1))
			for range 20 {
				method := []*svr.Method[struct{}, cluster.Token]{token, retire}[r.IntN(2)]
				if _, err := method.Call(b.ctx, nodes[i%3].Entity("k", fmt.Sprint(r.IntN(6))), struct{}{}); err != nil {
					t.Error(err)
				}
				time.Sleep(time.Duration(r.IntN(8000)) * time.Microsecond)
			}
		})
	}
	for i := range 10 {
		host := b.host(nodes[1+i%2])
		time.Sleep(20 * time.Millisecond)
		host.Stop(nil)
		b.ok(host.Wait(b.ctx))
	}
	wg.Wait()
	steady.Stop(nil)
	b.eventually("every claim to go", func() bool { return b.keys("w/2/") == 0 })
}

func TestEntityThatFailsToStart(t *testing.T) {
	b := newBed(t)
	knows := func(c *cluster.Config) { c.Encoding.Errors = []error{errBoom} }
	x, y := b.join(knows), b.join(knows)
	b.start(x, x.Entities("k", func(key string, _ cluster.Token) proc.Spec {
		return proc.Init(func(*proc.Proc) (proc.Body, error) {
			return nil, map[string]error{"boom": errBoom, "down": xtc.ErrNodeDown, "taken": xtc.ErrNameTaken}[key]
		})
	}))
	for key, want := range map[string]error{"boom": errBoom, "down": xtc.ErrNodeDown, "taken": xtc.ErrNameTaken} {
		for _, m := range []*member{x, y} {
			_, err := m.Entity("k", key).Resolve(b.ctx)
			b.is(err, want)
		}
	}
}

func TestSlowStartHoldsUpNoOtherKey(t *testing.T) {
	b := newBed(t)
	m, entered := b.join(), make(chan struct{})
	b.start(m, m.Entities("k", func(key string, t cluster.Token) proc.Spec {
		if key != "slow" {
			return b.holder(m, key, t)
		}
		return proc.Init(func(p *proc.Proc) (proc.Body, error) {
			close(entered)
			<-p.Done()
			return nil, p.Err()
		})
	}))
	ctx, cancel := context.WithCancel(b.ctx)
	slow := make(chan error, 1)
	go func() {
		_, err := m.Entity("k", "slow").Resolve(ctx)
		slow <- err
	}()
	recv(b, entered)
	b.ask(m.Entity("k", "quick"))
	cancel()
	b.is(recv(b, slow), context.Canceled)
	ended, end := context.WithCancel(b.ctx)
	end()
	b.is(m.Leave(ended), context.Canceled) // which ends the start
}

func TestEtcdDoesNotGrowWithEntities(t *testing.T) {
	b := newBed(t)
	x, y := b.join(), b.join()
	for _, m := range []*member{x, y} {
		b.start(m, m.Entities("k", func(_ string, t cluster.Token) proc.Spec { return newCounter(t) }))
	}
	state := func() (s string) {
		for _, kv := range must(admin.Get(b.ctx, b.root(), clientv3.WithPrefix())).Kvs {
			s += fmt.Sprintln(string(kv.Key), kv.ModRevision)
		}
		return s
	}
	b.eventually("each shard to have one claim", func() bool {
		claimed := 0
		for _, kv := range must(admin.Get(b.ctx, b.root()+"w/2/shards/", clientv3.WithPrefix())).Kvs {
			for _, c := range must(base64.StdEncoding.DecodeString(string(kv.Value))) {
				claimed += bits.OnesCount8(c)
			}
		}
		return claimed == 1024 && len(x.Stats().Kinds["k"].Shards) == 2
	})
	before := state()
	for i := range 1000 {
		must(add.Call(b.ctx, x.Entity("k", fmt.Sprint(i)), 1))
	}
	if after := state(); after != before || x.Stats().Kinds["k"].Entities+y.Stats().Kinds["k"].Entities != 1000 {
		t.Fatalf("%s\nbecame\n%s\nwith %+v and %+v", before, after, x.Stats(), y.Stats())
	}
}

// The release before gave the revision of a claim as its token.
func TestTokensExceedEarlierRevisions(t *testing.T) {
	b := newBed(t)
	earlier := cluster.Token(must(admin.Put(b.ctx, b.root()+"entity/k/e", "")).Header.Revision)
	m := b.join()
	b.host(m)
	b.standby(m)
	if e, s := b.ask(m.Entity("k", "e")).token, b.ask(m.Named("s")).token; e <= earlier || s <= earlier {
		t.Fatal(e, s, earlier)
	}
}
