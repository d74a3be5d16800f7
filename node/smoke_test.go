package node_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"go.uber.org/goleak"

	lt "github.com/goxtc/goxtc/internal/looptest"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/sim"
	"github.com/goxtc/goxtc/svr"
	"github.com/goxtc/goxtc/xtc"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

type greeting struct {
	Who  proc.PID
	Text string
}

var (
	greet = svr.NewMethod[greeting, greeting]("greet")
	echo  = svr.NewMethod[xtc.Buf, xtc.Buf]("echo")
	hang  = svr.NewMethod[int, int]("hang")
)

func server() svr.Def[*proc.Proc] {
	return svr.Def[*proc.Proc]{
		Init: func(p *proc.Proc) (*proc.Proc, error) { return p, nil },
		Routes: []svr.Route[*proc.Proc]{
			svr.Handle(greet, func(p *proc.Proc, _ context.Context, g greeting) (greeting, error) {
				return greeting{p.Self(), g.Text}, p.SendValue(g.Who, "hi")
			}),
			svr.Handle(echo, func(_ *proc.Proc, _ context.Context, b xtc.Buf) (xtc.Buf, error) { return b, nil }),
			svr.Handle(hang, func(_ *proc.Proc, ctx context.Context, n int) (int, error) {
				if n == 0 {
					panic("boom")
				}
				<-ctx.Done()
				return 0, ctx.Err()
			}),
		},
		Info: func(_, _ *proc.Proc, m proc.Msg) error { m.Release(); return nil },
	}
}

func join(tb testing.TB, p *proc.Proc, far *xtc.Loop) (*node.Node, proc.PID) {
	a, err := node.New(p.Loop(), node.Config{})
	lt.OK(tb, err)
	b, err := node.New(far, node.Config{})
	lt.OK(tb, err)
	lt.Start(tb, p, server(), proc.WithLoop(far), proc.WithName("s"))
	ln, err := xnet.Listen(p, "tcp", "")
	lt.OK(tb, err)
	lt.Start(tb, p, proc.Func(func(p *proc.Proc) error {
		defer ln.Close()
		c, err := ln.Accept(p)
		if err == nil {
			_, err = b.Accept(p, c)
		}
		return err
	}), proc.WithLoop(far))
	c, err := xnet.Dial(p, "tcp", ln.Addr().String())
	lt.OK(tb, err)
	_, err = a.Connect(p, c)
	lt.OK(tb, err)
	pid, err := a.Named(b.ID(), "s").Resolve(p)
	lt.OK(tb, err)
	return a, pid
}

func smoke(t *testing.T, p *proc.Proc, far *xtc.Loop, sends int) {
	_, s := join(t, p, far)
	g, err := greet.Call(p, s, greeting{p.Self(), "x"})
	lt.OK(t, err)
	lt.Equal(t, g, greeting{s, "x"})
	lt.Equal(t, lt.Recv[string](t, p), "hi")
	for range sends {
		lt.OK(t, proc.SendWait(p, s, proc.Msg{Buf: xtc.Alloc(300)}))
	}
	b, err := echo.Call(p, s, xtc.Alloc(100000))
	lt.OK(t, err)
	lt.Equal(t, b.Len(), 100000)
	b.Release()
	ctx, cancel := context.WithTimeout(p, 10*time.Millisecond)
	defer cancel()
	_, err = hang.Call(ctx, s, 1)
	lt.Is(t, err, context.DeadlineExceeded)
	p.Monitor(s)
	p.TrapExits(true)
	lt.OK(t, p.Link(s))
	_, err = hang.Call(p, s, 0)
	x, _ := errors.AsType[*proc.ExitError](err)
	lt.Equal(t, x.PID, s)
	lt.Equal(t, lt.Recv[proc.Down](t, p).Reason.(*proc.PanicError).Value, any("boom"))
	lt.Equal(t, lt.Recv[proc.Exit](t, p).PID, s)
	lt.OK(t, s.Wait(p))
	lt.Is(t, s.Send(nil), xtc.ErrNoProc)
}

func TestSmoke(t *testing.T) {
	far := lt.New(t)
	lt.Run(t, func(p *proc.Proc) { smoke(t, p, far, 20000) })
	sim.Test(t, func(p *proc.Proc) error { smoke(t, p, p.Loop(), 5); return nil }, sim.WithLeakCheck(), sim.WithNetShortIO(0.3))
}

func BenchmarkCall(b *testing.B) {
	far := lt.New(b)
	lt.Run(b, func(p *proc.Proc) {
		_, s := join(b, p, far)
		buf := xtc.Alloc(64)
		for b.Loop() {
			buf, _ = echo.Call(p, s, buf)
		}
	})
}
