package xnet_test

import (
	"net"
	"testing"

	"github.com/goxtc/goxtc/internal/looptest"
	"github.com/goxtc/goxtc/internal/testenv"
	xnet "github.com/goxtc/goxtc/net"
	"github.com/goxtc/goxtc/node"
	"github.com/goxtc/goxtc/proc"
	"github.com/goxtc/goxtc/xtc"
)

func TestPumpsRefuseAProcessOfAnotherNode(t *testing.T) {
	testenv.NeedUDP(t)
	looptest.Run(t, func(p *proc.Proc) {
		far := farProcess(t, p)
		a, b := net.Pipe()
		c := xnet.Wrap(a)
		defer b.Close()
		defer c.Close()
		udp, err := xnet.ListenPacket(p, "udp", "")
		looptest.OK(t, err)
		defer udp.Close()
		for _, pump := range []func(proc.PID, int) (func(), error){c.Pump, c.PumpRaw, udp.Pump} {
			_, err := pump(far, 1)
			looptest.Is(t, err, xtc.ErrInvalid)
			stop, err := pump(p.Self(), 1) // the refusal has claimed nothing
			looptest.OK(t, err)
			stop()
		}
	})
}

func farProcess(t *testing.T, p *proc.Proc) proc.PID {
	other := looptest.New(t)
	idle := proc.Handler(func(*proc.Proc, proc.Msg) error { return nil })
	looptest.Start(t, t.Context(), idle, proc.WithLoop(other), proc.WithName("idle"))
	here, err := node.New(p.Loop(), node.Config{Name: "here"})
	looptest.OK(t, err)
	there, err := node.New(other, node.Config{Name: "there"})
	looptest.OK(t, err)
	a, b := net.Pipe()
	go func() { _, _ = there.Accept(t.Context(), xnet.Wrap(b)) }() // Connect fails too
	link, err := here.Connect(p, xnet.Wrap(a))
	looptest.OK(t, err)
	far, err := here.Named(link.Peer().ID, "idle").Resolve(p)
	looptest.OK(t, err)
	return far
}
