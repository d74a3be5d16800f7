package cluster_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/goxtc/goxtc/cluster"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sup"
	"github.com/goxtc/goxtc/xtc"
)

func TestNames(t *testing.T) {
	b := newBed(t)
	x, y := b.join(), b.join()
	const name = "a/b \x00\xff"
	_, err := y.Named(name).Resolve(b.ctx)
	b.is(err, xtc.ErrNoProc)

	first, second := b.start(x, b.holder(x, "first", 1)), b.start(y, b.holder(y, "second", 2))
	b.ok(x.Register(b.ctx, name, first))
	if b.ask(y.Named(name)).on != x || b.ask(x.Named(name)).on != x {
		t.Fatal("the name leads elsewhere")
	}
	b.is(x.Register(b.ctx, name, first), xtc.ErrNameTaken)
	b.is(y.Register(b.ctx, name, second), xtc.ErrNameTaken)
	b.is(y.Unregister(b.ctx, name), xtc.ErrNoProc)
	b.is(y.Register(b.ctx, "remote", must(y.Named(name).Resolve(b.ctx))), xtc.ErrInvalid)

	b.ok(x.Unregister(b.ctx, name))
	b.ok(y.Register(b.ctx, name, second))
	b.eventually("the name to move", func() bool {
		got, _ := token.Call(b.ctx, y.Named(name), struct{}{})
		return got == 2
	})
	if b.ask(x.Named(name)).on != y {
		t.Fatal("the name has not moved")
	}

	second.Kill()
	b.ok(second.Wait(b.ctx))
	b.is(y.Register(b.ctx, name, second), xtc.ErrNoProc)
	b.eventually("the name to be freed", func() bool { return b.keys("w/name/") == 0 })
	_, err = token.Call(b.ctx, x.Named(name), struct{}{})
	b.is(err, xtc.ErrNoProc)

	for _, bad := range []string{"", strings.Repeat("x", 513)} {
		b.is(x.Register(b.ctx, bad, first), xtc.ErrInvalid)
		b.is(x.Group(bad).Join(b.ctx, first), xtc.ErrInvalid)
		for _, to := range []proc.Addr{x.Named(bad), x.Entity("k", bad), x.Entity(bad, "k"), x.Entity("a/b", "k")} {
			_, err = to.Resolve(b.ctx)
			b.is(err, xtc.ErrInvalid)
		}
	}
}

func TestOneOfManyGetsAName(t *testing.T) {
	b := newBed(t)
	var wg sync.WaitGroup
	var winners atomic.Int32
	for _, m := range []*member{b.join(), b.join(), b.join()} {
		for range 4 {
			pid := b.start(m, proc.Handler(func(*proc.Proc, proc.Msg) error { return nil }))
			wg.Go(func() {
				if err := m.Register(b.ctx, "n", pid); err == nil {
					winners.Add(1)
				} else if !strings.Contains(err.Error(), xtc.ErrNameTaken.Error()) {
					t.Error(err)
				}
			})
		}
	}
	if wg.Wait(); winners.Load() != 1 {
		t.Fatal(winners.Load(), "got the name")
	}
}

func TestKnownHoldersNeedNoEtcd(t *testing.T) {
	b := newBed(t)
	wire := b.cable(endpoints[0])
	x, y := b.join(wire.toEtcd), b.join(wire.toEtcd)
	b.standby(x)
	b.host(x)
	b.ask(y.Named("s"))
	b.ask(y.Entity("k", "e"))
	wire.pull(true)
	defer wire.pull(false)
	for range 100 {
		b.ask(y.Named("s"))
		b.ask(y.Entity("k", "e"))
	}
}

func (b *bed) singleton(m *member) proc.Spec {
	return m.Singleton("s", func(t cluster.Token) proc.Spec { return b.holder(m, "s", t) })
}

func (b *bed) standby(m *member) proc.PID {
	return b.start(m, sup.Tree{MaxRestarts: 100, Children: []sup.Child{{Spec: b.singleton(m)}}})
}

func TestSingletonIsHandedOver(t *testing.T) {
	b := newBed(t)
	client, trees := b.join(), map[*member]proc.PID{}
	for range 4 {
		m := b.join()
		trees[m] = b.standby(m)
	}
	to := client.Named("s")
	for i, fault := range []func(*member){
		func(m *member) { b.ok(m.Leave(b.ctx)) },
		func(m *member) { trees[m].Stop(nil); b.ok(trees[m].Wait(b.ctx)) },
		func(m *member) { b.ok(m.loop.Shutdown(b.ctx)) },
	} {
		before := b.ask(to)
		gone := b.monitor(client, must(to.Resolve(b.ctx)))
		b.ask(to) // and so the monitor is in place
		fault(before.on)
		b.is(recv(b, gone), xtc.ErrShutdown)
		if after := b.ask(to); after.on == before.on {
			t.Fatal("no hand-over after fault", i)
		}
	}
	for range 5 { // with one standby left, calls wait for its restart
		before := b.ask(to)
		_, err := crash.Call(b.ctx, to, struct{}{})
		b.is(err, xtc.ErrNoProc)
		if b.ask(to).token <= before.token {
			t.Fatal("no new token")
		}
	}
	last := b.ask(to).on
	b.is(last.Unregister(b.ctx, "s"), xtc.ErrNoProc)
	trees[last].Kill()
	b.eventually("every key to go", func() bool { return b.keys("w/name/")+b.keys("w/2/standby/") == 0 })
}

func TestStandbyExitsAsItsProcessDoes(t *testing.T) {
	b := newBed(t)
	m := b.join()
	reason := func(spec func(cluster.Token) proc.Spec) error {
		got := make(chan error, 1)
		b.start(m, proc.Func(func(p *proc.Proc) error {
			_, _, err := p.StartMonitor(m.Singleton("s", spec))
			if err == nil {
				down, _ := proc.RecvAs[proc.Down](p, longWait)
				err = down.Reason
			}
			got <- err
			return nil
		}))
		return recv(b, got)
	}
	body := func(s proc.Spec) func(cluster.Token) proc.Spec { return func(cluster.Token) proc.Spec { return s } }
	b.is(reason(body(proc.Func(func(*proc.Proc) error { return errBoom }))), errBoom)
	b.is(reason(body(proc.Init(func(*proc.Proc) (proc.Body, error) { return nil, errBoom }))), errBoom)
	b.is(reason(body(nil)), xtc.ErrInvalid)
	b.is(reason(nil), xtc.ErrInvalid)
	if _, ok := reason(func(cluster.Token) proc.Spec { panic(errBoom) }).(*proc.PanicError); !ok { //nolint:errorlint // the reason itself
		t.Fatal("a panic is not the reason")
	}
	b.ok(reason(body(proc.Func(func(*proc.Proc) error { return nil }))))
	_, err := b.singleton(m).Start(b.ctx, proc.WithLoop(b.loop()))
	b.is(err, xtc.ErrInvalid)
}
