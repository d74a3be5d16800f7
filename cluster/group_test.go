package cluster_test

import (
	"bytes"
	"testing"

	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestGroup(t *testing.T) {
	b := newBed(t)
	x, y, z := b.join(), b.join(), b.join()
	const sends, size, each = 200, 1000, 4
	payload := func(i int) []byte { return bytes.Repeat([]byte{byte(i)}, size) }
	complete := make(chan struct{}, 3*each)
	for _, m := range []*member{x, y, z} {
		for range each {
			next := 0
			pid := b.start(m, proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
				defer m.Release()
				if m.Value != next || !bytes.Equal(m.Bytes(), payload(next)) {
					t.Errorf("got message %v in place of %d", m.Value, next)
				}
				if next++; next < sends {
					return nil
				}
				complete <- struct{}{}
				return proc.ErrDone
			}), proc.WithMailboxCap(2))
			b.ok(m.Group("g").Join(b.ctx, pid))
			b.ok(m.Group("g").Join(b.ctx, pid))
		}
	}
	other := b.start(y, proc.Handler(func(*proc.Proc, proc.Msg) error { t.Error("mail for another group"); return nil }))
	b.ok(y.Group("g/0").Join(b.ctx, other))
	b.ok(y.Group("g").Join(b.ctx, other))
	y.Group("g").Leave(other)
	b.is(x.Group("g").Join(b.ctx, must(x.Group("g/0").Members(b.ctx))[0]), xtc.ErrInvalid)
	b.is(x.Group("none").Join(b.ctx, proc.PID{}), xtc.ErrNoProc)
	if got := must(x.Group("g").Members(b.ctx)); len(got) != 3*each {
		t.Fatal(got)
	}

	for i := range sends {
		b.ok(x.Group("g").Send(b.ctx, proc.Msg{Buf: xtc.Clone(payload(i)), Value: i}))
	}
	for range 3 * each {
		recv(b, complete)
	}
	if copies := node.StatsOf(x.loop).BytesSent / (sends * size); copies != 2 {
		t.Errorf("%d copies went to 2 nodes", copies)
	}
	b.is(x.Group("g/0").Send(b.ctx, proc.Msg{Value: make(chan int)}), node.ErrCannotCross)
	b.eventually("the empty group's keys to go", func() bool { return b.keys("w/2/group/") == 1 })
	b.ok(x.Group("g").Send(b.ctx, proc.Msg{Value: 0}))
}

func TestGroupDoesNotWaitForOneThatHasLeft(t *testing.T) {
	b := newBed(t)
	m, got := b.join(), make(chan any, 3)
	g := m.Group("g")
	deaf := b.start(m, proc.Func(func(p *proc.Proc) error { <-p.Done(); return nil }), proc.WithMailboxCap(1))
	b.ok(g.Join(b.ctx, deaf))
	b.ok(g.Join(b.ctx, b.start(m, proc.Handler(func(_ *proc.Proc, m proc.Msg) error {
		got <- m.Value
		return nil
	}))))
	for i := range cap(got) {
		b.ok(g.Send(b.ctx, proc.Msg{Value: i}))
	}
	b.eventually("the first message to reach both", func() bool {
		info, _ := deaf.Info()
		return info.Depth == 1 && len(got) > 0
	})
	g.Leave(deaf)
	for i := range cap(got) {
		if v := recv(b, got); v != i {
			t.Fatalf("got %v in place of %d", v, i)
		}
	}
}
